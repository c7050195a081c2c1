"""The saved form of a benchmark."""

from pathlib import Path
from typing import Any

from hpe_jax.errors import HpeError
from hpe_jax.files import read_versioned_json

FORMAT = 1
RECORD = "bench.json"


def load_record(path: Path) -> dict[str, Any]:
    """From bench.json, or the folder that holds it."""
    record = read_versioned_json(path / RECORD if path.is_dir() else path, FORMAT)
    if not {"machine", "cases"} <= record.keys():
        raise HpeError(f"{path} is not a benchmark. Give a folder that `bench` wrote.")
    return record
