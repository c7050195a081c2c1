"""The Flax modules. Each maps images [N, 64, 64, channels] to raw outputs [N, outputs]."""

import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from jax.ad_checkpoint import checkpoint_name

from hpe_jax.errors import HpeError
from hpe_jax.models.architectures import ARCHITECTURES, Custom, Pooled, Residual, kernel_shapes
from hpe_jax.models.backend import Backend
from hpe_jax.models.convolution import POOLED, convolution
from hpe_jax.models.lanes import by_feature, in_lanes
from hpe_jax.models.layers import (
    Init,
    Weights,
    add_bias,
    dropout,
    layer_scope,
    response_norm,
    standardise,
)

Layers = list[tuple[jax.Array, jax.Array]]  # kernels and biases
Trunk = Callable[[jax.Array, jax.Array | None], jax.Array]  # from images and a key to features


def _fold_in(key: jax.Array | None, number: int | jax.Array) -> jax.Array | None:
    return None if key is None else jax.random.fold_in(key, number)


def _trunk_shapes(layout: Pooled | Residual, images: jax.Array) -> dict[str, tuple[int, ...]]:
    shapes = kernel_shapes(layout, images.shape[1], images.shape[3], outputs=0)
    return {
        name: shape for name, shape in shapes.items() if not name.startswith(("dense", "output"))
    }


def over_images(
    make_trunk: Callable[[Layers], Trunk],
    layers: Layers,
    images: jax.Array,
    key: jax.Array | None,
    backend: Backend,
    chunk: int | None,
) -> jax.Array:
    """Features [N, -1]. Each lane makes the trunk once, and runs it on `chunk` images at a time."""

    def lane(layers: Layers, images: jax.Array, keys: jax.Array | None) -> jax.Array:
        trunk, size = make_trunk(layers), math.gcd(len(images), chunk or len(images))
        if size == len(images):
            features = trunk(images, None if keys is None else keys[0])
        else:
            chunks = images.reshape(-1, size, *images.shape[1:])
            keys = None if keys is None else keys[::size]
            features = lax.map(lambda pair: trunk(*pair), (chunks, keys))
        return features.reshape(len(images), -1)

    keys = None if key is None else jax.random.split(key, len(images))
    return by_feature(in_lanes(lane, backend.lanes, layers, images, keys), backend.lanes)


class Network(nn.Module):
    """What all networks share. Dropout acts only when `__call__` is given a key."""

    outputs: int
    backend: Backend
    start: Init
    dropout: float

    def dense(self, values: jax.Array, width: int, name: str, gain: float = 1.0) -> jax.Array:
        kernel, bias = Weights(self.start, gain=gain, name=name)(values.shape[-1], width)
        with layer_scope(name):
            return self.backend.matmul(values, kernel) + bias


class PooledNetwork(Network):
    """The papers' networks: blocks of convolution, tanh and pooling, then dense tanh layers."""

    layout: Pooled

    @nn.compact
    def __call__(self, images: jax.Array, key: jax.Array | None = None) -> jax.Array:
        values = self.blocks(images, _fold_in(key, 0))
        for number, width in enumerate(self.layout.hidden, 1):
            values = jnp.tanh(self.dense(values, width, f"dense{number}"))
            values = dropout(values, self.dropout, _fold_in(key, number), self.backend)
        return self.dense(values, self.outputs, "output", gain=0.1)

    @nn.compact
    def blocks(self, images: jax.Array, key: jax.Array | None) -> jax.Array:
        backend = self.backend
        layers = [
            Weights(self.start, first=name == "conv1", name=name)(*shape)
            for name, shape in _trunk_shapes(self.layout, images).items()
        ]

        def make_trunk(layers: Layers) -> Trunk:
            ready = [(convolution(kernel, backend, pool=True), bias) for kernel, bias in layers]

            def trunk(values: jax.Array, key: jax.Array | None) -> jax.Array:
                for number, (convolve, bias) in enumerate(ready, 1):
                    # Bias and tanh are increasing, so pooling first gives the same for a quarter.
                    with layer_scope(f"conv{number}"):
                        values = checkpoint_name(convolve(values), POOLED)
                        values = jnp.tanh(add_bias(values, bias, backend))
                    with layer_scope(f"norm_dropout{number}"):
                        if self.layout.response_norm:
                            values = response_norm(values, backend)
                        values = dropout(values, self.dropout, _fold_in(key, number), backend)
                return values

            if backend.chunk is None:
                return trunk
            # Recomputing the cheap steps in cache beats storing them, in a sixth of the memory.
            policy = jax.checkpoint_policies.save_only_these_names(POOLED)
            return jax.checkpoint(trunk, policy=policy, prevent_cse=False)

        return over_images(make_trunk, layers, images, key, backend, backend.chunk)


class ResidualNetwork(Network):
    """Our own: a stem on 4x4 cells, stages of residual convolutions, and one hidden layer."""

    layout: Residual

    @nn.compact
    def __call__(self, images: jax.Array, key: jax.Array | None = None) -> jax.Array:
        values = dropout(self.stages(images), self.dropout, key, self.backend)
        kernel, bias = Weights(self.start, name="dense1")(values.shape[-1], *self.layout.hidden)
        with layer_scope("dense1"):
            values = nn.relu(standardise(self.backend.matmul(values, kernel)) + bias)
        return self.dense(values, self.outputs, "output", gain=0.1)

    @nn.compact
    def stages(self, images: jax.Array) -> jax.Array:
        backend, shapes = self.backend, _trunk_shapes(self.layout, images)
        layers = [Weights(self.start, name=name)(*shape) for name, shape in shapes.items()]

        def trunk(layers: Layers, images: jax.Array, _: jax.Array | None) -> jax.Array:
            count, side, stem = len(images), images.shape[1] // 4, layers[0]
            with layer_scope("stem"):
                cells = standardise(images, 4e-3).reshape(count, side, 4, side, -1).swapaxes(2, 3)
                cells = backend.settle(cells).reshape(count, side, side, -1)
                values = nn.relu(backend.matmul(cells, stem[0]) + stem[1])
            for name, (kernel, bias) in list(zip(shapes, layers, strict=True))[1:]:
                stride = 2 if name.startswith("down") else 1
                with layer_scope(name):
                    new = standardise(convolution(kernel, backend, stride=stride)(values))
                    new = nn.relu(new + bias)
                    values = new if stride == 2 else values + new
            return values

        return over_images(lambda own: partial(trunk, own), layers, images, None, backend, None)


class CustomNetwork(Network):
    """A plugin's module. One that takes `train` is told so, and has a `dropout` stream of keys."""

    layout: Custom

    @nn.compact
    def __call__(self, images: jax.Array, key: jax.Array | None = None) -> jax.Array:
        module = self.layout.build(self.outputs).clone(parent=None)
        asks = "train" in inspect.signature(module.__call__).parameters

        def mode(train: bool) -> dict[str, bool]:
            return {"train": train} if asks else {}

        def start(key: jax.Array) -> Any:
            if set(variables := module.init(key, images, **mode(False))) != {"params"}:
                raise HpeError("A plugin's network may keep parameters alone: no batch statistics.")
            return variables["params"]

        variables = {"params": self.param("own", start)}
        streams = {} if key is None else {"dropout": key}
        raw = module.apply(variables, images, rngs=streams, **mode(key is not None))
        if raw.shape != (len(images), self.outputs):
            raise HpeError(f"A plugin's network must give [faces, outputs], not {raw.shape}.")
        return raw


def build_network(
    name: str, outputs: int, backend: Backend, start: Init | None = None, dropout: float = 0.0
) -> Network:
    layout, start = ARCHITECTURES[name], start or Init()
    if isinstance(layout, Custom):
        return CustomNetwork(outputs, backend, start, dropout, layout)
    if isinstance(layout, Pooled):
        return PooledNetwork(outputs, backend, start, dropout, layout)
    return ResidualNetwork(outputs, backend, start, dropout, layout)
