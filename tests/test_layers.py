from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference

from hpe_jax.models.backend import Backend, choose_backend
from hpe_jax.models.convolution import convolution
from hpe_jax.models.layers import Init, dropout, response_norm
from hpe_jax.models.networks import build_network

CPU = choose_backend("cpu")


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def value_and_gradients(function, *inputs):
    @jax.jit
    def both(*inputs):
        value, pull_back = jax.vjp(function, *inputs)
        return value, pull_back(normal(9, *value.shape))

    return jax.tree.leaves(both(*inputs))


def assert_alike(fast, plain, *inputs, tolerance=2e-5):
    pairs = zip(
        value_and_gradients(fast, *inputs), value_and_gradients(plain, *inputs), strict=True
    )
    for ours, expected in pairs:
        assert np.linalg.norm(ours - expected) < tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize("method", ["winograd", "patches", "native"])
@pytest.mark.parametrize(("stride", "pool"), [(1, False), (1, True), (2, False)])
@pytest.mark.parametrize("shape", [(3, 12, 12, 16), (1, 4, 4, 20), (2, 8, 8, 3)])
def test_convolution_matches_plain(method, stride, pool, shape):
    def fast(images, kernel):
        backend = Backend(method, None, "float32")
        return convolution(kernel, backend, stride=stride, pool=pool)(images)

    def plain(images, kernel):
        values = reference.convolve(images, kernel, stride)
        return reference.pool(values) if pool else values

    assert_alike(fast, plain, normal(0, *shape), normal(1, 3, 3, shape[-1], 7))


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_bfloat16_convolution_is_close(platform):
    def fast(images, kernel):
        return convolution(kernel, choose_backend(platform, "bfloat16"))(images)

    inputs = normal(0, 2, 8, 8, 16), normal(1, 3, 3, 16, 8)
    assert_alike(fast, reference.convolve, *inputs, tolerance=1e-2)


def test_a_tied_pool_passes_its_gradient_once():
    def total(images):
        centre = jnp.zeros((3, 3, 1, 1)).at[1, 1].set(1)
        return convolution(centre, choose_backend("cpu"), pool=True)(images).sum()

    assert jax.grad(total)(jnp.ones((1, 4, 4, 1))).sum() == 4


def test_response_norm_matches_plain():
    def change(normalise):  # the normalisation is slight, so what it changes is compared
        return lambda values: normalise(values) - values

    fast, saturated = partial(response_norm, backend=CPU), np.tanh(5 * normal(0, 2, 4, 4, 16))
    assert_alike(change(fast), change(reference.response_norm), saturated, tolerance=2e-4)


@pytest.mark.parametrize("rate", [0.5, 0.2])
def test_dropout_keeps_its_share_and_the_mean(rate):
    values = np.asarray(dropout(jnp.ones((4000, 64)), rate, jax.random.key(0), CPU))
    assert np.unique(values) == pytest.approx([0, 1 / (1 - rate)])
    assert (values == 0).mean(axis=0) == pytest.approx(rate, abs=0.04)
    assert np.abs(np.corrcoef(values.T) - np.eye(64)).max() < 0.08
    assert (dropout(jnp.ones(32), rate, None, CPU) == 1).all()


def test_every_image_gets_its_own_dropout():
    network = build_network("A_tiny", 1, choose_backend("cpu"), dropout=0.5)
    images = np.repeat(normal(0, 1, 64, 64, 3), 8, axis=0)
    variables = network.init(jax.random.key(0), images)
    blocks = network.apply(variables, images, jax.random.key(1), method="blocks")
    assert len(np.unique(np.reshape(blocks, (8, -1)) == 0, axis=0)) == 8


@pytest.mark.parametrize(
    ("name", "channels", "platform", "count"),
    [
        ("A", 3, "cpu", 4),
        pytest.param("D", 3, "cpu", 3, marks=pytest.mark.thorough),
        ("A_tiny", 3, "gpu", 2),
        ("nine_class", 1, "cpu", 2),
        ("compact", 1, "cpu", 3),
        ("compact", 1, "gpu", 3),
    ],
)
def test_network_matches_plain(name, channels, platform, count):
    network = build_network(name, 2, choose_backend(platform))
    images = normal(0, count, 64, 64, channels)
    shapes = jax.eval_shape(network.init, jax.random.key(0), images)["params"]
    params = jax.tree.map(
        lambda leaf: normal(1, *leaf.shape) / np.float32(max(leaf.size / leaf.shape[-1], 9) ** 0.5),
        shapes,
    )

    def plain(params):
        if name == "compact":
            return reference.compact_network(params, images)
        return reference.pooled_network(params, images, normalised=name != "nine_class")

    # Rounding can change the winner of a nearly tied pool, which moves that one gradient.
    assert_alike(lambda p: network.apply({"params": p}, images), plain, params, tolerance=2e-3)


@pytest.mark.parametrize(
    ("name", "exact", "millions_in_the_paper"),
    [
        ("A", 4_270_209, 4.3),
        ("B", 4_565_633, 4.6),
        ("C", 8_530_561, 8.5),
        ("D", 9_023_105, 9.0),
        ("A_small", 2_116_801, 2.1),
        ("A_tiny", 529_505, 0.5),
    ],
)
def test_parameter_counts(name, exact, millions_in_the_paper):
    assert count_parameters(name, channels=3, outputs=1) == exact
    assert round(exact / 1e6, 1) == millions_in_the_paper


def test_nine_class_parameter_count():
    convolutions = (9 + 1) * 64 + (9 * 64 + 1) * 128 + (9 * 128 + 1) * 256
    assert count_parameters("nine_class", 1, 3) == convolutions + (16384 + 1) * 256 + 257 * 3


def count_parameters(name, channels, outputs):
    network = build_network(name, outputs, choose_backend("cpu"))
    shapes = jax.eval_shape(network.init, jax.random.key(0), jnp.zeros((1, 64, 64, channels)))
    return sum(leaf.size for leaf in jax.tree.leaves(shapes))


def test_the_papers_initial_values():
    network = build_network("A_tiny", 1, choose_backend("cpu"), Init("paper", 0.1))
    params = jax.jit(network.init)(jax.random.key(0), jnp.zeros((1, 64, 64, 3)))["params"]
    kernel = params["dense1"]["kernel"]
    assert 0.199 < abs(kernel).max() <= 0.2
    assert kernel.std() == pytest.approx(0.08796, rel=0.01)  # of a normal cut at two sigma
    assert not params["conv1"]["bias"].any()
    assert params["dense1"]["bias"].std() == pytest.approx(1, abs=0.3)
