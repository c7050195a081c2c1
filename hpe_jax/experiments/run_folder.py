"""Claims a run folder for one config and one process."""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
from flax.traverse_util import flatten_dict

from hpe_jax.errors import HpeError
from hpe_jax.files import read_versioned_json, write_json

FORMAT = 1


def folder_name(config: dict[str, Any], label: str) -> str:
    text = json.dumps({"format": FORMAT, **config})
    return f"{label.replace(',', '+')}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


@contextlib.contextmanager
def claim(out: Path | None, config: dict[str, Any], label: str) -> Iterator[Path]:
    """Yields a folder that is new or already holds this very config. Any other is refused."""
    folder = out or Path("runs", folder_name(config, label))
    path = folder / "config.json"
    if folder.exists() and not path.exists() and (folder.is_file() or any(folder.glob("[!.]*"))):
        raise HpeError(f"{folder} exists and is not a run folder. Give --out a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise HpeError(f"Another process is using {folder}. Wait, or change --out.") from error
    with lock:
        if not path.exists():
            write_json(path, {"format": FORMAT, **config})
        require_same(folder, config)
        yield folder


def require_same(folder: Path, config: dict[str, Any]) -> None:
    there = flatten_dict(read_versioned_json(folder / "config.json", FORMAT))
    here = flatten_dict(json.loads(json.dumps({"format": FORMAT, **config})))
    changes = [
        f"{key[-1]} is {there.get(key)} there and {here.get(key)} here"
        for key in here | there
        if there.get(key) != here.get(key)
    ]
    if changes:
        raise HpeError(
            f"{folder} holds a different run ({'; '.join(changes[:3])}). Give --out a new folder."
        )
