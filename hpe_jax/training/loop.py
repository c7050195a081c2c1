"""The loop that trains one network: dispatches, curves, checkpoints and stopping."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from hpe_jax.errors import DivergedError
from hpe_jax.models.model import Params
from hpe_jax.training.checkpoints import restore_checkpoint, save_checkpoint
from hpe_jax.training.step import Block, Plan, Task, initial_state, train_steps

MOST_STEPS_A_DISPATCH = 256
_DISPATCH_SECONDS = 1.0  # long enough to hide the host's work, short enough to answer Ctrl-C
_CHECKPOINT_SECONDS = 30.0
_LOSS_POINTS, _SCORE_POINTS = 100, 10


class StoppedError(Exception):
    """Training was told to stop, and has saved a checkpoint."""


@dataclass(frozen=True)
class Job:
    """One network to train."""

    name: str
    task: Task
    plan: Plan
    rows: np.ndarray  # the training faces' rows in the block
    checkpoints: Path
    score: Callable[[Params], dict[str, Any]]  # for the curves alone; it decides nothing


class Report(NamedTuple):
    """What the loop tells its watcher."""

    step: int
    loss: float | None
    step_seconds: float | None  # None where the time includes compiling


def batch_rows(rows: np.ndarray, seed: int, batch_size: int, step: int, count: int) -> np.ndarray:
    """`count` batches from `step` on, out of an endless series of shuffled passes over `rows`."""
    start, length = step * batch_size, count * batch_size
    passes = range(start // len(rows), (start + length - 1) // len(rows) + 1)
    stream = np.concatenate([np.random.default_rng([seed, n]).permutation(rows) for n in passes])
    return stream[start % len(rows) :][:length].reshape(count, batch_size)


def steps_a_dispatch(step_seconds: float, dispatch_seconds: float) -> int:
    return int(np.clip(dispatch_seconds / step_seconds, 2, MOST_STEPS_A_DISPATCH))


def _marks(steps: int, points: int) -> np.ndarray:
    """Evenly spread step numbers that end with the last."""
    return np.unique(-(-steps * np.arange(1, points + 1) // points))


def fit(
    job: Job, block: Block, watch: Callable[[Report], None], stop: threading.Event
) -> tuple[Params, dict[str, Any]]:
    """Trains from the newest checkpoint to the last step. Returns the weights and the curves."""
    task, plan, batch_size = job.task, job.plan, job.task.recipe.batch_size
    state = initial_state(task, jax.device_put(plan.seed, block.angles.sharding))
    curves: dict[str, Any] = {"loss": [], "scores": [], "recent_losses": []}
    state, curves = restore_checkpoint(job.checkpoints, state) or (state, curves)
    loss_marks, score_marks = (
        set(_marks(plan.steps, _LOSS_POINTS)),
        _marks(plan.steps, _SCORE_POINTS),
    )
    step, stride, compiled, saved_at = int(state.step), 1, False, time.monotonic()
    watch(Report(step, None, None))

    while step < plan.steps:
        if stop.is_set():
            save_checkpoint(job.checkpoints, state, curves)
            raise StoppedError
        count = min(stride, int(score_marks[score_marks > step][0]) - step)
        rows = np.zeros((MOST_STEPS_A_DISPATCH, batch_size), np.int32)
        rows[:count] = batch_rows(job.rows, plan.seed, batch_size, step, count)
        started = time.monotonic()
        state, all_losses = train_steps(task, plan, state, block, rows, count)
        losses = np.asarray(all_losses)[:count]
        step_seconds = (time.monotonic() - started) / count
        stride = steps_a_dispatch(step_seconds, _DISPATCH_SECONDS)

        for loss in losses.tolist():
            step += 1
            if not np.isfinite(loss):
                raise _diverged(job, f"the loss became {loss} at step {step}")
            curves["recent_losses"].append(loss)
            if step in loss_marks:
                curves["loss"].append([step, float(np.mean(curves["recent_losses"]))])
                curves["recent_losses"] = []
        if step in score_marks:
            if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state.params)):
                raise _diverged(job, f"the weights were not finite after step {step}")
            curves["scores"].append({"step": step, **job.score(state.params)})
        if step == plan.steps or time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
            save_checkpoint(job.checkpoints, state, curves)
            saved_at = time.monotonic()
        watch(Report(step, float(losses.mean()), step_seconds if compiled else None))
        compiled = True
    return jax.device_get(state.params), {"loss": curves["loss"], "scores": curves["scores"]}


def _diverged(job: Job, what: str) -> DivergedError:
    return DivergedError(
        f"Training diverged in {job.name}: {what}. The rate of {job.plan.rate:g} is probably too "
        f"high for {job.task.recipe.optimizer}; try a lower --learning_rate."
    )
