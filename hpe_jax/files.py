"""The cache's place, and writing that a kill cannot leave half done."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import charset_normalizer
import filelock
import platformdirs

from hpe_jax.errors import HpeError, NewerFormatError


def cache_folder() -> Path:
    return Path(os.environ.get("HPE_JAX_CACHE") or platformdirs.user_cache_dir("hpe-jax"))


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a place to write a file or folder, which becomes `path` only once it is whole."""
    staging = path.with_name(f".{path.name}.partial")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        yield staging / path.name
        (staging / path.name).replace(path)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def locked(path: Path) -> filelock.BaseFileLock:
    """Holds other processes off a place in the cache."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return filelock.FileLock(f"{path}.lock")


def write_json(path: Path, record: Any) -> None:
    with atomic(path) as draft:
        draft.write_text(json.dumps(record, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise HpeError(f"{path} is damaged ({error}). Restore it from a copy.") from error


def read_versioned_json(path: Path, newest: int) -> dict[str, Any]:
    """Reads a record with a `format` number, and refuses one that a later release wrote."""
    record = read_json(path)
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise HpeError(f"{path} has no format number, so hpe-jax did not write it.")
    if record["format"] > newest:
        raise NewerFormatError(
            f"{path} has format {record['format']}, and this release reads up to {newest}. "
            "Upgrade hpe-jax."
        )
    return record


def decode_text(content: bytes) -> str:
    """A user's text in whatever encoding it was saved; empty if it is not text."""
    return str(charset_normalizer.from_bytes(content).best() or "")


def as_text(cell: Any) -> Any:
    """Keeps a spreadsheet from running a user's text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell
