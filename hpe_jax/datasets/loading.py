"""From original files, through TFDS, to arrays. Both stages are cached by the source's content."""

import contextlib
import importlib
import io
import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from hpe_jax.datasets.catalog import DATASETS, RECORD_VERSION
from hpe_jax.datasets.faces import COLUMNS, Faces, Source
from hpe_jax.errors import HpeError, require_choice
from hpe_jax.files import atomic, cache_folder, locked
from hpe_jax.geometry.boxes import PATCH_SIDE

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
    folder = cache_folder() / "datasets" / f"{name}-{framing}-{RECORD_VERSION}-{opened.digest[:16]}"
    with locked(folder):
        if not folder.exists():
            _log.info("Preparing %s, once, in %s", name, folder)
            with atomic(folder) as draft:
                _prepare(name, opened, framing, draft)
    try:
        columns = {column: np.load(folder / f"{column}.npy", mmap_mode="r") for column in COLUMNS}
    except (FileNotFoundError, ValueError, EOFError) as error:
        raise HpeError(f"The cache in {folder} is damaged. Delete that folder.") from error
    return Faces(dataset, opened.digest, **{k: np.asarray(v) for k, v in columns.items()})


def _prepare(name: str, source: Source, framing: str, folder: Path) -> None:
    import pyarrow  # this and TFDS are slow to import, and a warm start needs neither

    from hpe_jax.datasets.builders import BUILDERS

    builder = BUILDERS[name](source, folder / "tfds", framing)
    rows = {name: row for row, name in enumerate(builder.names)}
    folder.mkdir(exist_ok=True)
    shape = (len(rows), PATCH_SIDE, PATCH_SIDE, 3)
    patches = np.lib.format.open_memmap(folder / "patch.npy", "w+", np.uint8, shape)
    small: dict[str, list[Any]] = {name: [0] * len(rows) for name in COLUMNS if name != "patch"}

    def unpack(row: int, png: bytes) -> None:
        bgr: Any = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR)
        patches[row] = cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)

    # TFDS prints where our results go.
    with contextlib.redirect_stdout(io.StringIO()), ThreadPoolExecutor(2) as pool:
        unpacking = []
        for record in builder.prepare():
            row = rows[record["name"].decode()]
            unpacking.append(pool.submit(unpack, row, record["patch"]))
            for column, values in small.items():
                value = record[column]
                values[row] = value.decode() if isinstance(value, bytes) else value
        for each in unpacking:
            each.result()
    patches.flush()
    for column, values in small.items():
        np.save(folder / f"{column}.npy", np.array(values))
    pyarrow.default_memory_pool().release_unused()  # or it keeps the records' memory for good
