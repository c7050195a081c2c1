"""Trains and tests one recipe under a protocol."""

import contextlib
import itertools
import logging
from functools import partial
from pathlib import Path

import numpy as np

from hpe_jax.datasets.protocols import Fold
from hpe_jax.errors import HpeError
from hpe_jax.experiments.cluster import open_workers
from hpe_jax.experiments.configs import Data, Placement
from hpe_jax.experiments.folds import train_folds
from hpe_jax.experiments.progress import WorkersProgress
from hpe_jax.experiments.results import Result
from hpe_jax.experiments.run_folder import claim, folder_name
from hpe_jax.experiments.runs import Run, plan_run, write_run
from hpe_jax.experiments.splits import split_data
from hpe_jax.experiments.trials import Trial, train_fold
from hpe_jax.models import hosts
from hpe_jax.models.backend import find_device
from hpe_jax.models.saved import SavedModel
from hpe_jax.training.recipe import Recipe
from hpe_jax.training.spreading import spread, spread_over_all

_log = logging.getLogger(__name__)


def train(
    recipe: Recipe, data: Data, placement: Placement, start: SavedModel | None = None
) -> Result | None:
    """Runs what is left of the folds, so the same call resumes, and writes the run folder.

    Of several data-parallel processes, all but the first give None.
    """
    if placement.coordinator:
        hosts.join(placement.coordinator, placement.processes, placement.process_id)
    device = find_device("cpu" if placement.scheduler else placement.device)
    run = plan_run(recipe, data, split_data(data, recipe.framing), start)
    if placement.data_parallel or placement.coordinator:
        how = spread_over_all(device, recipe.batch_size)
    else:
        networks = len(run.split.folds) * len(run.spec.networks)
        how = spread(device, recipe.model, networks, recipe.batch_size, placement.workers)
    identity = np.frombuffer(folder_name(run.config, "").encode(), np.uint8).astype(int)
    if (hosts.from_leader(identity) != identity).any():
        raise HpeError("This process has other data or settings than process 0.")
    place = claim(placement.out, run.config, run.label)
    with place if hosts.leads() else contextlib.nullcontext(Path()) as folder:
        left = [fold.number for fold in run.unfinished(folder)]
        marks = hosts.from_leader(np.isin([fold.number for fold in run.split.folds], left))
        if not (folds := list(itertools.compress(run.split.folds, marks))):
            _log.info("%s is already trained.", folder)
        elif placement.scheduler:
            _on_dask(run, folder, folds, placement)
        else:
            _announce(run, folds, device.platform)
            train_folds(run, folder, folds, device, how)
        return write_run(run, folder, device) if hosts.leads() else None


def _announce(run: Run, folds: list[Fold], where: str) -> None:
    recipe, count = run.recipe, len(folds) * len(run.spec.networks)
    _log.info(
        "Training %s with %s on %s: %d %s of %d steps, in batches of %d.",
        *(recipe.model, recipe.optimizer, where, count, "networks" if count > 1 else "network"),
        *(recipe.step_count(len(folds[0].train)), recipe.batch_size),
    )


def _on_dask(run: Run, folder: Path, folds: list[Fold], placement: Placement) -> None:
    trial = Trial.of(run, folder, placement.device)
    with open_workers(placement, len(folds)) as workers:
        _announce(run, folds, "Dask")
        steps_left = {}
        for fold in folds:
            future = workers.pool.submit(train_fold, trial, fold.number)
            steps_left[future] = partial(run.steps_left, folder, fold)
        running = set(steps_left)
        with contextlib.closing(WorkersProgress(steps_left)) as progress:
            while running:
                for future in progress.wait(running):
                    running.remove(future)
                    future.result()
