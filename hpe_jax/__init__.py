"""Head-pose estimation in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hpe_jax.errors import HpeError
    from hpe_jax.inference.camera import Camera
    from hpe_jax.inference.estimator import HeadPoseEstimator
    from hpe_jax.inference.poses import Poses

__all__ = ["Camera", "HeadPoseEstimator", "HpeError", "Poses"]
_HOMES = {
    "Camera": "inference.camera",
    "HeadPoseEstimator": "inference.estimator",
    "HpeError": "errors",
    "Poses": "inference.poses",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `hpe-jax --help` loads none of them."""
    if name not in _HOMES:
        raise AttributeError(f"module 'hpe_jax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"hpe_jax.{_HOMES[name]}"), name)
