"""Orbax checkpoints of one network's training: its state, and its curves so far."""

import logging
import shutil
import threading
from pathlib import Path
from typing import Any

from etils.epy import lazy_imports

from hpe_jax.errors import NewerFormatError
from hpe_jax.files import atomic, read_versioned_json, write_json
from hpe_jax.training.step import State

with lazy_imports():  # Orbax is slow to import, and the first step does not need it
    import orbax.checkpoint as ocp

FORMAT = 1
_KEPT = 2
_ONE_AT_A_TIME = threading.Lock()  # Orbax numbers its operations with one counter per process
_log = logging.getLogger(__name__)


def _checkpointer() -> "ocp.Checkpointer":
    return ocp.Checkpointer(ocp.StandardCheckpointHandler())


def _newest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob("step_*"), reverse=True)


def save_checkpoint(folder: Path, state: State, curves: dict[str, Any]) -> None:
    path = folder / f"step_{int(state.step):09d}"
    if path.exists():
        return
    with atomic(path) as draft, _ONE_AT_A_TIME:
        draft.mkdir()
        _checkpointer().save(draft.resolve() / "state", state)
        write_json(draft / "progress.json", {"format": FORMAT, "curves": curves})
    for old in _newest_first(folder)[_KEPT:]:
        shutil.rmtree(old)


def restore_checkpoint(folder: Path, like: State) -> tuple[State, dict[str, Any]] | None:
    """The newest checkpoint that can be read, on the devices of `like`."""
    for path in _newest_first(folder):
        try:
            curves = read_versioned_json(path / "progress.json", FORMAT)["curves"]
            with _ONE_AT_A_TIME:
                args = ocp.args.StandardRestore(like)
                return _checkpointer().restore(path.resolve() / "state", args=args), curves
        except Exception as error:  # Orbax raises many kinds for damaged files, the base one too
            if isinstance(error, NewerFormatError):
                raise
            _log.warning("%s is damaged, so its steps will be repeated.", path)
            shutil.rmtree(path.with_name(f"damaged_{path.name}"), ignore_errors=True)
            path.rename(path.with_name(f"damaged_{path.name}"))
    return None
