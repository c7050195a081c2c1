"""Trains a list of networks, several at once where that is faster."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from typing import Any

import jax

from hpe_jax.experiments.progress import Progress
from hpe_jax.models.model import Params
from hpe_jax.training.loop import Job, fit
from hpe_jax.training.step import Block


def default_workers(device: jax.Device) -> int:
    """On a CPU a second network fills the gaps between the first one's small operations."""
    return 2 if device.platform == "cpu" else 1


def run_jobs(
    jobs: list[Job],
    block: Block,
    workers: int,
    finished: Callable[[Job, Params, dict[str, Any]], None],
) -> None:
    """Calls `finished` as each job ends. A failure or Ctrl-C makes the others save and stop."""
    stop, progress = threading.Event(), Progress(jobs, min(workers, len(jobs)))
    pool = ThreadPoolExecutor(workers)
    try:
        running = {
            pool.submit(fit, job, block, partial(progress.update, job), stop): job for job in jobs
        }
        for future in as_completed(running):
            finished(running.pop(future), *future.result())
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
        progress.close()
