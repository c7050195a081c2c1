"""The layers around the convolutions, and how weights start."""

import math
from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def response_norm(values: jax.Array) -> jax.Array:
    """Local response normalisation across channels: radius 4, bias 1, alpha 0.001/9, beta 0.75."""
    channel = np.arange(values.shape[-1])
    band = (np.abs(channel[:, None] - channel) <= 4) * np.float32(0.001 / 9)
    root = lax.rsqrt(1 + jnp.square(values) @ band)
    return values * root * jnp.sqrt(root)


def standardise(values: jax.Array, epsilon: float = 1e-5) -> jax.Array:
    """Zero mean and unit variance within each sample, so that the batch never matters."""
    flat = values.reshape(len(values), -1)
    return jax.nn.standardize(flat, epsilon=epsilon).reshape(values.shape)


def dropout(values: jax.Array, rate: float, key: jax.Array | None) -> jax.Array:
    """Inverted dropout; nothing without a key. At a rate of one half it draws one bit a value."""
    if key is None or rate == 0:
        return values
    if rate == 0.5 and values.size % 32 == 0:
        words = jax.random.bits(key, (values.size // 32, 1), jnp.uint32)
        keep = (words >> jnp.arange(32, dtype=jnp.uint32) & 1).reshape(values.shape) == 1
    else:
        keep = jax.random.bernoulli(key, 1 - rate, values.shape)
    return jnp.where(keep, values / (1 - rate), 0)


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
