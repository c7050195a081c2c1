"""Reads original files alike from a folder, a zip or a tar archive. Nothing is unpacked to disk."""

import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath

from hpe_jax.errors import HpeError

LARGEST_MEMBER = 256 * 2**20  # bytes of one file inside an archive

_Entry = tuple[str, int, Callable[[], bytes]]  # name, size, and how to read it


def _reraise(error: OSError) -> None:
    raise error  # os.walk would skip a folder that it cannot read


def _read_file(folder: str, name: str) -> bytes:
    with open(f"{folder}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
        return file.read()


def _entries(source: Path) -> Iterator[_Entry]:
    if source.is_dir():
        for folder, _, names in os.walk(source, onerror=_reraise, followlinks=True):
            inner = Path(folder).relative_to(source).as_posix()
            for name in names:
                yield f"{inner}/{name}", 0, partial(_read_file, folder, name)
    elif tarfile.is_tarfile(source):
        with tarfile.open(source) as tar:
            for member in tar:
                if member.isfile() and (stream := tar.extractfile(member)):
                    yield member.name, member.size, stream.read
    elif zipfile.is_zipfile(source):
        with zipfile.ZipFile(source) as archive:
            for info in archive.infolist():
                yield info.filename.replace("\\", "/"), info.file_size, partial(archive.read, info)
    else:
        raise HpeError(f"{source} is neither a folder nor a whole zip or tar archive.")


def read_files(
    source: Path, wanted: Callable[[PurePosixPath], bool]
) -> Iterator[tuple[PurePosixPath, bytes]]:
    """The wanted files' paths within the source, and their content."""
    if not source.exists():
        raise HpeError(f"{source} does not exist. Give --source the data set's folder or archive.")
    try:
        for name, size, read in _entries(source):
            if wanted(path := PurePosixPath(name)):
                if size > LARGEST_MEMBER:
                    raise HpeError(f"{source / name} is over {LARGEST_MEMBER >> 20} MiB.")
                yield path, read()
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise HpeError(f"{source} cannot be unpacked ({error}). Download it again.") from error
