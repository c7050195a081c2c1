"""Every choice that depends on the device. All choices compute the same mathematics."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import jax
import jax.numpy as jnp

from hpe_jax.errors import HpeError, OutOfMemoryError


@dataclass(frozen=True)
class Backend:
    convolution: str  # "winograd", "patches" or "native"
    chunk: int | None  # images that pass the pooled blocks together; None is the whole batch
    precision: str  # of the factors in matrix products; weights and sums are always float32

    def matmul(self, left: jax.Array, right: jax.Array) -> jax.Array:
        left, right = left.astype(self.precision), right.astype(self.precision)
        return jnp.matmul(left, right, preferred_element_type=jnp.float32)


def choose_backend(platform: str, precision: str = "float32") -> Backend:
    if platform != "cpu":
        return Backend("native", None, precision)
    # XLA's CPU convolution has a slow kernel gradient, so matrix products take its place, on few
    # enough images that activations stay in cache. Winograd needs more digits than bfloat16 has.
    return Backend("winograd" if precision == "float32" else "patches", 4, precision)


@contextlib.contextmanager
def memory_advice(remedy: str) -> Iterator[None]:
    """Turns XLA's failure to allocate into a message."""
    try:
        yield
    except jax.errors.JaxRuntimeError as error:
        if "out of memory" not in str(error).lower():
            raise
        raise OutOfMemoryError(f"The device is out of memory. {remedy}") from error


def find_device(name: str) -> jax.Device:
    """The device for `auto`, a platform such as `gpu`, or a numbered one such as `gpu:1`."""
    platform, _, number = name.lower().partition(":")
    try:
        return jax.local_devices(backend=None if platform == "auto" else platform)[int(number or 0)]
    except (RuntimeError, IndexError, ValueError) as error:
        present = ", ".join(f"{device.platform}:{device.id}" for device in jax.local_devices())
        raise HpeError(
            f"There is no device {name!r}; JAX sees {present}. Leave out --device, or for an "
            "NVIDIA GPU install the `cuda` extra."
        ) from error
