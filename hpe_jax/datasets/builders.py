"""The TFDS builders. They write Parquet and need no TensorFlow."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

os.environ.setdefault("NO_GCE_CHECK", "true")  # or Google's libraries probe for a metadata server

import tensorflow_datasets as tfds
from tensorflow_datasets.core.writer import ExampleWriter

from hpe_jax.datasets.catalog import DATASETS, RECORD_VERSION
from hpe_jax.datasets.faces import Face, Source
from hpe_jax.geometry.boxes import PATCH_SIDE, central_square, cut_patch, to_patch


class _WholeShardWriter(ExampleWriter):
    """TFDS 4.9's Parquet writer silently skips most rows of an iterator, but none of a list."""

    def write(self, path: Any, examples: Any) -> Any:
        return super().write(path, list(examples))


class FaceBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Turns a source's faces into records, in one split named `faces`. Protocols make the folds."""

    VERSION = tfds.core.Version(RECORD_VERSION)
    BUILDER_CONFIGS = (
        tfds.core.BuilderConfig(name="box", description="Patches about each face's box."),
        tfds.core.BuilderConfig(name="centre", description="Patches about each image's centre."),
    )

    def __init__(self, source: Source, data_dir: Path, config: str = "box") -> None:
        self._source = source
        super().__init__(data_dir=data_dir, config=config, file_format="parquet")

    def prepare(self) -> Any:
        """Builds the records if need be, without the network, and returns them as a data source."""
        tfds.disable_progress_bar()
        offline = tfds.download.DownloadConfig(try_download_gcs=False)
        self.download_and_prepare(download_config=offline)
        records = self.as_data_source(split="faces")
        if len(records) != self.info.splits["faces"].num_examples:
            raise RuntimeError(f"TFDS lost records while writing {self.data_dir}")
        return records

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
            "angles": floats(3),
            "landmarks": floats(None, 2),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            description=type(self).__doc__,
            features=tfds.features.FeaturesDict(features),
            license=DATASETS[self.name].terms,
            disable_shuffling=True,
        )

    def _example_writer(self) -> ExampleWriter:
        return _WholeShardWriter(self.info.file_format)

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        return {"faces": self._generate_examples()}

    def _generate_examples(self) -> Iterator[tuple[int, dict[str, Any]]]:
        return enumerate(map(self._record, self._source.faces()))

    def _record(self, face: Face) -> dict[str, Any]:
        centred = self.builder_config.name == "centre"
        patch, box = cut_patch(face.image, central_square(face.image) if centred else face.box)
        return {
            "name": face.name,
            "group": face.group,
            "series": face.series,
            "patch": cv2.imencode(".png", cv2.cvtColor(patch, cv2.COLOR_RGB2BGR))[1].tobytes(),
            "box": np.array(box, np.float32),
            "photo_size": np.array(face.image.shape[1::-1], np.float32),
            "angles": np.array(face.angles, np.float32),
            "landmarks": to_patch(face.landmarks, box).astype(np.float32),
        }


class Prima(FaceBuilder):
    """The Pointing'04 Head Pose Image Database: 15 subjects, in 93 poses, twice."""


class Synthetic(FaceBuilder):
    """Shaded 3D heads with exact angles, rendered from a seed."""


BUILDERS = {builder.name: builder for builder in (Prima, Synthetic)}
