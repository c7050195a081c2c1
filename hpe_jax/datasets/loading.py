"""From original files, through TFDS, to arrays. Both stages are cached by the source's content."""

import contextlib
import importlib
import io
import logging
from pathlib import Path

import numpy as np
from filelock import FileLock

from hpe_jax.datasets.catalog import DATASETS, RECORD_VERSION
from hpe_jax.datasets.faces import Faces, Source
from hpe_jax.errors import HpeError, require_choice
from hpe_jax.files import atomic, cache_folder

_COLUMNS = [name for name in Faces._fields if name not in ("dataset", "digest")]
_log = logging.getLogger(__name__)


def load_faces(name: str, source: Path | None = None, framing: str = "box") -> Faces:
    """A data set as arrays, prepared first unless the cache has this very content."""
    require_choice("dataset", name, DATASETS)
    opened: Source = importlib.import_module(f"hpe_jax.datasets.{name}").open_source(source)
    folder = cache_folder() / "datasets" / f"{name}-{framing}-{RECORD_VERSION}-{opened.digest[:16]}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            _log.info("Preparing %s, once, in %s", name, folder)
            with atomic(folder) as draft:
                _prepare(name, opened, framing, draft)
    try:
        columns = {column: np.load(folder / f"{column}.npy", mmap_mode="r") for column in _COLUMNS}
    except (FileNotFoundError, ValueError, EOFError) as error:
        raise HpeError(f"The cache in {folder} is damaged. Delete that folder.") from error
    return Faces(DATASETS[name], opened.digest, **{k: np.asarray(v) for k, v in columns.items()})


def _prepare(name: str, source: Source, framing: str, folder: Path) -> None:
    import pyarrow  # this and TFDS are slow to import, and a warm start needs neither

    from hpe_jax.datasets.builders import BUILDERS

    with contextlib.redirect_stdout(io.StringIO()):  # TFDS prints where our results go
        records = BUILDERS[name](source, folder / "tfds", framing).prepare()
    shape = (len(records), *records[0]["patch"].shape)
    patches = np.lib.format.open_memmap(folder / "patch.npy", "w+", np.uint8, shape)
    small: dict[str, list[object]] = {column: [] for column in _COLUMNS if column != "patch"}
    for row, record in enumerate(records):
        patches[row] = record["patch"]
        for column, values in small.items():
            value = record[column]
            values.append(value.decode() if isinstance(value, bytes) else value)
    patches.flush()
    for column, values in small.items():
        np.save(folder / f"{column}.npy", np.array(values))
    del records
    pyarrow.default_memory_pool().release_unused()  # or it keeps the records' memory for good
