import jax
import numpy as np
import optax
import pytest

from hpe_jax.training.optimizers import OPTIMIZERS

# TensorFlow 1's update rules. Each takes a gradient, its slots and the step from 1, and gives the
# step that a rate of 1 subtracts.


def sgd(gradient, slots, step):
    return gradient


def momentum(gradient, slots, step):
    slots["sum"] = 0.95 * slots.get("sum", 0) + gradient
    return slots["sum"]


def adagrad(gradient, slots, step):
    slots["squares"] = slots.get("squares", 0.1) + gradient**2
    return gradient / np.sqrt(slots["squares"])


def adadelta(gradient, slots, step):
    slots["squares"] = 0.95 * slots.get("squares", 0) + 0.05 * gradient**2
    update = np.sqrt(slots.get("updates", 0) + 1e-8) / np.sqrt(slots["squares"] + 1e-8) * gradient
    slots["updates"] = 0.95 * slots.get("updates", 0) + 0.05 * update**2
    return update


def rmsprop(gradient, slots, step):
    slots["squares"] = 0.9 * slots.get("squares", 1) + 0.1 * gradient**2
    return gradient / np.sqrt(slots["squares"] + 1e-10)


def adam(gradient, slots, step):
    slots["mean"] = 0.9 * slots.get("mean", 0) + 0.1 * gradient
    slots["squares"] = 0.999 * slots.get("squares", 0) + 0.001 * gradient**2
    correction = np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
    return correction * slots["mean"] / (np.sqrt(slots["squares"]) + 1e-8)


@pytest.mark.parametrize("rule", [sgd, momentum, adagrad, adadelta, rmsprop, adam])
def test_follows_tensorflow_1(rule):
    optimizer, slots = OPTIMIZERS[rule.__name__].build(0.01, 0.3), {}
    params, random = np.ones(8, np.float32), np.random.default_rng(0)
    sizes = 10.0 ** np.arange(-7, 1)  # the small ones show where epsilon stands
    state, update = optimizer.init(params), jax.jit(optimizer.update)
    for step in range(1, 301):
        gradient = (sizes * random.uniform(0.5, 2, 8)).astype(np.float32)
        change, state = update(gradient, state, params)
        expected = -0.01 * rule(gradient.astype(np.float64), slots, step)
        np.testing.assert_allclose(change, expected, rtol=1e-4)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_descends_a_parabola(name):
    random = np.random.default_rng(0)
    params = {"conv2": {"kernel": random.normal(size=(3, 3, 2, 4)), "bias": np.ones(4)}}
    params = jax.tree.map(lambda leaf: (0.1 * leaf).astype(np.float32), params)
    optimizer = OPTIMIZERS[name].build(OPTIMIZERS[name].default_rate, 0.0)

    def step(_, carry):
        updates, state = optimizer.update(carry[0], carry[1], carry[0])
        return optax.apply_updates(carry[0], updates), state

    end, _ = jax.lax.fori_loop(0, 1000, step, (params, optimizer.init(params)))
    assert optax.tree.norm(end) < 0.05 * optax.tree.norm(params)


def test_muon_orthogonalises_a_convolution_kernel():
    gradient = np.random.default_rng(0).normal(size=(3, 3, 8, 4)) * [1, 3, 10, 30]
    gradients = {"conv2": {"kernel": gradient.astype(np.float32)}}
    optimizer = OPTIMIZERS["muon"].build(1.0, 0.0)
    updates, _ = optimizer.update(gradients, optimizer.init(gradients), gradients)
    strengths = np.linalg.svd(updates["conv2"]["kernel"].reshape(-1, 4), compute_uv=False)
    assert strengths.max() < 2 * strengths.min()
