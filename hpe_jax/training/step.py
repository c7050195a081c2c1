"""The jitted training steps: pure functions of a static Task, a state and arrays."""

import dataclasses
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from hpe_jax.compiling import OPTIONS
from hpe_jax.geometry.crop import SIDE, Crop
from hpe_jax.models.backend import Backend, choose_backend
from hpe_jax.models.lanes import in_lanes, keep_placement
from hpe_jax.models.layers import Init, layer_scope
from hpe_jax.models.networks import Network, build_network
from hpe_jax.models.outputs import decode
from hpe_jax.models.spec import ModelSpec, Params
from hpe_jax.training.augment import Block, Targets, augment, draw
from hpe_jax.training.losses import total_loss
from hpe_jax.training.optimizers import OPTIMIZERS
from hpe_jax.training.recipe import Recipe

_INIT, _AUGMENT, _DROPOUT, _GRAIN = range(4)  # streams of randomness


@dataclass(frozen=True)
class Task:
    """What a compilation depends on. The rate, seed and step count are in Plan instead."""

    recipe: Recipe
    spec: ModelSpec
    angles: tuple[str, ...]  # of the one network that is trained
    backend: Backend

    @property
    def network(self) -> Network:
        start = Init(self.recipe.init, self.recipe.init_scale)
        outputs = self.spec.output_count(self.angles)
        return build_network(self.spec.network, outputs, self.backend, start, self.recipe.dropout)

    def optimizer(self, rate: Any) -> optax.GradientTransformation:
        return OPTIMIZERS[self.recipe.optimizer].build(rate, self.recipe.weight_decay)


class Plan(NamedTuple):
    rate: float
    seed: int
    steps: int


class State(NamedTuple):
    params: Params
    optimizer: optax.OptState
    step: jax.Array


def model_spec(recipe: Recipe, euler_order: str) -> ModelSpec:
    def pick(kind: type) -> dict[str, Any]:
        names = [field.name for field in dataclasses.fields(kind)]
        return {name: getattr(recipe, name) for name in names if hasattr(recipe, name)}

    crop = Crop(**pick(Crop))
    return ModelSpec(network=recipe.model, crop=crop, euler_order=euler_order, **pick(ModelSpec))


def make_task(
    recipe: Recipe, euler_order: str, angles: tuple[str, ...], platform: str, lanes: int = 1
) -> Task:
    static = dataclasses.replace(recipe, learning_rate=None, seed=0, steps=1, passes=None)
    backend = choose_backend(platform, recipe.precision, lanes)
    return Task(static, model_spec(recipe, euler_order), angles, backend)


def _key(seed: Any, stream: int) -> jax.Array:
    return jax.random.fold_in(jax.random.key(seed), stream)


@partial(jax.jit, static_argnums=(0, 1))
def _initial_params(network: Network, channels: int, seed: int) -> Params:
    return network.init(_key(seed, _INIT), jnp.zeros((1, SIDE, SIDE, channels)))["params"]


@partial(jax.jit, static_argnames="task")
def state_of(task: Task, params: Params) -> State:
    return State(params, task.optimizer(0.0).init(params), jnp.zeros((), jnp.int32))


def initial_params(task: Task, seed: int) -> Params:
    """Compiled once for a network, whatever its optimiser and its data."""
    plain = task.network.clone(backend=choose_backend("gpu"), dropout=0.0)  # the quickest to trace
    return _initial_params(plain, task.spec.crop.channels, seed)


def rate_at(schedule: str, plan: Plan, step: jax.Array) -> jax.Array:
    if schedule == "constant":
        return jnp.asarray(plan.rate)
    rising, falling = (step + 1) / (0.05 * plan.steps), (1 - step / plan.steps) / 0.95
    return plan.rate * jnp.minimum(jnp.minimum(rising, falling), 1)


def train_step(
    task: Task, plan: Plan, state: State, block: Block, rows: jax.Array
) -> tuple[State, jax.Array]:
    """Randomness comes from the seed and the step number alone, so resuming changes nothing."""
    augment_key, dropout_key, grain_key = (
        jax.random.fold_in(_key(plan.seed, stream), state.step)
        for stream in (_AUGMENT, _DROPOUT, _GRAIN)
    )

    def batch(common: Any, rows: jax.Array, draws: jax.Array) -> tuple[jax.Array, Targets]:
        block, grain_key = common
        faces = (task.backend.settle(a.at[rows].get(mode="promise_in_bounds")) for a in block)
        return augment(task.recipe, task.spec, grain_key, draws, Block(*faces))

    if task.recipe.consistency:  # two views of each face, side by side
        rows = jnp.repeat(rows[: len(rows) // 2], 2)
    draws = draw(augment_key, len(rows))
    images, targets = in_lanes(batch, task.backend.lanes, (block, grain_key), rows, draws)

    def loss_of(params: Params) -> jax.Array:
        raw = jnp.asarray(task.network.apply({"params": params}, images, dropout_key))
        outputs = decode(task.spec, task.angles, raw)
        return total_loss(task.recipe, task.spec, task.angles, params, outputs, targets)

    loss, gradients = jax.value_and_grad(loss_of)(state.params)
    optimizer = task.optimizer(rate_at(task.recipe.schedule, plan, state.step))
    with layer_scope("optimiser"):
        updates, moments = optimizer.update(gradients, state.optimizer, state.params)
        return State(optax.apply_updates(state.params, updates), moments, state.step + 1), loss


@partial(jax.jit, static_argnames="task", donate_argnames="states", compiler_options=OPTIONS)
def train_steps(
    task: Task, plans: list[Plan], states: list[State], block: Block, rows: jax.Array, count: int
) -> tuple[list[State], jax.Array]:
    """`count` steps of a team of runs, in one dispatch and as one wider computation.

    They train on the first batches of `rows` [runs, most steps, batch size]. The losses are
    [runs, most steps].
    """

    def run(plan: Plan, state: State, rows: jax.Array) -> tuple[State, jax.Array]:
        def advance(number: jax.Array, carry: tuple[State, jax.Array]) -> tuple[State, jax.Array]:
            state, loss = train_step(task, plan, carry[0], block, rows[number])
            return state, carry[1].at[number].set(loss)

        state, losses = jax.lax.fori_loop(0, count, advance, (state, jnp.zeros(len(rows))))
        return keep_placement(state, task.backend.lanes), losses

    if len(states) == 1:
        state, losses = run(plans[0], states[0], rows[0])
        return [state], losses[None]
    plan, state = jax.tree.map(lambda *leaves: jnp.stack(leaves), *zip(plans, states, strict=True))
    team, losses = jax.vmap(run)(plan, state, rows)
    return [jax.tree.map(itemgetter(number), team) for number in range(len(states))], losses
