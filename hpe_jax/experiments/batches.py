"""Runs a list of trials on the workers. Each ends as a row, whatever becomes of it."""

import contextlib
import dataclasses
import functools
import logging
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hpe_jax.datasets.protocols import Fold
from hpe_jax.errors import DivergedError, HpeError
from hpe_jax.evaluation.ranking import Row, error_of
from hpe_jax.experiments import trials
from hpe_jax.experiments.cluster import Workers
from hpe_jax.experiments.configs import Data
from hpe_jax.experiments.progress import WorkersProgress
from hpe_jax.experiments.run_folder import claim, folder_name
from hpe_jax.experiments.runs import Run, plan_run
from hpe_jax.experiments.splits import split_data
from hpe_jax.experiments.trials import Trial
from hpe_jax.files import read_json, write_json
from hpe_jax.models.saved import load_model
from hpe_jax.training.recipes import make_recipe

Settings = dict[str, Any]
_DIVERGED = "diverged.json"  # a crash leaves no such mark, so it is tried again
_KEPT_METRICS = (
    "count",
    "mae",
    "std",
    "accuracy",
    "within_15",
    "class_accuracy",
    "per_class_accuracy",
)
_log = logging.getLogger(__name__)


class Planned(NamedTuple):
    settings: Settings
    run: Run
    trial: Trial

    @property
    def folds_left(self) -> list[Fold]:
        folder = self.trial.folder
        return [] if (folder / _DIVERGED).exists() else self.run.unfinished(folder)


class Planner:
    """From settings to runs in a folder, loading each data set and model once."""

    def __init__(self, folder: Path, device: str) -> None:
        self._folder, self._device = folder, device
        self._split, self._model = functools.cache(split_data), functools.cache(load_model)

    def __call__(self, data: Data, settings: Settings) -> Planned:
        changes = dict(settings)
        name, weights = changes.pop("recipe", None), changes.pop("weights", None)
        data = dataclasses.replace(data, protocol=changes.pop("protocol", data.protocol))
        start = None if weights in (None, "none") else self._model(weights)
        recipe = make_recipe(name, data.dataset, start and start.model.spec, **changes)
        run = plan_run(recipe, data, self._split(data, recipe.framing), start)
        folder = self._folder / folder_name(run.config, run.label)
        return Planned(settings, run, Trial.of(run, folder, self._device))


def run_batch(batch: list[Planned], workers: Workers, test: bool = False) -> list[Row]:
    """With `test`, runs that scored validation faces are also scored on their test faces."""
    distinct = {each.trial.folder: each for each in batch}
    training: dict[Future[None], Path] = {}
    writing: dict[Future[None], Path] = {}
    crashes: dict[Path, str] = {}
    steps_left = {}

    def conclude(trial: Trial) -> None:
        if (trial.folder / _DIVERGED).exists() or trial.folder in crashes:
            return
        if not (trial.folder / "report.html").exists():
            writing[workers.pool.submit(trials.write_trial, trial)] = trial.folder
        if test and not (trial.folder / "test.json").exists():
            writing[workers.pool.submit(trials.test_trial, trial)] = trial.folder

    for folder, (_, run, trial) in distinct.items():
        with claim(folder, run.config, run.label):
            folds = distinct[folder].folds_left
        for fold in folds:
            future = workers.pool.submit(trials.train_fold, trial, fold.number, workers.stop)
            training[future] = folder
            steps_left[future] = functools.partial(run.steps_left, folder, fold)
        if not folds:
            conclude(trial)
    with contextlib.closing(WorkersProgress(steps_left)) as progress:
        while training or writing:
            for future in progress.wait([*training, *writing]):
                trained = future in training
                folder = (training if trained else writing).pop(future)
                if isinstance(error := future.exception(), DivergedError):
                    write_json(folder / _DIVERGED, {"message": str(error)})
                elif error:
                    kind = "" if isinstance(error, HpeError) else f"{type(error).__name__}: "
                    crashes[folder] = f"{kind}{error}"
                if trained and folder not in training.values():
                    conclude(distinct[folder].trial)
    return [_row(each, crashes.get(each.trial.folder), test) for each in batch]


def _row(planned: Planned, crash: str | None, test: bool) -> Row:
    (settings, run, trial), folder = planned, planned.trial.folder
    row = {"settings": settings, "rate": run.recipe.rate, "seed": run.recipe.seed}
    row |= {"folder": folder.name, "folds": [fold.number for fold in run.split.folds]}
    row |= {"steps": run.steps}
    if (folder / _DIVERGED).exists():
        return row | {"status": "diverged", "message": read_json(folder / _DIVERGED)["message"]}
    if crash:
        _log.warning("%s crashed. %s", folder, crash)
        return row | {"status": "crashed", "message": crash}
    metrics, curves = read_json(folder / "metrics.json"), read_json(folder / "curves.json")
    if test:
        row["validation_error"], metrics = error_of(metrics), read_json(folder / "test.json")

    def mean(lines: list[Any]) -> list[list[float]]:
        return np.mean([line[: min(map(len, lines))] for line in lines], axis=0).round(4).tolist()

    def errors(side: str) -> list[list[float]]:
        return mean([[[at["step"], error_of(at[side])] for at in c["scores"]] for c in curves])

    timings = (read_json(run.home(trial.folder, fold) / "timing.json") for fold in run.split.folds)
    paces = [pace for timing in timings for pace in timing["step_seconds"].values() if pace]
    return row | {
        "status": "finished",
        "error": error_of(metrics),
        "metrics": {name: metrics[name] for name in _KEPT_METRICS if metrics.get(name)},
        "curves": {
            "loss": mean([c["loss"] for c in curves]),
            "train": errors("train"),
            "held_out": errors("test"),
        },
        "step_seconds": float(np.mean(paces)) if paces else None,
    }
