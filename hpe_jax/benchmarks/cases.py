"""One thing to time: the product's own jitted step, compiled for one setting, on random faces."""

import dataclasses
import functools
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from hpe_jax.benchmarks.machine import free_bytes
from hpe_jax.errors import OutOfMemoryError
from hpe_jax.geometry.angles import ANGLES
from hpe_jax.geometry.boxes import PATCH_SIDE
from hpe_jax.geometry.crop import SIDE
from hpe_jax.geometry.landmarks import LANDMARKS
from hpe_jax.models.architectures import ARCHITECTURES, Pooled
from hpe_jax.models.backend import choose_backend, find_device
from hpe_jax.models.lanes import placement, share
from hpe_jax.models.model import compile_network
from hpe_jax.models.spec import Model, Params
from hpe_jax.training.augment import Block
from hpe_jax.training.batching import MOST_STEPS_A_DISPATCH
from hpe_jax.training.recipes import make_recipe
from hpe_jax.training.spreading import Spread, spread
from hpe_jax.training.step import (
    Plan,
    State,
    Task,
    initial_params,
    make_task,
    state_of,
    train_steps,
)


class Case(NamedTuple):
    model: str
    mode: str
    batch_size: int
    precision: str
    device: jax.Device
    networks: int = 1  # trained at once, as the folds of a protocol are

    @property
    def spread(self) -> Spread:
        return spread(self.device, self.model, self.networks, self.batch_size, None)

    @property
    def task(self) -> Task:
        """The model's own recipe; where that has a network an angle, the one for yaw."""
        recipe = make_recipe(model=self.model, precision=self.precision)
        angles = ANGLES[:1] if recipe.per_angle else ANGLES
        recipe = dataclasses.replace(recipe, angles=angles)
        return make_task(recipe, "yxz", angles, self.device.platform, self.spread.lanes)


class Program(NamedTuple):
    """Both ways of running return only once the device has finished."""

    on_device: Callable[[int], Any]  # so many steps of every network, or one prediction
    from_host: Callable[[], Any]  # one step, with faces sent from the host and results fetched
    compiled: jax.stages.Compiled
    compile_seconds: float
    peak_bytes: int


@functools.lru_cache(maxsize=1)
def random_params(model: str) -> Params:
    """Weights of the usual size. Drawing them in NumPy saves a compilation."""
    random = np.random.default_rng(0)
    task = Case(model, "train", 1, "float32", find_device("cpu")).task
    shapes = jax.eval_shape(partial(initial_params, task), 0)
    return jax.tree.map(lambda leaf: 0.05 * random.standard_normal(leaf.shape, np.float32), shapes)


def build_program(case: Case) -> Program:
    return (_training if case.mode == "train" else _inference)(case)


def _patch_shape(case: Case) -> tuple[int, ...]:
    return case.batch_size, PATCH_SIDE, PATCH_SIDE, case.task.spec.crop.channels


def _random_patches(case: Case) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, _patch_shape(case), np.uint8)


def _peak_bytes(compiled: jax.stages.Compiled, copies: int, device: jax.Device) -> int:
    memory: Any = compiled.memory_analysis()
    peak = memory.argument_size_in_bytes + memory.temp_size_in_bytes
    peak = copies * (peak + memory.output_size_in_bytes - memory.alias_size_in_bytes)
    if peak > free_bytes(device):  # on a CPU, trying would have the process killed
        raise OutOfMemoryError(f"It needs {peak / 2**30:.1f} GiB.")
    return peak


def _inference(case: Case) -> Program:
    spec = case.task.spec
    (name,) = spec.networks
    model, started = Model(spec, {name: random_params(case.model)}), time.perf_counter()
    compiled, weights = compile_network(model, name, case.device, case.batch_size, case.precision)
    seconds, sharding = time.perf_counter() - started, compiled.input_shardings[0][-1]
    peak = _peak_bytes(compiled, sharding.num_devices, case.device)
    if not weights:  # they are constants, which XLA's figures leave out
        peak += sum(leaf.nbytes for leaf in jax.tree.leaves(model.params))
    patches = _random_patches(case)
    resident = jax.device_put(patches, sharding)
    return Program(
        lambda _: jax.block_until_ready(compiled(*weights, resident)),
        lambda: jax.device_get(compiled(*weights, patches)),
        compiled,
        seconds,
        peak,
    )


def _training(case: Case) -> Program:
    task, params, (lanes, threads, size) = case.task, random_params(case.model), case.spread
    size = max(n for n in range(1, size + 1) if case.networks % n == 0)
    start = jax.device_get(state_of(task, params))
    where = placement(start, case.device, lanes)
    teams = [
        [jax.device_put(jax.tree.map(np.copy, start), where) for _ in range(size)]
        for _ in range(case.networks // size)
    ]
    plans = [Plan(1e-4, seed, 10**6) for seed in range(size)]
    rows = np.tile(np.arange(case.batch_size, dtype=np.int32), (size, MOST_STEPS_A_DISPATCH, 1))
    random, shapes = np.random.default_rng(0), [(3,), (2, 2), (LANDMARKS, 2)]
    labels = [random.standard_normal((case.batch_size, *shape), np.float32) for shape in shapes]

    like, started = jax.ShapeDtypeStruct(_patch_shape(case), np.uint8), time.perf_counter()
    like = like.update(sharding=where.step)
    compiled = train_steps.lower(task, plans, teams[0], Block(like, *labels), rows, 1).compile()
    seconds = time.perf_counter() - started
    peak = _peak_bytes(compiled, lanes * min(threads, len(teams)), case.device)
    on_host = Block(_random_patches(case), *labels)
    resident, pool = share(on_host, case.device, lanes), ThreadPoolExecutor(threads)

    def dispatch(block: Block, steps: int) -> list[np.ndarray]:
        def train(team: list[State]) -> np.ndarray:
            team[:], losses = compiled(plans, team, block, rows, steps)
            return np.asarray(jax.block_until_ready((team, losses))[1])

        return list(pool.map(train, teams))

    return Program(
        partial(dispatch, resident), partial(dispatch, on_host, 1), compiled, seconds, peak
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
    params = random_params(case.model)
    with jax.default_device(jax.local_devices(backend="cpu")[0]):
        costs: Any = jax.jit(function).lower(params, images).cost_analysis()
    return costs["flops"]
