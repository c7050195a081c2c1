"""Trains a list of networks, several at once where that is faster."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any, NamedTuple

import jax

from hpe_jax.errors import HpeError
from hpe_jax.experiments.progress import Progress
from hpe_jax.models.lanes import lanes_for
from hpe_jax.training.augment import Block
from hpe_jax.training.loop import Fitted, Job, fit

_GPU_TEAM = 16  # enough for Prima's 15 folds


class Spread(NamedTuple):
    """How a run's networks share a device."""

    lanes: int  # that one network's batch is split among
    threads: int  # teams that train side by side
    team_size: int  # networks that train as one computation


def spread(
    device: jax.Device, model: str, networks: int, batch_size: int, workers: int | None
) -> Spread:
    """The lanes decide how sums are rounded, so they never depend on `workers`."""
    if device.platform != "cpu":  # a GPU runs one program at a time, so small networks team up
        # A team's convolutions are grouped ones, which made the papers' wide networks far slower.
        return Spread(1, 1, workers or (_GPU_TEAM if model == "compact" else 1))
    cores = len(jax.local_devices(backend="cpu"))
    if networks < cores:
        return Spread(lanes_for(device, batch_size), 1, 1)
    return Spread(1, workers or max(cores, 2), 1)


def spread_over_all(device: jax.Device, batch_size: int) -> Spread:
    """Data parallelism: every device of every process takes a share of each batch."""
    if batch_size % (count := len(jax.devices(device.platform))):
        raise HpeError(
            f"{count} devices share each batch. Make --batch_size a multiple of {count}."
        )
    return Spread(count, 1, 1)


def make_teams(jobs: list[Job], size: int) -> list[list[Job]]:
    teams: list[list[Job]] = []
    filling: dict[Any, list[Job]] = {}
    for job in jobs:
        kind = job.task, job.plan.steps
        if kind not in filling or len(filling[kind]) == size:
            filling[kind] = []
            teams.append(filling[kind])
        filling[kind].append(job)
    return teams


def run_jobs(
    jobs: list[Job],
    block: Block,
    device: jax.Device,
    how: Spread,
    finished: Callable[[Job, Fitted], None],
    stop: threading.Event | None = None,
) -> None:
    """Calls `finished` as each job ends. A failure or Ctrl-C makes the others save and stop.

    A caller that gives its own `stop` also shows its own progress.
    """
    if stop is not None:
        for team in make_teams(jobs, how.team_size):
            for pair in zip(team, fit(team, block, device, lambda *_: None, stop), strict=True):
                finished(*pair)
        return
    stop, progress = threading.Event(), Progress(jobs, min(how.threads * how.team_size, len(jobs)))
    pool = ThreadPoolExecutor(how.threads)
    try:
        running = {
            pool.submit(fit, team, block, device, progress.update, stop): team
            for team in make_teams(jobs, how.team_size)
        }
        for future in as_completed(running):
            for job, outcome in zip(running.pop(future), future.result(), strict=True):
                finished(job, outcome)
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
        progress.close()
