"""The layers around the convolutions, and how weights start."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from hpe_jax.models.backend import Backend


def layer_scope(name: str) -> Any:
    """Names operations for the profiler, as a context or a decorator."""
    return jax.named_scope(f"layer_{name}")


@partial(jax.custom_vjp, nondiff_argnames="backend")
def _neighbour_sum(values: jax.Array, backend: Backend) -> jax.Array:
    """Of each channel and the four on either side, in [pixels, channels]."""
    channels = values.shape[-1]
    padded = backend.settle(jnp.pad(values, ((0, 0), (4, 4))))
    return sum((padded[:, at : at + channels] for at in range(1, 9)), padded[:, :channels])


# The sum is its own transpose, which is far faster than the nine paddings that JAX would derive.
_neighbour_sum.defvjp(
    lambda values, backend: (_neighbour_sum(values, backend), None),
    lambda backend, _, g: (_neighbour_sum(backend.settle(g.ravel()).reshape(g.shape), backend),),
)


def response_norm(values: jax.Array, backend: Backend) -> jax.Array:
    """Local response normalisation across channels: radius 4, bias 1, alpha 0.001/9, beta 0.75.

    The values come from tanh, so the sum is at most 0.001. Three terms of the series for
    (1 + sum) ** -0.75 are then off by under 1e-9, which float32 cannot show.
    """
    squares = jnp.square(values).reshape(-1, values.shape[-1])
    total = 0.001 / 9 * _neighbour_sum(squares, backend).reshape(values.shape)
    return values * (1 + total * (21 / 32 * total - 0.75))


def add_bias(images: jax.Array, bias: jax.Array, backend: Backend) -> jax.Array:
    """Along whole rows of pixels, which vectorise even where channels are few."""
    count, side = images.shape[:2]
    rows = images.reshape(count, side, -1) + backend.settle(jnp.tile(bias, side))
    return rows.reshape(images.shape)


def standardise(values: jax.Array, epsilon: float = 1e-5) -> jax.Array:
    """Zero mean and unit variance within each sample, so that the batch never matters."""
    flat = values.reshape(len(values), -1)
    return jax.nn.standardize(flat, epsilon=epsilon).reshape(values.shape)


def dropout(values: jax.Array, rate: float, key: jax.Array | None, backend: Backend) -> jax.Array:
    """Inverted dropout; nothing without a key. At a rate of one half it draws one bit a value."""
    if key is None or rate == 0:
        return values
    if rate != 0.5 or values.size % 32:
        return jnp.where(jax.random.bernoulli(key, 1 - rate, values.shape), values / (1 - rate), 0)
    words = jax.random.bits(key, (values.size // 32,), jnp.uint32)
    keep = (words >> jnp.arange(32, dtype=jnp.uint32)[:, None] & 1).astype(jnp.float32)
    return backend.settle(backend.settle(values.reshape(32, -1)) * 2 * keep).reshape(values.shape)


@dataclass(frozen=True)
class Init:
    """How weights start. The recipe's `init` and `init_scale` explain the schemes."""

    scheme: str = "fan_in"
    scale: float = 1.0

    def kernel(self, key: jax.Array, shape: tuple[int, ...], gain: float) -> jax.Array:
        size = math.prod(shape)  # a flat draw compiles several times faster than a shaped one
        if self.scheme == "paper":
            return self.scale * jax.random.truncated_normal(key, -2, 2, (size,)).reshape(shape)
        sigma = gain * math.sqrt(shape[-1] / size) if self.scheme == "fan_in" else 1
        return self.scale * sigma * jax.random.normal(key, (size,)).reshape(shape)

    def bias(self, key: jax.Array, size: int, first: bool) -> jax.Array:
        random = self.scheme == "paper" and not first
        return jax.random.normal(key, (size,)) if random else jnp.zeros(size)


class Weights(nn.Module):
    """A layer's kernel and bias, handed out so that pure functions can use them inside loops."""

    start: Init
    first: bool = False
    gain: float = 1.0  # of the fan-in scheme

    @nn.compact
    def __call__(self, *shape: int) -> tuple[jax.Array, jax.Array]:
        kernel = self.param("kernel", self.start.kernel, shape, self.gain)
        return kernel, self.param("bias", self.start.bias, shape[-1], self.first)
