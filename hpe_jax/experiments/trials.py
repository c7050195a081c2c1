"""What a worker does for a run: train a fold, time a step, or write the results.

Workers need the data and the run folder at the same paths. A task may be repeated after a kill.
"""

import dataclasses
import functools
import threading
from pathlib import Path
from typing import NamedTuple

import filelock
import jax

from hpe_jax import plugins
from hpe_jax.compiling import keep_compilations
from hpe_jax.errors import HpeError
from hpe_jax.evaluation.metrics import pool, summarise
from hpe_jax.experiments.configs import Data
from hpe_jax.experiments.folds import feed_run, make_job, train_folds
from hpe_jax.experiments.run_folder import claim, require_same
from hpe_jax.experiments.runs import Run, plan_run, score_run, write_run
from hpe_jax.experiments.splits import Split, split_data
from hpe_jax.files import write_json
from hpe_jax.models.backend import find_device
from hpe_jax.models.saved import SavedModel
from hpe_jax.training.loop import time_a_step
from hpe_jax.training.recipe import Recipe
from hpe_jax.training.spreading import Spread

_ONE_LANE = Spread(1, 1, 1)  # so that a trial's result never depends on how many there are
_LOADING = threading.Lock()


class Trial(NamedTuple):
    """A run, small enough to send."""

    recipe: Recipe
    data: Data
    start: SavedModel | None
    folder: Path
    device: str
    plugins: tuple[Path, ...]
    digests: tuple[str, str]  # of the data as the sender saw it

    @staticmethod
    def of(run: Run, folder: Path, device: str) -> "Trial":
        digests = run.split.training.digest, run.split.testing.digest
        data, place = run.data.absolute(), folder.absolute()
        return Trial(run.recipe, data, run.start, place, device, plugins.loaded(), digests)


@functools.lru_cache(maxsize=4)
def _split(data: Data, framing: str, digests: tuple[str, str]) -> Split:
    return split_data(data, framing)


def _open(trial: Trial, data: Data | None = None) -> tuple[Run, jax.Device]:
    with _LOADING:
        keep_compilations()
        device, data = find_device(trial.device), data or trial.data
        for path in trial.plugins:
            plugins.load(path)
        split = _split(data, trial.recipe.framing, trial.digests)
    return plan_run(trial.recipe, data, split, trial.start), device


def train_fold(trial: Trial, number: int, stop: threading.Event | None = None) -> None:
    run, device = _open(trial)
    if not (trial.folder / "config.json").exists():
        raise HpeError(f"A worker cannot see {trial.folder}. Give --out a folder that all share.")
    require_same(trial.folder, run.config)
    # A worker that was given up on may still be running.
    with filelock.FileLock(trial.folder / f".fold_{number}.lock"):
        if folds := [fold for fold in run.unfinished(trial.folder) if fold.number == number]:
            train_folds(run, trial.folder, folds, device, _ONE_LANE, stop or threading.Event())


def step_seconds(trial: Trial) -> float:
    """Of one network. The compilation serves the training too."""
    run, device = _open(trial)
    job = make_job(run, run.split.folds[0], next(iter(run.spec.networks)), trial.folder, device, 1)
    return time_a_step(job, feed_run(run, device, 1), device)


def write_trial(trial: Trial) -> None:
    run, device = _open(trial)
    with claim(trial.folder, run.config, run.label):
        write_run(run, trial.folder, device)


def test_trial(trial: Trial) -> None:
    """Scores the models of a run with validation on the test faces, which it has left unused."""
    run, device = _open(trial, dataclasses.replace(trial.data, validation=False))
    scored = pool([each for _, each in score_run(run, trial.folder, device)[0]])
    summary = summarise(scored, run.split.testing.dataset, run.recipe.class_edges)
    write_json(trial.folder / "test.json", summary)
