"""From original files, through TFDS, to arrays. Both stages are cached by the source's content."""

import contextlib
import importlib
import io
import logging
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from hpe_jax.cache import cache_folder, cached
from hpe_jax.datasets.catalog import DATASETS, RECORD_VERSION
from hpe_jax.datasets.faces import COLUMNS, Faces, Source
from hpe_jax.datasets.patches import SHAPE, Patches
from hpe_jax.errors import require_choice
from hpe_jax.threads import in_threads

_log = logging.getLogger(__name__)


def load_faces(
    name: str,
    source: Path | None = None,
    framing: str = "box",
    euler_order: str | None = None,
    angle_unit: str | None = None,
) -> Faces:
    """A data set as arrays, prepared first unless the cache has this very content.

    The Euler order and the unit are for a CSV. The other data sets declare their own.
    """
    require_choice("dataset", name, DATASETS)
    dataset, options = DATASETS[name], {}
    if name == "csv":
        dataset = dataset._replace(euler_order=euler_order or dataset.euler_order)
        options = {"angle_unit": angle_unit}
    if framing == "standard" and dataset.box_style == (1, 0):
        framing = "box"  # the same patches, so they are cached once
    elif framing != "standard":
        dataset = dataset._replace(box_style=(1, 0))  # the style that has been applied
    module, function = dataset.opener.split(".")
    opener = getattr(importlib.import_module(f"hpe_jax.datasets.{module}"), function)
    opened: Source = opener(source, **options)
    key = f"datasets/{name}-{framing}-{RECORD_VERSION}-{opened.digest[:16]}"

    def prepare(folder: Path) -> None:
        _log.info("Preparing %s, once, in %s", name, cache_folder() / key)
        _prepare(name, opened, framing, folder)

    def load(folder: Path) -> Faces:
        columns = (np.load(folder / f"{column}.npy") for column in COLUMNS)
        return Faces(dataset, opened.digest, Patches.open(folder / "patch.npy"), *columns)

    return cached(key, prepare, load)


def _prepare(name: str, source: Source, framing: str, folder: Path) -> None:
    import pyarrow  # this and TFDS are slow to import, and a warm start needs neither

    from hpe_jax.datasets.builders import BUILDERS

    builder = BUILDERS[name](source, folder / "tfds", framing)
    rows = {name: row for row, name in enumerate(builder.names)}
    columns: dict[str, list[Any]] = {column: [0] * len(rows) for column in COLUMNS}

    def unpack(record: dict[str, Any]) -> tuple[dict[str, Any], np.ndarray]:
        bgr: Any = cv2.imdecode(np.frombuffer(record["patch"], np.uint8), cv2.IMREAD_COLOR)
        return record, cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)

    folder.mkdir(exist_ok=True)
    # Not through a memory map, which ends the process when the disk is full. TFDS prints.
    with (folder / "patch.npy").open("wb") as file, contextlib.redirect_stdout(io.StringIO()):
        header = {"descr": "|u1", "fortran_order": False, "shape": (len(rows), *SHAPE)}
        np.lib.format.write_array_header_1_0(file, header)
        start = file.tell()
        for record, patch in in_threads(unpack, builder.prepare(), 2, 64):
            row = rows[record["name"].decode()]
            file.seek(start + row * patch.nbytes)
            file.write(patch.data)
            for column, values in columns.items():
                value = record[column]
                values[row] = value.decode() if isinstance(value, bytes) else value
    for column, values in columns.items():
        np.save(folder / f"{column}.npy", np.array(values))
    pyarrow.default_memory_pool().release_unused()  # or it keeps the records' memory for good
