"""One thing to time: the product's own jitted step, compiled for one setting, on random faces."""

import dataclasses
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from hpe_jax.benchmarks.machine import free_bytes
from hpe_jax.errors import OutOfMemoryError
from hpe_jax.geometry.angles import ANGLES
from hpe_jax.geometry.boxes import PATCH_SIDE
from hpe_jax.geometry.crop import SIDE
from hpe_jax.models.architectures import ARCHITECTURES, Pooled
from hpe_jax.models.backend import choose_backend
from hpe_jax.models.model import eval_step
from hpe_jax.training.loop import MOST_STEPS_A_DISPATCH
from hpe_jax.training.recipes import make_recipe
from hpe_jax.training.step import Block, Plan, State, Task, initial_state, make_task, train_steps


class Case(NamedTuple):
    model: str
    mode: str
    batch_size: int
    precision: str
    device: jax.Device

    @property
    def task(self) -> Task:
        """The model's own recipe; where that has a network an angle, the one for yaw."""
        recipe = make_recipe(model=self.model, precision=self.precision)
        angles = ANGLES[:1] if recipe.per_angle else ANGLES
        return make_task(recipe, "yxz", angles, self.device.platform)


class Program(NamedTuple):
    """Both ways of running return only once the device has finished."""

    on_device: Callable[[int], Any]  # so many training steps in a dispatch, or one prediction
    from_host: Callable[[], Any]  # one step, with faces sent from the host and results fetched
    compiled: jax.stages.Compiled
    compile_seconds: float
    peak_bytes: int


def random_state(case: Case) -> State:
    """Weights of the usual size. Drawing them in NumPy saves a compilation."""
    random = np.random.default_rng(0)
    shapes = initial_state.eval_shape(case.task, 0)
    params = jax.tree.map(
        lambda leaf: 0.05 * random.standard_normal(leaf.shape, np.float32), shapes.params
    )
    moments = jax.jit(case.task.optimizer(0.0).init)(params) if case.mode == "train" else ()
    return jax.device_put(State(params, moments, jax.numpy.int32(0)), case.device)


def build_program(case: Case) -> Program:
    task, count, state = case.task, case.batch_size, random_state(case)
    shape = (count, PATCH_SIDE, PATCH_SIDE, task.spec.crop.channels)
    like = jax.ShapeDtypeStruct(shape, np.uint8)
    plan = Plan(1e-4, 0, 10**6)
    rows = np.broadcast_to(np.arange(count, dtype=np.int32), (MOST_STEPS_A_DISPATCH, count)).copy()
    random = np.random.default_rng(0)
    labels = random.uniform(-45, 45, (count, 3)).astype(np.float32)

    started = time.perf_counter()
    if case.mode == "train":
        block = Block(like, labels)  # type: ignore[arg-type]
        compiled = train_steps.lower(task, plan, state, block, rows, 1).compile()
    else:
        compiled = eval_step.lower(
            task.spec, task.angles, task.backend, state.params, like
        ).compile()
    compile_seconds = time.perf_counter() - started

    memory: Any = compiled.memory_analysis()
    peak = memory.argument_size_in_bytes + memory.temp_size_in_bytes
    peak += memory.output_size_in_bytes - memory.alias_size_in_bytes
    if peak > free_bytes(case.device):  # on a CPU, trying would have the process killed
        raise OutOfMemoryError(f"It needs {peak / 2**30:.1f} GiB.")
    patches = random.integers(0, 256, shape, np.uint8)
    resident = jax.device_put((patches, labels), case.device)

    def dispatch(faces: tuple[Any, Any], steps: int) -> Any:
        nonlocal state
        if case.mode == "inference":
            return compiled(state.params, faces[0])
        state, losses = compiled(plan, state, Block(*faces), rows, steps)
        return losses

    return Program(
        lambda steps: jax.block_until_ready(dispatch(resident, steps)),
        lambda: jax.device_get(dispatch((patches, labels), 1)),
        compiled,
        compile_seconds,
        peak,
    )


def nominal_operations(case: Case) -> float:
    """XLA's count for the network with plain convolutions, whichever layers are really run."""
    layout = ARCHITECTURES[case.model]
    if isinstance(layout, Pooled):  # its banded product is mostly zeros, and would flatter us
        layout = dataclasses.replace(layout, response_norm=False)
    network = case.task.network.clone(backend=choose_backend("gpu"), layout=layout)
    mirrored = case.mode == "inference" and case.task.spec.mirror_average
    shape = (case.batch_size * (1 + mirrored), SIDE, SIDE, case.task.spec.crop.channels)
    images = jax.ShapeDtypeStruct(shape, np.float32)

    def total(params: Any, images: jax.Array) -> jax.Array:
        return jax.numpy.asarray(network.apply({"params": params}, images)).sum()

    function = jax.grad(total) if case.mode == "train" else total
    params = initial_state.eval_shape(case.task, 0).params
    with jax.default_device(jax.local_devices(backend="cpu")[0]):
        costs: Any = jax.jit(function).lower(params, images).cost_analysis()
    return costs["flops"]
