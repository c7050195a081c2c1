"""One progress bar over all the networks of a run or a sweep, and what a run will cost."""

import logging
import sys
import threading
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait

from tqdm import tqdm

from hpe_jax.training.loop import CHECKPOINT_SECONDS, Job, Report

_BAR = "{percentage:3.0f}%|{bar}| {n}/{total} steps{postfix}"
_LONG_SECONDS = 600
_log = logging.getLogger(__name__)


def duration(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 60:.0f} min" if seconds >= 90 else f"{seconds:.0f} s"


def _bar(total: int, done: int = 0, status: str | None = None) -> tqdm:
    return tqdm(
        total=total,
        initial=done,
        postfix=status,
        bar_format=_BAR,
        miniters=1,
        mininterval=0.2 if sys.stderr.isatty() else 30,  # spare a log file
        maxinterval=60,
        disable=not total,
    )


class Progress:
    """Of networks that train in this process, and report each dispatch."""

    def __init__(self, jobs: list[Job], workers: int) -> None:
        self._left = {job.name: job.plan.steps for job in jobs}
        self._total = sum(self._left.values())
        self._workers = workers
        self._step_seconds: float | None = None
        self._lock = threading.Lock()
        self._bar: tqdm | None = None

    def update(self, job: Job, report: Report) -> None:
        with self._lock:
            self._left[job.name] = job.plan.steps - report.step
            if report.loss is None and report.step:
                self._say(f"Resuming {job.name} from step {report.step}.")
            if report.step_seconds is None:
                return
            smooth = 0.8 * (self._step_seconds or report.step_seconds) + 0.2 * report.step_seconds
            self._step_seconds = smooth
            left = sum(self._left.values())
            seconds = smooth * max(left / self._workers, *self._left.values())
            busy = max(min(self._workers, sum(map(bool, self._left.values()))), 1)
            status = (
                f"loss {report.loss:.4g}, {busy / smooth:.1f} steps/s, {duration(seconds)} left"
            )
            done = self._total - left
            if self._bar is None:
                advice = " Ctrl-C stops it and the same command resumes. --steps shortens it."
                self._say(
                    f"This will take about {duration(seconds)}."
                    + advice * (seconds > _LONG_SECONDS)
                )
                self._bar = _bar(self._total, done, status)
            self._bar.set_postfix_str(status, refresh=False)
            self._bar.update(done - self._bar.n)

    def _say(self, message: str) -> None:
        with tqdm.external_write_mode(sys.stderr):
            _log.info(message)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


class WorkersProgress:
    """Of folds whose workers may be anywhere, so that only their checkpoints tell of them."""

    def __init__(self, steps_left: Mapping[Future[None], Callable[[], int]]) -> None:
        self._ask, self._left = steps_left, {fold: ask() for fold, ask in steps_left.items()}
        self._bar = _bar(sum(self._left.values()))

    def wait(self, tasks: Collection[Future[None]]) -> set[Future[None]]:
        """Gives the first of the tasks to end. They need not all be folds."""
        while not (done := wait(tasks, CHECKPOINT_SECONDS, FIRST_COMPLETED).done):
            for fold, before in self._left.items():
                # A fold that is just ending has dropped its checkpoints.
                self._left[fold] = min(before, self._ask[fold]())
                self._bar.update(before - self._left[fold])
        self._bar.update(sum(self._left.pop(task, 0) for task in done))
        return done

    def close(self) -> None:
        self._bar.close()
