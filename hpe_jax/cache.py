"""What is made once and kept: prepared data, downloads and compilations."""

import logging
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import filelock
import platformdirs

from hpe_jax.files import atomic, user_path

Loaded = TypeVar("Loaded")
_log = logging.getLogger(__name__)


def cache_folder() -> Path:
    return user_path(os.environ.get("HPE_JAX_CACHE") or platformdirs.user_cache_dir("hpe-jax"))


def cached(name: str, make: Callable[[Path], object], load: Callable[[Path], Loaded]) -> Loaded:
    """`make` writes a file or a folder, in one process at a time.

    It runs again if `load` finds that damaged, which it says with an error of NumPy's kinds.
    """
    path = cache_folder() / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(f"{path}.lock"):
        if path.exists():
            try:
                return load(path)
            except (FileNotFoundError, ValueError, EOFError):
                _log.warning("%s is damaged, so it is made again.", path)
                shutil.rmtree(path, ignore_errors=True)
        with atomic(path) as draft:
            make(draft)
        return load(path)
