"""A plugin: the paper's A, with dropout after its dense layer and not after its blocks."""

import flax.linen as nn
import jax

from hpe_jax.models.architectures import ARCHITECTURES
from hpe_jax.models.backend import choose_backend
from hpe_jax.models.layers import Init
from hpe_jax.models.networks import PooledNetwork


class WholeBlocks(PooledNetwork):
    def blocks(self, images: jax.Array, key: jax.Array | None) -> jax.Array:
        return super().blocks(images, None)


class DenseDropout(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, images: jax.Array, train: bool) -> jax.Array:
        backend, start = choose_backend(jax.default_backend()), Init("paper", 0.1)
        network = WholeBlocks(self.outputs, backend, start, 0.5, ARCHITECTURES["A"])
        return network(images, self.make_rng("dropout") if train else None)


NETWORKS = {"A_dense_dropout": DenseDropout}
