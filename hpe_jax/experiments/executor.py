"""Trains a list of networks, several at once where that is faster."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

import jax

from hpe_jax.experiments.progress import Progress
from hpe_jax.training.augment import Block
from hpe_jax.training.blocks import Stream
from hpe_jax.training.loop import Fitted, Job, StoppedError, fit
from hpe_jax.training.spreading import Spread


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
    data: Block | Stream,
    device: jax.Device,
    how: Spread,
    finished: Callable[[Job, Fitted], None],
    stop: threading.Event | None = None,
) -> None:
    """Calls `finished` as each job ends. A failure or Ctrl-C makes the others save and stop.

    A caller that gives its own `stop` also shows its own progress.
    """
    own, pool = threading.Event(), ThreadPoolExecutor(how.threads)
    progress = Progress(jobs, min(how.threads * how.team_size, len(jobs)))
    watch = (lambda *_: None) if stop else progress.update

    def stopping() -> bool:
        return own.is_set() or bool(stop and stop.is_set())

    def train(team: list[Job]) -> list[Fitted]:
        if stop and stop.is_set():  # or the next network would compile before it noticed
            raise StoppedError
        return fit(team, data, device, watch, stopping)

    try:
        running = {pool.submit(train, team): team for team in make_teams(jobs, how.team_size)}
        for future in as_completed(running):
            for job, outcome in zip(running.pop(future), future.result(), strict=True):
                finished(job, outcome)
    finally:
        own.set()
        pool.shutdown(cancel_futures=True)
        progress.close()
