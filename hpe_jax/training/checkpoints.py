"""Checkpoints of one network's training: its state, and its curves so far."""

import hashlib
import json
import logging
import shutil
from pathlib import Path
from typing import Any

from flax import serialization

from hpe_jax.errors import HpeError, NewerFormatError
from hpe_jax.files import atomic, read_versioned_json
from hpe_jax.training.step import State

FORMAT = 1
_STATE, _PROGRESS, _KEPT = "state.msgpack", "progress.json", 2
_log = logging.getLogger(__name__)


def _newest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob("step_*"), reverse=True)


def newest_step(folder: Path) -> int:
    """Going by the checkpoints' names alone."""
    names = (path.name.removeprefix("step_") for path in _newest_first(folder))
    return next((int(name) for name in names if name.isdecimal()), 0)


def _checksum(state: bytes, curves: dict[str, Any]) -> str:
    return hashlib.sha256(state + json.dumps(curves).encode()).hexdigest()


def save_checkpoint(folder: Path, state: State, curves: dict[str, Any]) -> None:
    path = folder / f"step_{int(state.step):09d}"
    if path.exists():
        return
    content = serialization.to_bytes(state)
    with atomic(path) as draft:
        draft.mkdir()
        (draft / _STATE).write_bytes(content)
        progress = {"format": FORMAT, "sha256": _checksum(content, curves), "curves": curves}
        (draft / _PROGRESS).write_text(json.dumps(progress), encoding="utf-8")
    for old in _newest_first(folder)[_KEPT:]:
        shutil.rmtree(old)


def restore_checkpoint(folder: Path, like: State) -> tuple[State, dict[str, Any]] | None:
    """The newest checkpoint that can be read, as NumPy arrays."""
    for path in _newest_first(folder):
        try:
            progress = read_versioned_json(path / _PROGRESS, FORMAT)
            content = (path / _STATE).read_bytes()
            if _checksum(content, progress["curves"]) == progress["sha256"]:
                return serialization.from_bytes(like, content), progress["curves"]
        except NewerFormatError:
            raise
        except (HpeError, FileNotFoundError, KeyError):
            pass
        _log.warning("%s is damaged, so its steps will be repeated.", path)
        shutil.rmtree(path.with_name(f"damaged_{path.name}"), ignore_errors=True)
        path.rename(path.with_name(f"damaged_{path.name}"))
    return None
