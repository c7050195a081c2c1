"""Every choice that depends on the device. All choices compute the same mathematics."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp

from hpe_jax.errors import HpeError, OutOfMemoryError
from hpe_jax.models.lanes import open_lanes


@dataclass(frozen=True)
class Backend:
    convolution: str  # "winograd", "patches" or "native"
    chunk: int | None  # images that pass the pooled blocks together; None is all of a lane's
    precision: str  # of the factors in matrix products; weights and sums are always float32
    lanes: int = 1  # devices that share a batch

    def settle(self, values: jax.Array) -> jax.Array:
        """Has a CPU compute values once, in this shape. Fused loops there often lose their SIMD."""
        return values if self.convolution == "native" else jax.lax.optimization_barrier(values)

    def matmul(self, left: jax.Array, right: jax.Array) -> jax.Array:
        left, right = left.astype(self.precision), right.astype(self.precision)
        product = partial(jnp.matmul, preferred_element_type=jnp.float32)
        parts = math.gcd(len(right), right.size >> 20 or 1, 4)
        if left.shape[:-1] == (1,) and self.convolution != "native" and parts > 1:
            # One row by a large kernel waits on memory, which one core alone would be reading.
            rows = right.reshape(parts, -1, right.shape[1])
            return product(left.reshape(parts, 1, -1), rows).sum(axis=0)
        return product(left, right)


def choose_backend(platform: str, precision: str = "float32", lanes: int = 1) -> Backend:
    if platform != "cpu":
        return Backend("native", None, precision, lanes)
    # XLA's CPU convolution has a slow kernel gradient, so matrix products take its place, on few
    # enough images that activations stay in cache. Winograd needs more digits than bfloat16 has.
    return Backend("winograd" if precision == "float32" else "patches", 4, precision, lanes)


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
    open_lanes()
    platform, _, number = name.lower().partition(":")
    try:
        return jax.local_devices(backend=None if platform == "auto" else platform)[int(number or 0)]
    except (RuntimeError, IndexError, ValueError) as error:
        present = ", ".join(f"{device.platform}:{device.id}" for device in jax.local_devices())
        raise HpeError(
            f"There is no device {name!r}; JAX sees {present}. Leave out --device, or for an "
            "NVIDIA GPU install the `cuda` extra."
        ) from error
