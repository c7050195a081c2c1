"""Trains and tests one recipe under a protocol."""

import dataclasses
import logging
import shutil
from pathlib import Path
from typing import Any

import jax
import numpy as np

from hpe_jax.datasets import prima
from hpe_jax.datasets.faces import Faces
from hpe_jax.datasets.loading import load_faces
from hpe_jax.datasets.protocols import Fold, make_folds
from hpe_jax.evaluation.metrics import summarise
from hpe_jax.evaluation.published import published_figures
from hpe_jax.evaluation.scoring import score_faces
from hpe_jax.experiments.configs import Data, Placement
from hpe_jax.experiments.executor import Spread, run_jobs, spread
from hpe_jax.experiments.results import Result, write_results
from hpe_jax.experiments.run_folder import claim, describe_data
from hpe_jax.files import read_json, write_json
from hpe_jax.geometry.crop import convert_colour
from hpe_jax.models.backend import find_device, memory_advice
from hpe_jax.models.lanes import share
from hpe_jax.models.model import Model, Params
from hpe_jax.models.saved import load_model, save_model
from hpe_jax.training.loop import Job
from hpe_jax.training.recipes import Recipe
from hpe_jax.training.step import Block, Plan, make_task, model_spec

_CURVE_FACES = 256  # the most faces on each side that a point of the curves scores
_log = logging.getLogger(__name__)


def train(recipe: Recipe, data: Data, placement: Placement) -> Result:
    """Runs what is left of the folds, so the same call resumes, and writes the run folder."""
    device = find_device(placement.device)
    faces = load_faces(data.dataset, data.source, recipe.framing)
    angles = faces.require_angles(recipe.angles)
    recipe = dataclasses.replace(recipe, angles=angles, learning_rate=recipe.rate)
    folds = make_folds(faces, data.protocol, data.folds, data.fold_count)
    described = describe_data(data, faces, folds)
    config = {"command": "train", "data": described, "recipe": dataclasses.asdict(recipe)}
    label = f"{data.dataset}-{recipe.model}-{recipe.optimizer}-{data.protocol}"

    with claim(placement.out, config, label) as folder:
        homes = {
            fold.number: folder / f"fold_{fold.number:02d}" if len(folds) > 1 else folder
            for fold in folds
        }
        if unfinished := [fold for fold in folds if not (homes[fold.number] / "model").exists()]:
            networks = len(folds) * (len(angles) if recipe.per_angle else 1)
            how = spread(device, networks, recipe.batch_size, placement.workers)
            _train_folds(recipe, faces, described, unfinished, homes, device, how)
        else:
            _log.info("%s is already trained.", folder)
        tested = []
        for fold in folds:  # from the saved models, exactly as `evaluate` scores them
            model = load_model(homes[fold.number] / "model").model
            tested.append((fold, score_faces(model, faces, fold.test, device)))
        if len(folds) > 1:
            curves = [curve for home in homes.values() for curve in read_json(home / "curves.json")]
            write_json(folder / "curves.json", curves)
        extras = {
            "seen_in_training": sum(int(np.isin(fold.test, fold.train).sum()) for fold in folds),
            "published": _published(recipe, data, faces, folds),
        }
        return write_results(folder, faces, tested, recipe.class_edges, extras)


def _train_folds(
    recipe: Recipe,
    faces: Faces,
    described: dict[str, Any],
    folds: list[Fold],
    homes: dict[int, Path],
    device: jax.Device,
    how: Spread,
) -> None:
    spec = model_spec(recipe, faces.dataset.euler_order)
    jobs, places = [], {}
    for fold in folds:
        for network in spec.networks:
            jobs.append(_job(recipe, faces, fold, network, homes[fold.number], device, how.lanes))
            places[jobs[-1].name] = fold.number, network
    done: dict[int, dict[str, tuple[Params, dict[str, Any]]]] = {fold.number: {} for fold in folds}

    def finished(job: Job, params: Params, curves: dict[str, Any]) -> None:
        number, network = places[job.name]
        done[number][network] = params, {"fold": number, "network": network, **curves}
        if len(done[number]) == len(spec.networks):
            parts, home = done.pop(number), homes[number]
            write_json(home / "curves.json", [parts[name][1] for name in spec.networks])
            model = Model(spec, {name: parts[name][0] for name in spec.networks})
            trained_on = described | {"folds": [number], "terms": faces.dataset.terms}
            save_model(home / "model", model, trained_on)
            shutil.rmtree(home / "checkpoints")

    _log.info(
        "Training %s with %s on %s: %d %s of %d steps, in batches of %d.",
        *(recipe.model, recipe.optimizer, device.platform, len(jobs)),
        *("networks" if len(jobs) > 1 else "network", jobs[0].plan.steps, recipe.batch_size),
    )
    block = share(Block(convert_colour(faces.patch, spec.crop), faces.angles), device, how.lanes)
    with memory_advice("Lower --batch_size, or use --workers=1."):
        run_jobs(jobs, block, device, how, finished)


def _job(
    recipe: Recipe,
    faces: Faces,
    fold: Fold,
    network: str,
    home: Path,
    device: jax.Device,
    lanes: int,
) -> Job:
    order = faces.dataset.euler_order
    spec = model_spec(recipe, order)
    shuffled = np.random.default_rng(0).permutation
    samples = {
        "train": shuffled(fold.train)[:_CURVE_FACES],
        "test": shuffled(fold.test)[: min(-(-len(fold.test) // 2), _CURVE_FACES)],
    }

    def score(params: Params) -> dict[str, Any]:
        point = {}
        for side, rows in samples.items():
            scored = score_faces(Model(spec, {network: params}), faces, rows, device)
            summary = summarise(scored, faces.dataset, recipe.class_edges)
            point[side] = {
                name: summary[name] for name in ("rmse", "class_accuracy") if name in summary
            }
        return point

    return Job(
        f"fold {fold.number}" + f", {network}" * recipe.per_angle,
        make_task(recipe, order, spec.networks[network], device.platform, lanes),
        Plan(float(recipe.rate), recipe.seed, recipe.step_count(len(fold.train))),
        fold.train,
        home / "checkpoints" / network,
        score,
    )


def _published(
    recipe: Recipe, data: Data, faces: Faces, folds: list[Fold]
) -> dict[str, Any] | None:
    """A paper's figures, only where its data and its whole protocol were run."""
    every_fold = make_folds(faces, data.protocol, (), data.fold_count)
    if faces.digest != prima.COMPLETE_DIGEST or len(folds) < len(every_fold):
        return None
    classifier = recipe.predicts != "angles" and recipe.class_edges == (-15, 15)
    return published_figures(data.protocol, recipe.model, recipe.optimizer, classifier)
