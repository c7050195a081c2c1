"""Claims a run folder for one config and one process."""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
from flax.traverse_util import flatten_dict

from hpe_jax.datasets.faces import Faces
from hpe_jax.datasets.protocols import Fold
from hpe_jax.errors import HpeError
from hpe_jax.experiments.configs import Data
from hpe_jax.files import read_versioned_json, write_json

FORMAT = 1


def describe_data(data: Data, faces: Faces, folds: list[Fold]) -> dict[str, Any]:
    """The data by content and not by path, so that a run goes on after its source has moved."""
    return {
        "dataset": data.dataset,
        "digest": faces.digest,
        "protocol": data.protocol,
        "fold_count": data.fold_count if data.protocol == "kfold" else None,
        "folds": [fold.number for fold in folds],
    }


@contextlib.contextmanager
def claim(out: Path | None, config: dict[str, Any], label: str) -> Iterator[Path]:
    """Yields a folder that is new or already holds this very config. Any other is refused."""
    text = json.dumps({"format": FORMAT, **config})
    folder = out or Path("runs", f"{label}-{hashlib.sha256(text.encode()).hexdigest()[:8]}")
    path = folder / "config.json"
    if folder.exists() and not path.exists() and (folder.is_file() or any(folder.glob("[!.]*"))):
        raise HpeError(f"{folder} exists and is not a run folder. Give --out a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise HpeError(f"Another process is using {folder}. Wait, or change --out.") from error
    with lock:
        if path.exists():
            _require_same(folder, read_versioned_json(path, FORMAT), json.loads(text))
        else:
            write_json(path, json.loads(text))
        yield folder


def _require_same(folder: Path, saved: dict[str, Any], wanted: dict[str, Any]) -> None:
    there, here = flatten_dict(saved), flatten_dict(wanted)
    changes = [
        f"{key[-1]} is {there.get(key)} there and {here.get(key)} here"
        for key in here | there
        if there.get(key) != here.get(key)
    ]
    if changes:
        raise HpeError(
            f"{folder} holds a different run ({'; '.join(changes[:3])}). Give --out a new folder."
        )
