"""Spares reading a whole data set again, only to find that it has not changed."""

import hashlib
import os
import re
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from hpe_jax.cache import cached
from hpe_jax.datasets.catalog import RECORD_VERSION

_SETTLED_SECONDS = 5  # a file that is newer could change again, and keep its coarse times


def remembered(name: str, files: Iterable[str | Path], digest: Callable[[], str]) -> str:
    """The digest of the files' content, read anew if any has another size, time or inode."""
    stamps, newest = hashlib.sha256(f"{name} {RECORD_VERSION}".encode()), 0.0
    try:
        for file in files:
            found = os.stat(file)  # noqa: PTH116
            stamp = file, found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino
            stamps.update(ascii(stamp).encode())
            newest = max(newest, found.st_ctime, found.st_mtime)
    except OSError:
        return digest()  # which names the file and the cause
    if time.time() - newest < _SETTLED_SECONDS:
        return digest()
    return cached(f"digests/{stamps.hexdigest()[:32]}", lambda p: p.write_text(digest()), _load)


def _load(path: Path) -> str:
    if not re.fullmatch("[0-9a-f]{64}", digest := path.read_text()):
        raise ValueError(path)
    return digest
