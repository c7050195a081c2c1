"""Reads original files alike from a folder, a zip or a tar archive. Nothing is unpacked to disk."""

import lzma
import os
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from hpe_jax.errors import HpeError
from hpe_jax.files import read_file, require_size

LARGEST_MEMBER = 2**28  # bytes of one file of a data set
# An archive may hold this many bytes, or this many times its own size. Photos hardly compress.
_ANY_EXPANSION, _MOST_EXPANSION = 2**29, 10
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error)

_Entry = tuple[str, Callable[[], bytes]]  # a name, and how to read it


def _reraise(error: OSError) -> None:
    raise error  # os.walk would skip a folder that it cannot read


def _in_folder(source: Path) -> Iterator[_Entry]:
    seen = {source.resolve()}  # links may form a loop
    for folder, inside, names in os.walk(source, onerror=_reraise, followlinks=True):
        fresh = {Path(folder, name).resolve(): name for name in inside}
        inside[:] = [name for real, name in fresh.items() if real not in seen]
        seen.update(fresh)
        inner = Path(folder).relative_to(source).as_posix()
        for name in names:
            yield f"{inner}/{name}", partial(read_file, f"{folder}/{name}", LARGEST_MEMBER)


def _in_archive(source: Path) -> Iterator[_Entry]:
    limit = max(_ANY_EXPANSION, _MOST_EXPANSION * source.stat().st_size)
    too_large = HpeError(
        f"{source} unpacks to over {limit >> 20:,} MiB, which no archive of photos of its size "
        "does. If you trust it, unpack it and give the folder."
    )

    def read(name: str, size: int, opener: Callable[[], Any]) -> bytes:
        require_size(source / name, size, LARGEST_MEMBER)
        with opener() as stream:
            return stream.read(size + 1)

    if tarfile.is_tarfile(source):
        with tarfile.open(source) as tar:
            total = 0
            for member in tar:
                if (total := total + member.size + tarfile.BLOCKSIZE) > limit:
                    raise too_large
                if member.isfile():
                    opener = partial(tar.extractfile, member)
                    yield member.name, partial(read, member.name, member.size, opener)
            tar.fileobj.read(2**24)  # to the end, which has the checksum
    elif zipfile.is_zipfile(source):
        with zipfile.ZipFile(source) as archive:
            if sum(info.file_size for info in archive.infolist()) > limit:
                raise too_large
            for info in archive.infolist():
                name = info.filename.replace("\\", "/")
                yield name, partial(read, name, info.file_size, partial(archive.open, info))
    else:
        raise HpeError(f"{source} is neither a folder nor a whole zip or tar archive.")


def files_on_disk(source: Path, wanted: Callable[[PurePosixPath], bool]) -> Iterator[str]:
    """Those that `read_files` opens: an archive, or a folder's wanted ones."""
    if not source.is_dir():
        yield str(source)
        return
    yield from (f"{source}/{n}" for n, _ in _in_folder(source) if wanted(PurePosixPath(n)))


def read_files(
    source: Path, wanted: Callable[[PurePosixPath], bool]
) -> Iterator[tuple[PurePosixPath, bytes]]:
    """The wanted files' paths within the source, and their content."""
    if not source.exists():
        raise HpeError(f"{source} does not exist. Give --source the data set's folder or archive.")
    try:
        for name, read in (_in_folder if source.is_dir() else _in_archive)(source):
            if wanted(path := PurePosixPath(name)):
                yield path, read()
    except (*_DAMAGE, OSError, EOFError, RuntimeError, ValueError, OverflowError) as error:
        remedy = "" if source.is_dir() else " Download it again."
        raise HpeError(f"{source} cannot be read ({error}).{remedy}") from error
