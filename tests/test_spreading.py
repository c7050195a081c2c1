"""Lanes and teams change where the work is done, and no more than the rounding of its result."""

import threading
from functools import partial
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from hpe_jax.experiments.executor import make_teams, run_jobs
from hpe_jax.models.backend import find_device
from hpe_jax.models.lanes import share
from hpe_jax.training.augment import Block
from hpe_jax.training.blocks import Stream
from hpe_jax.training.loop import Job, StoppedError, fit
from hpe_jax.training.recipes import make_recipe
from hpe_jax.training.spreading import Spread, spread
from hpe_jax.training.step import Plan, initial_params, make_task, train_steps


def job(folder, model, platform="cpu", lanes=1, seed=0, steps=3, angle="yaw"):
    settings = {"angles": (angle,), "batch_size": 8, "optimizer": "momentum"}
    task = make_task(make_recipe(model=model, **settings), "yxz", (angle,), platform, lanes)
    plan = Plan(1e-3 * (1 + seed), seed, steps)
    return Job(f"seed {seed}", task, plan, np.arange(12), folder / f"{seed}", lambda _: {})


def train(team, stop_at_once=False, streamed=0):
    task, cpu, random = team[0].task, find_device("cpu"), np.random.default_rng(0)
    patches = random.integers(112, 144, (12, 128, 128, task.spec.crop.channels), np.uint8)
    angles = random.uniform(-60, 60, (12, 3)).astype(np.float32)
    block = Block(patches, angles, np.zeros((12, 2, 2), "f"), np.zeros((12, 21, 2), "f"))
    place = partial(share, device=cpu, lanes=task.backend.lanes)
    stream = Stream(lambda rows: Block(*(column[rows] for column in block)), place, streamed)
    return fit(
        team, stream if streamed else place(block), cpu, lambda *_: None, lambda: stop_at_once
    )


def assert_same_learning(of, one, other):
    start = initial_params(of.task, of.plan.seed)
    for before, a, b in zip(*map(jax.tree.leaves, (start, one[0], other[0])), strict=True):
        assert np.linalg.norm(a - b) < 0.02 * np.linalg.norm(a - before)
    np.testing.assert_allclose(one[1]["loss"], other[1]["loss"], rtol=1e-3)


@pytest.mark.parametrize("model", [pytest.param("A_tiny", marks=pytest.mark.thorough), "compact"])
def test_two_lanes_learn_what_one_does_and_compile_once(tmp_path, model):
    alone, shared = job(tmp_path / "a", model), job(tmp_path / "b", model, lanes=2)
    (expected,), compilations = train([alone]), train_steps._cache_size()
    assert_same_learning(alone, expected, train([shared])[0])
    assert train_steps._cache_size() == compilations + 1


def test_a_team_on_the_gpus_layers_learns_what_its_members_do_alone(tmp_path):
    def jobs(name):
        return [job(tmp_path / name, "A_tiny", "gpu", seed=seed) for seed in (0, 1)]

    team = jobs("team")
    with pytest.raises(StoppedError):  # one member is a step ahead, as after a kill
        train(team[:1], stop_at_once=True)
    for member, together in zip(jobs("alone"), train(team, streamed=32), strict=True):
        assert_same_learning(member, train([member])[0], together)


def test_teams_are_of_one_task_and_length(tmp_path):
    kinds = [("yaw", 3), ("pitch", 3), ("yaw", 3), ("yaw", 4), ("yaw", 3)]
    jobs = [job(tmp_path, "A", seed=n, angle=a, steps=steps) for n, (a, steps) in enumerate(kinds)]
    seeds = [[member.plan.seed for member in team] for team in make_teams(jobs, 2)]
    assert seeds == [[0, 2], [1], [3], [4]]


def test_a_stopped_sweep_starts_no_further_network(tmp_path, monkeypatch):
    stop, started = threading.Event(), []

    def stopped_fit(team, *_):
        started.append(team[0].name)
        stop.set()
        return [None]

    monkeypatch.setattr("hpe_jax.experiments.executor.fit", stopped_fit)
    jobs = [job(tmp_path, "A", seed=seed) for seed in (0, 1)]
    with pytest.raises(StoppedError):
        run_jobs(jobs, None, None, Spread(1, 1, 1), lambda *_: None, stop)
    assert started == ["seed 0"]


def test_how_networks_share_a_device():
    cpu, gpu = find_device("cpu"), SimpleNamespace(platform="gpu")
    assert spread(cpu, "A", 1, 64, None) == spread(cpu, "A", 1, 64, 4) == Spread(2, 1, 1)
    assert spread(cpu, "A", 1, 63, None) == spread(cpu, "A", 15, 64, 1) == Spread(1, 1, 1)
    assert spread(cpu, "A", 15, 64, None) == Spread(1, 2, 1)
    assert spread(gpu, "compact", 15, 64, None) == spread(gpu, "A", 15, 64, 16) == Spread(1, 1, 16)
    assert spread(gpu, "A", 15, 64, None) == Spread(1, 1, 1)


def test_lanes_read_one_copy_of_the_data():
    shared = share(np.ones(10**6 + 1, np.uint8)[1:], find_device("cpu"), 2)
    places = [shard.data.unsafe_buffer_pointer() for shard in shared.addressable_shards]
    assert len(places) == 2 and places[0] == places[1]
