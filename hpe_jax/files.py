"""Reading within limits, and writing that a kill or a full disk cannot leave half done."""

import contextlib
import csv
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import charset_normalizer
import psutil

from hpe_jax.errors import HpeError, NewerFormatError

_LARGEST_RECORD = 2**28  # bytes of one of our JSON files


def user_path(path: str | os.PathLike[str]) -> Path:
    """A shell leaves ~ alone after an equals sign. Path's own method fails on a name like ~a."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def require_size(path: str | Path, size: int, limit: int) -> None:
    if size > limit:
        raise HpeError(f"{path} is over {limit >> 20:,} MiB, the limit for a file of its kind.")


def read_file(path: str | Path, limit: int) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            require_size(path, os.fstat(file.fileno()).st_size, limit)
            return file.read()
    except OSError as error:
        raise HpeError(f"{path} cannot be read: {error.strerror}.") from error


def decode_text(content: bytes) -> str:
    """A user's text in whatever encoding it was saved; empty if it is not text."""
    return str(charset_normalizer.from_bytes(content).best() or "")


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_file(path, _LARGEST_RECORD))
    except (ValueError, RecursionError) as error:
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


@contextlib.contextmanager
def writing(path: Path | str) -> Iterator[None]:
    """Names the file in a failed write, which the system's own error does not."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise HpeError(f"{path} could not be written: {error.strerror or error}.") from error


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a place to write a file or folder, which becomes `path` once it is whole on disk."""
    drafts = path.with_name(f".{path.name}.partial")  # with a folder for each writing process
    own = drafts / str(os.getpid())
    for other in drafts.glob("[0-9]*"):
        if other == own or not psutil.pid_exists(int(other.name)):
            shutil.rmtree(other, ignore_errors=True)
    try:
        with writing(path):
            own.mkdir(parents=True)
            yield own / path.name
            for part in filter(Path.is_file, own.rglob("*")):
                with part.open("rb+") as file:
                    os.fsync(file)
            (own / path.name).replace(path)
    finally:
        shutil.rmtree(own, ignore_errors=True)
        with contextlib.suppress(OSError):
            drafts.rmdir()


def write_file(path: Path, content: str | bytes) -> None:
    with atomic(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def write_json(path: Path, record: Any) -> None:
    write_file(path, json.dumps(record, indent=1, allow_nan=False) + "\n")


def as_text(cell: Any) -> Any:
    """Keeps a spreadsheet from running a user's text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


def write_csv(path: Path, rows: Iterable[Iterable[Any]]) -> None:
    with atomic(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(map(as_text, row) for row in rows)
