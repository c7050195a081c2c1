"""The TFDS builders. They write Parquet and need no TensorFlow."""

import itertools
import math
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

os.environ.setdefault("NO_GCE_CHECK", "true")  # or Google's libraries probe for a metadata server

import tensorflow_datasets as tfds
from tensorflow_datasets.core.writer import ExampleWriter

from hpe_jax.datasets.catalog import DATASETS, RECORD_VERSION
from hpe_jax.datasets.faces import Face, Source
from hpe_jax.geometry.boxes import PATCH_SIDE, central_square, cut_patch, restyle, to_patch
from hpe_jax.images import encode_image

_SPLIT_SIZE = 4096  # a split is held in memory, and past 1000 MiB TFDS would import TensorFlow


class _WholeShardWriter(ExampleWriter):
    """TFDS 4.9's Parquet writer silently skips most rows of an iterator, but none of a list."""

    def write(self, path: Any, examples: Any) -> Any:
        return super().write(path, list(examples))


def _with_png(record: dict[str, Any]) -> dict[str, Any]:
    return record | {"patch": encode_image(record["patch"], ".png")}


class FaceBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Turns a source's faces into records. The splits are mere parts: protocols make the folds."""

    dataset = ""
    VERSION = tfds.core.Version(RECORD_VERSION)
    BUILDER_CONFIGS = (
        tfds.core.BuilderConfig(name="box", description="Patches about the data set's boxes."),
        tfds.core.BuilderConfig(name="standard", description="Patches about standard boxes."),
        tfds.core.BuilderConfig(name="centre", description="Patches about each image's centre."),
    )

    def __init__(self, source: Source, data_dir: Path, config: str = "box") -> None:
        self.names, self._faces = source.read()
        super().__init__(data_dir=data_dir, config=config, file_format="parquet")

    def prepare(self) -> Iterator[dict[str, Any]]:
        """Builds the records if need be, without the network, and yields them with PNG patches."""
        tfds.disable_progress_bar()
        offline = tfds.download.DownloadConfig(try_download_gcs=False)
        self.download_and_prepare(download_config=offline)
        count, as_stored = 0, {"patch": tfds.decode.SkipDecoding()}
        for split in self.info.splits:
            records = self.as_data_source(split=split, decoders=as_stored)
            count += len(records)
            yield from records
        if count != len(self.names):
            raise RuntimeError(f"TFDS lost records while writing {self.data_dir}")

    def _info(self) -> tfds.core.DatasetInfo:
        def floats(*shape: int | None) -> tfds.features.Tensor:
            return tfds.features.Tensor(shape=shape, dtype=np.float32)

        features = {
            "name": tfds.features.Text(),
            "group": tfds.features.Text(),
            "series": np.int32,
            "patch": tfds.features.Image(shape=(PATCH_SIDE, PATCH_SIDE, 3), encoding_format="png"),
            "box": floats(4),
            "photo_size": floats(2),
            "photo_hash": np.int64,
            "angles": floats(3),
            "landmarks": floats(None, 2),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            description=f"Faces of {self.dataset}, with their head poses.",
            features=tfds.features.FeaturesDict(features),
            license=DATASETS[self.dataset].terms,
            disable_shuffling=True,
        )

    def _example_writer(self) -> ExampleWriter:
        return _WholeShardWriter(self.info.file_format)

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        parts = math.ceil(len(self.names) / _SPLIT_SIZE)
        return {f"part{n}": self._generate_examples(n == parts - 1) for n in range(parts)}

    def _generate_examples(self, last: bool) -> Iterator[tuple[int, dict[str, Any]]]:
        faces = itertools.islice(self._faces, None if last else _SPLIT_SIZE)
        with ThreadPoolExecutor(2) as pool:  # compresses while the next photos are decoded
            waiting = [pool.submit(_with_png, self._record(face)) for face in faces]
        yield from enumerate(each.result() for each in waiting)

    def _record(self, face: Face) -> dict[str, Any]:
        label, image, photo_hash = face
        standard = restyle(face.box, *DATASETS[self.dataset].box_style)
        boxes = {"box": face.box, "standard": standard, "centre": central_square(image)}
        patch, box = cut_patch(image, boxes[self.builder_config.name])
        return {
            "name": label.name,
            "group": label.group,
            "series": label.series,
            "patch": patch,
            "box": np.array(box, np.float32),
            "photo_size": np.array(image.shape[1::-1], np.float32),
            "photo_hash": photo_hash,
            "angles": np.array(label.angles, np.float32),
            "landmarks": to_patch(label.landmarks, box).astype(np.float32),
        }


def _builder(dataset: str) -> Any:
    """TFDS wants a class for each data set, with a name that starts with a letter."""
    fields = {"name": f"faces_{dataset}", "dataset": dataset, "__module__": __name__}
    return type(f"Faces{dataset.title()}", (FaceBuilder,), fields)


BUILDERS = {dataset: _builder(dataset) for dataset in DATASETS}
