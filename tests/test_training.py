import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hpe_jax.errors import HpeError
from hpe_jax.models.outputs import Outputs, decode, read_answers
from hpe_jax.training.augment import Block, Targets, augment, draw
from hpe_jax.training.losses import total_loss
from hpe_jax.training.recipes import RECIPES, make_recipe
from hpe_jax.training.step import (
    Plan,
    initial_params,
    make_task,
    model_spec,
    rate_at,
    state_of,
    train_steps,
)

BOTH = ("yaw", "pitch")


def loss_of(recipe, params, outputs, labels):
    angles = recipe.angles[: labels.shape[1]]
    every = jnp.full((len(labels), 3), np.nan).at[:, : len(angles)].set(labels)
    spec, targets = model_spec(recipe, "yxz"), Targets(every, *[None] * 5)
    return total_loss(recipe, spec, angles, params, outputs, targets)


def block_of(patches, angles):
    count = len(patches)
    return Block(patches, angles, jnp.zeros((count, 2, 2)), jnp.zeros((count, 21, 2)))


def test_a_model_brings_its_recipe():
    paper = make_recipe(model="D")
    assert (paper.optimizer, paper.rate, paper.steps, paper.batch_size) == ("adam", 1e-3, 20000, 64)
    assert make_recipe(model="nine_class").step_count(2790) == 1100  # the report's 11 a pass
    assert make_recipe(model="nine_class", steps=7).step_count(2790) == 7
    assert make_recipe("compact", model="B").optimizer == "muon"
    assert make_recipe(optimizer="adadelta").rate == 1
    assert make_recipe("fine_tune", optimizer="adadelta").rate == 1
    assert make_recipe("paper", optimizer="sgd").rate == 0.01
    assert make_recipe("paper_aflw", optimizer="sgd").rate == 0.0008
    assert make_recipe("paper_aflw", optimizer="momentum").rate == 0.00005
    assert make_recipe("paper_aflw", optimizer="sgd", learning_rate=0.5).rate == 0.5
    on_aflw = make_recipe(dataset="aflw", model="B")
    assert (on_aflw.optimizer, on_aflw.activation, on_aflw.ranges) == (
        "rmsprop",
        "tanh",
        (100, 45, 25),
    )


@pytest.mark.parametrize(
    "change",
    [
        {"steps": 0},
        {"steps": 5, "passes": 5},
        {"learning_rate": float("nan")},
        {"dropout": 1.0},
        {"angles": ("tilt",)},
        {"ranges": (90.0,)},
        {"class_edges": (15.0, -15.0)},
        {"class_edges": (-5.0, 20.0), "predicts": "both"},
        {"bins": 1},
    ],
)
def test_bad_settings_are_named(change):
    with pytest.raises(HpeError, match=f"(?i){next(iter(change))}"):
        make_recipe(**change)


def test_schedules():
    plan, steps = Plan(2.0, 0, 200), jnp.array([0, 9, 105, 199])
    assert rate_at("triangle", plan, steps) == pytest.approx([0.2, 2, 1, 2 / 190], rel=1e-4)
    assert rate_at("constant", plan, steps) == 2


def test_the_papers_loss_by_hand():
    recipe = make_recipe(model="A", angles=("yaw",))
    outputs = decode(model_spec(recipe, "yxz"), ("yaw",), jnp.array([[0], [np.log(3)], [5]]))
    assert outputs.degrees[:2, 0] == pytest.approx([0, 45], abs=1e-4)
    params = {"layer": {"kernel": jnp.full((2, 2), 3.0), "bias": jnp.full(2, 100.0)}}
    loss = loss_of(recipe, params, outputs, jnp.array([[90], [0], [np.nan]]))
    assert loss == pytest.approx((0.5**2 + 0.25**2) / 2 + 5e-4 * 36 / 2)


@pytest.mark.parametrize("name", [n for n, r in RECIPES.items() if r.predicts != "rotation"])
def test_a_missing_angle_has_no_gradient(name):
    recipe = make_recipe(name, angles=BOTH)
    spec, labels = model_spec(recipe, "yxz"), jnp.array([[30, np.nan], [np.nan, -60]])

    def loss(raw):
        return loss_of(recipe, {}, decode(spec, BOTH, raw), labels)

    gradient = jax.grad(loss)(jnp.full((2, spec.output_count(BOTH)), 0.1)).reshape(2, 2, -1)
    assert (gradient != 0).any(axis=-1).tolist() == [[True, False], [False, True]]


def test_the_centre_class_can_weigh_more():
    classes = jnp.log(jnp.array([[[0.5, 0.25, 0.25]]] * 4))
    labels = jnp.array([[60.0], [60], [60], [0]])
    for weight, expected in ((1.0, 1.25), (3.0, 1.5)):
        recipe = make_recipe("nine_class", centre_weight=weight)
        loss = loss_of(recipe, {}, Outputs(None, None, classes), labels)
        assert loss == pytest.approx(expected * np.log(2))


def test_the_median_of_bins_is_continuous_and_ignores_a_far_mode():
    spec = model_spec(make_recipe(mirror_average=False, bins=5, ranges=(100.0, 20.0, 1.0)), "yxz")
    mass = jnp.array([[[0, 0, 0.25, 0.75, 0], [0.2, 0, 0, 0, 0.8]]])
    degrees = read_answers(spec, BOTH, np.log(mass + 1e-30).reshape(1, -1))["angles"]
    assert degrees[0] == pytest.approx([25 + 50 / 3, 15 + 10 * 0.3 / 0.8], abs=1e-3)


def test_mirror_averaging_flips_yaw_and_not_pitch():
    left_up, right_up = [[0.8, 0.1, 0.1]] * 2, [[0.1, 0.3, 0.6], [0.6, 0.3, 0.1]]
    spec = model_spec(make_recipe(bins=0, predicts="both", ranges=(1.0, 1.0, 1.0)), "yxz")
    raw = np.dstack([[[30.0, 10], [-20, 20]], np.log([left_up, right_up])]).reshape(2, -1)
    degrees, classes = read_answers(spec, BOTH, raw).values()
    assert degrees.tolist() == [[25, 15]]
    np.testing.assert_allclose(classes, [[[0.7, 0.2, 0.1]] * 2], rtol=1e-5)


def test_a_mirrored_face_gets_mirrored_labels():
    recipe = dataclasses.replace(RECIPES["compact"], cutout=0.0)
    patches = jnp.zeros((32, 128, 128, 1), jnp.uint8).at[:, :, :64].set(255)
    angles = jnp.tile(jnp.array([30.0, 20, 10]), (32, 1))
    spec = model_spec(recipe, "yxz")
    key = jax.random.key(0)
    images, (labels, *_) = augment(recipe, spec, key, draw(key, 32), block_of(patches, angles))
    mirrored = images[:, 32, 0, 0] < images[:, 32, -1, 0]
    assert 0 < mirrored.sum() < 32
    assert (labels == np.where(mirrored[:, None], [-30, 20, -10], [30, 20, 10])).all()


def test_rate_seed_and_steps_share_a_compilation():
    block = block_of(jnp.zeros((4, 128, 128, 3), jnp.uint8), jnp.zeros((4, 3)))
    rows, sizes, losses = np.zeros((3, 2), np.int32), [], []
    for rate, seed, steps in ((0.1, 0, 2), (0.01, 1, 3)):
        recipe = make_recipe(model="A_tiny", learning_rate=rate, seed=seed, steps=steps)
        task = make_task(recipe, "yxz", ("yaw",), "cpu")
        plan = Plan(rate, seed, steps)
        start = [state_of(task, initial_params(task, seed))]
        (state,), (loss,) = train_steps(task, [plan], start, block, rows[None], steps)
        assert state.step == np.count_nonzero(loss) == steps
        sizes.append((train_steps._cache_size(), state_of._cache_size()))
        losses.append(loss[0])
    assert sizes[0] == sizes[1]
    assert losses[0] != losses[1]


@pytest.mark.parametrize(
    ("model", "precision", "runs"),
    [("A", "float32", 1), ("B", "bfloat16", 15), ("compact", "bfloat16", 15)],
)
def test_the_step_lowers_for_cuda_with_native_convolutions(model, precision, runs):
    recipe = make_recipe(model=model, angles=("yaw",), precision=precision)
    task = make_task(recipe, "yxz", ("yaw",), "gpu")
    block = block_of(np.zeros((4, 128, 128, task.spec.crop.channels), np.uint8), jnp.zeros((4, 3)))
    state = jax.eval_shape(lambda: state_of(task, initial_params(task, 0)))
    rows = np.zeros((runs, 3, 4), np.int32)
    traced = train_steps.trace(task, [Plan(0.1, 0, 3)] * runs, [state] * runs, block, rows, 3)
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert "stablehlo.convolution" in text
    assert "callback" not in text  # nothing in the loop visits the host
    assert ("bf16" in text) == (precision == "bfloat16")
