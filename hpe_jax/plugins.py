"""A researcher's own optimisers and networks, from a Python file that they name."""

import hashlib
import importlib.util
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hpe_jax.errors import HpeError
from hpe_jax.files import user_path
from hpe_jax.models.architectures import ARCHITECTURES, Custom
from hpe_jax.training.optimizers import OPTIMIZERS, Optimizer

_DEFAULT_RATE = 0.001
_sources: dict[str, tuple[Path, str]] = {}  # by name: the file, and its SHA-256


def load(path: str | Path) -> None:
    """Runs the file, and enters what it has in OPTIMIZERS and NETWORKS under their names.

    An optimiser is a function from a rate to an Optax transformation. A network is a function from
    a count of outputs to a Flax module.
    """
    path = user_path(path).absolute()
    if not path.is_file() or path.suffix != ".py":
        raise HpeError(f"There is no Python file {path}.")
    source = path, hashlib.sha256(path.read_bytes()).hexdigest()
    if source in _sources.values():
        return
    spec: Any = importlib.util.spec_from_file_location(f"hpe_jax_plugin_{source[1][:12]}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
        optimizers, networks = (dict(getattr(module, n, {})) for n in ("OPTIMIZERS", "NETWORKS"))
    except Exception as error:
        raise HpeError(f"{path} failed with {type(error).__name__}: {error}") from error
    if not optimizers | networks:
        raise HpeError(f"{path} has no dict called OPTIMIZERS or NETWORKS.")
    built_in = {name.lower() for name in {*OPTIMIZERS, *ARCHITECTURES} - _sources.keys()}
    for name in optimizers | networks:
        if not re.fullmatch(r"\w+", name) or name.lower() in built_in:
            raise HpeError(f"{path}: {name!r} is taken, or is not of letters, digits and _ alone.")
    OPTIMIZERS.update({name: _entry(build) for name, build in optimizers.items()})
    ARCHITECTURES.update({name: Custom(build) for name, build in networks.items()})
    _sources.update(dict.fromkeys(optimizers | networks, source))


def _entry(build: Callable[[Any], Any]) -> Optimizer:
    return Optimizer(_DEFAULT_RATE, lambda rate, _: build(rate))


def loaded() -> tuple[Path, ...]:
    return tuple(dict.fromkeys(path for path, _ in _sources.values()))


def describe(*names: str) -> dict[str, Any]:
    """For a run's config, so that an edited file makes another run."""
    hashes = {name: _sources[name][1] for name in names if name in _sources}
    return {"plugins": hashes} if hashes else {}
