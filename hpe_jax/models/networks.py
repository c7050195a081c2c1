"""The Flax modules. Each maps images [N, 64, 64, channels] to raw outputs [N, outputs]."""

import math
from contextlib import AbstractContextManager

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from jax.ad_checkpoint import checkpoint_name

from hpe_jax.models.architectures import ARCHITECTURES, Pooled, Residual
from hpe_jax.models.backend import Backend
from hpe_jax.models.convolution import POOLED, convolution
from hpe_jax.models.layers import Init, Weights, dropout, response_norm, standardise


def _layer(name: str) -> AbstractContextManager[None]:
    """Names operations for the profiler."""
    return jax.named_scope(f"layer_{name}")


def _fold_in(key: jax.Array | None, number: int | jax.Array) -> jax.Array | None:
    return None if key is None else jax.random.fold_in(key, number)


class Network(nn.Module):
    """What all networks share. Dropout acts only when `__call__` is given a key."""

    outputs: int
    backend: Backend
    start: Init
    dropout: float

    def dense(self, values: jax.Array, width: int, name: str, gain: float = 1.0) -> jax.Array:
        kernel, bias = Weights(self.start, gain=gain, name=name)(values.shape[-1], width)
        with _layer(name):
            return self.backend.matmul(values, kernel) + bias


class PooledNetwork(Network):
    """The papers' networks: blocks of convolution, tanh and pooling, then dense tanh layers."""

    layout: Pooled

    @nn.compact
    def __call__(self, images: jax.Array, key: jax.Array | None = None) -> jax.Array:
        values = self.blocks(images, _fold_in(key, 0)).reshape(len(images), -1)
        for number, width in enumerate(self.layout.hidden, 1):
            values = jnp.tanh(self.dense(values, width, f"dense{number}"))
            values = dropout(values, self.dropout, _fold_in(key, number))
        return self.dense(values, self.outputs, "output", gain=0.1)

    @nn.compact
    def blocks(self, images: jax.Array, key: jax.Array | None) -> jax.Array:
        layers, inputs = [], images.shape[-1]
        for number, width in enumerate(self.layout.channels, 1):
            weights = Weights(self.start, first=number == 1, name=f"conv{number}")
            kernel, bias = weights(3, 3, inputs, width)
            with _layer(f"conv{number}"):
                layers.append((convolution(kernel, self.backend, pool=True), bias))
            inputs = width

        def run(values: jax.Array, key: jax.Array | None) -> jax.Array:
            for number, (convolve_and_pool, bias) in enumerate(layers):
                # Bias and tanh are increasing, so pooling first gives the same for a quarter.
                with _layer(f"conv{number + 1}"):
                    values = jnp.tanh(checkpoint_name(convolve_and_pool(values), POOLED) + bias)
                with _layer(f"norm_dropout{number + 1}"):
                    if self.layout.response_norm:
                        values = response_norm(values)
                    values = dropout(values, self.dropout, _fold_in(key, number))
            return values

        if self.backend.chunk is None:
            return run(images, key)
        # Recomputing the cheap steps in cache beats storing them, and takes a sixth of the memory.
        policy = jax.checkpoint_policies.save_only_these_names(POOLED)
        run_lean = jax.checkpoint(run, policy=policy, prevent_cse=False)
        chunks = images.reshape(-1, math.gcd(len(images), self.backend.chunk), *images.shape[1:])
        keys = None if key is None else jax.random.split(key, len(chunks))
        return lax.map(lambda pair: run_lean(*pair), (chunks, keys))


class ResidualNetwork(Network):
    """Our own: a stem on 4x4 cells, stages of residual convolutions, and one hidden layer."""

    layout: Residual

    @nn.compact
    def __call__(self, images: jax.Array, key: jax.Array | None = None) -> jax.Array:
        count, side = len(images), images.shape[1] // 4
        with _layer("stem"):
            cells = standardise(images, 4e-3).reshape(count, side, 4, side, -1).swapaxes(2, 3)
            cells = lax.optimization_barrier(cells).reshape(count, side, side, -1)
        values = nn.relu(self.dense(cells, self.layout.channels[0], "stem"))
        for stage, (width, depth) in enumerate(
            zip(self.layout.channels, self.layout.depths, strict=True), 1
        ):
            if stage > 1:
                values = self.block(values, width, f"down{stage}", stride=2)
            for number in range(1, depth + 1):
                values += self.block(values, width, f"conv{stage}_{number}", stride=1)
        values = dropout(values.reshape(count, -1), self.dropout, key)
        kernel, bias = Weights(self.start, name="dense1")(values.shape[-1], self.layout.hidden)
        with _layer("dense1"):
            values = nn.relu(standardise(self.backend.matmul(values, kernel)) + bias)
        return self.dense(values, self.outputs, "output", gain=0.1)

    def block(self, values: jax.Array, width: int, name: str, stride: int) -> jax.Array:
        kernel, bias = Weights(self.start, name=name)(3, 3, values.shape[-1], width)
        with _layer(name):
            values = convolution(kernel, self.backend, stride=stride)(values)
            return nn.relu(standardise(values) + bias)


def build_network(
    name: str, outputs: int, backend: Backend, start: Init | None = None, dropout: float = 0.0
) -> Network:
    layout, start = ARCHITECTURES[name], start or Init()
    if isinstance(layout, Pooled):
        return PooledNetwork(outputs, backend, start, dropout, layout)
    return ResidualNetwork(outputs, backend, start, dropout, layout)
