"""The loop that trains networks: dispatches, curves, checkpoints and stopping."""

import dataclasses
import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from hpe_jax.errors import DivergedError
from hpe_jax.models import hosts
from hpe_jax.models.lanes import put
from hpe_jax.models.spec import Params
from hpe_jax.training.augment import Block
from hpe_jax.training.batching import MOST_STEPS_A_DISPATCH, RowsOf, batch_rows, padded, stretches
from hpe_jax.training.blocks import Stream
from hpe_jax.training.board import Board
from hpe_jax.training.checkpoints import restore_checkpoint, save_checkpoint
from hpe_jax.training.step import Plan, State, Task, initial_params, state_of, train_steps

_DISPATCH_SECONDS = 1.0  # long enough to hide the host's work, short enough to answer Ctrl-C
CHECKPOINT_SECONDS = 30.0
_LOSS_POINTS, _SCORE_POINTS = 100, 10


class StoppedError(Exception):
    """Training was told to stop, and has saved a checkpoint."""


@dataclass(frozen=True)
class Job:
    """One network to train."""

    name: str
    task: Task
    plan: Plan
    rows: np.ndarray  # the training faces' rows in the data
    checkpoints: Path
    score: Callable[[Params], dict[str, Any]]  # for the curves alone; it decides nothing
    start: Params = None  # weights to fine-tune
    board: Path | None = None  # a folder for TensorBoard


class Fitted(NamedTuple):
    params: Params
    curves: dict[str, Any]
    step_seconds: float | None  # the median, without compiling or scoring, and shared by its team


class Report(NamedTuple):
    """What the loop tells its watcher."""

    step: int
    loss: float | None
    step_seconds: float | None  # None where the time includes compiling


def steps_a_dispatch(step_seconds: float, dispatch_seconds: float) -> int:
    return int(np.clip(dispatch_seconds / step_seconds, 2, MOST_STEPS_A_DISPATCH))


def _marks(steps: int, points: int) -> np.ndarray:
    """Evenly spread step numbers that end with the last."""
    return np.unique(-(-steps * np.arange(1, points + 1) // points))


class _Run:
    """One job's state on the device, and its curves, from the newest checkpoint on."""

    def __init__(self, job: Job, device: jax.Device) -> None:
        with jax.default_device(device):
            state = state_of(job.task, job.start or initial_params(job.task, job.plan.seed))
        curves: dict[str, Any] = {"loss": [], "scores": [], "recent_losses": []}
        restored = restore_checkpoint(job.checkpoints, state) if hosts.leads() else None
        state, self.curves = restored or (state, curves)
        state = hosts.from_leader(state)
        self.job, self.step = job, int(state.step)
        # A copy, since a step overwrites its state.
        self.state: State = put(jax.tree.map(np.array, state), device, job.task.backend.lanes)
        self.board = Board(job.board, self.curves) if job.board and hosts.leads() else None

    def advance(self, state: State, losses: np.ndarray) -> None:
        self.state, job, curves = state, self.job, self.curves
        loss_marks = _marks(job.plan.steps, _LOSS_POINTS)
        for loss in losses.tolist():
            self.step += 1
            if not np.isfinite(loss):
                raise _diverged(job, f"the loss became {loss} at step {self.step}")
            curves["recent_losses"].append(loss)
            if self.step in loss_marks:
                curves["loss"].append([self.step, float(np.mean(curves["recent_losses"]))])
                curves["recent_losses"] = []
        if self.step in _marks(job.plan.steps, _SCORE_POINTS):
            params = hosts.gather(state.params)
            if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(params)):
                raise _diverged(job, f"the weights were not finite after step {self.step}")
            if hosts.leads():
                curves["scores"].append({"step": self.step, **job.score(params)})
        if self.board:
            self.board.update(curves)

    def save(self) -> None:
        state = hosts.gather(self.state)
        if hosts.leads():
            save_checkpoint(self.job.checkpoints, state, self.curves)


def _rows_of(team: list[Job]) -> RowsOf:
    size = team[0].task.recipe.batch_size
    return lambda *steps: np.stack([batch_rows(j.rows, j.plan.seed, size, *steps) for j in team])


def fit(
    team: list[Job],
    data: Block | Stream,
    device: jax.Device,
    watch: Callable[[Job, Report], None],
    told_to_stop: Callable[[], bool],
) -> list[Fitted]:
    """Trains jobs of one task and length in step."""
    task, steps, runs = team[0].task, team[0].plan.steps, [_Run(job, device) for job in team]
    pauses = np.union1d(_marks(steps, _SCORE_POINTS), [run.step for run in runs])
    stride, saved_at, paces = 1, time.monotonic(), []
    for run in runs:
        watch(run.job, Report(run.step, None, None))
    coming, stretch = stretches(data, _rows_of(team), min(run.step for run in runs), steps), None

    while (step := min(run.step for run in runs)) < steps:
        if stretch is None or step == stretch.end:
            stretch = next(coming)
        due_now = [run.step == step for run in runs]  # all, unless a kill split the team
        behind = list(itertools.compress(runs, due_now))
        count = min(stride, int(pauses[pauses > step][0]) - step, stretch.end - step)
        plans, states = [run.job.plan for run in behind], [run.state for run in behind]
        rows, started = padded(stretch.rows(step, count)[due_now]), time.monotonic()
        states, all_losses = train_steps(task, plans, states, stretch.block, rows, count)
        losses = np.asarray(all_losses)[:, :count]
        step_seconds = (time.monotonic() - started) / count
        paces.append(step_seconds / len(behind))
        for run, state, own in zip(behind, states, losses, strict=True):
            run.advance(state, own)
            watch(run.job, Report(run.step, float(own.mean()), step_seconds if paces[1:] else None))
        due = step + count == steps or time.monotonic() - saved_at > CHECKPOINT_SECONDS
        choices = steps_a_dispatch(step_seconds, _DISPATCH_SECONDS), due, told_to_stop()
        stride, due, stopping = hosts.from_leader(np.array(choices)).tolist()  # clocks differ
        if due or stopping:
            for run in runs:
                run.save()
            saved_at = time.monotonic()
        if stopping:
            raise StoppedError
    pace = float(np.median(paces[1:])) if paces[1:] else None
    curves = ({kind: run.curves[kind] for kind in ("loss", "scores")} for run in runs)
    return [Fitted(hosts.gather(run.state.params), next(curves), pace) for run in runs]


def time_a_step(job: Job, data: Block | Stream, device: jax.Device) -> float:
    """Seconds, once compiled. Nothing is kept."""
    state = _Run(dataclasses.replace(job, board=None), device).state
    block, end, rows_of = next(stretches(data, _rows_of([job]), 0, 8))
    for count in (1, min(end, 8)):
        rows, started = padded(rows_of(0, count)), time.monotonic()
        (state,), losses = train_steps(job.task, [job.plan], [state], block, rows, count)
        losses.block_until_ready()
    return (time.monotonic() - started) / count


def _diverged(job: Job, what: str) -> DivergedError:
    return DivergedError(
        f"Training diverged in {job.name}: {what}. The rate of {job.plan.rate:g} is probably too "
        f"high for {job.task.recipe.optimizer}; try a lower --learning_rate."
    )
