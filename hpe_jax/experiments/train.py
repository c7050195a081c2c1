"""Trains and tests one recipe under a protocol."""

import dataclasses
import logging
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from hpe_jax.datasets import prima
from hpe_jax.datasets.protocols import Fold, make_folds
from hpe_jax.errors import HpeError
from hpe_jax.evaluation.metrics import summarise
from hpe_jax.evaluation.published import published_figures
from hpe_jax.evaluation.scoring import score_faces
from hpe_jax.experiments.configs import Data, Placement
from hpe_jax.experiments.executor import Spread, run_jobs, spread
from hpe_jax.experiments.results import Result, write_results
from hpe_jax.experiments.run_folder import claim
from hpe_jax.experiments.splits import Split, filter_faces, split_data
from hpe_jax.files import read_json, write_json
from hpe_jax.geometry.angles import ANGLES
from hpe_jax.models.backend import find_device, memory_advice
from hpe_jax.models.lanes import share
from hpe_jax.models.saved import SavedModel, load_model, save_model
from hpe_jax.models.spec import Model, ModelSpec, Params
from hpe_jax.training.blocks import make_block
from hpe_jax.training.loop import Job
from hpe_jax.training.recipe import Recipe
from hpe_jax.training.step import Plan, make_task, model_spec

_CURVE_FACES = 256  # the most faces on each side that a point of the curves scores
_log = logging.getLogger(__name__)


class _Setup(NamedTuple):
    recipe: Recipe
    spec: ModelSpec
    split: Split
    start: SavedModel | None
    device: jax.Device
    how: Spread


def train(
    recipe: Recipe, data: Data, placement: Placement, start: SavedModel | None = None
) -> Result:
    """Runs what is left of the folds, so the same call resumes, and writes the run folder."""
    device = find_device(placement.device)
    split = split_data(data, recipe.framing)
    angles = split.training.require_angles(recipe.angles)
    split = filter_faces(split, *_filter(recipe))
    if not set(angles) & set(split.testing.labelled_angles):
        raise HpeError(f"{data.test_dataset} has no labels of {' or '.join(angles)} to test on.")
    if start and start.model.spec.gives_pose:  # it goes on giving the angles that it knew
        given = tuple(a for a in ANGLES if a in angles + start.model.spec.angles)
    elif start and (unknown := set(angles) - set(start.model.spec.angles)):
        raise HpeError(f"These weights give no {min(unknown)}. Leave out --angles.")
    else:
        given = start.model.spec.angles if start and not recipe.per_angle else angles
    recipe = dataclasses.replace(recipe, angles=angles, learning_rate=recipe.rate)
    spec = model_spec(dataclasses.replace(recipe, angles=given), split.training.dataset.euler_order)
    how = spread(
        device, len(split.folds) * len(spec.networks), recipe.batch_size, placement.workers
    )
    config = {"command": "train", "data": split.described, "recipe": dataclasses.asdict(recipe)}
    config |= {"start": {"sha256": start.sha256}} if start else {}
    label = f"{data.dataset}-{recipe.model}-{recipe.optimizer}-{data.test_dataset or data.protocol}"

    with claim(placement.out, config, label) as folder:
        folds = split.folds
        homes = {
            fold.number: folder / f"fold_{fold.number:02d}" if len(folds) > 1 else folder
            for fold in folds
        }
        if unfinished := [fold for fold in folds if not (homes[fold.number] / "model").exists()]:
            _train_folds(_Setup(recipe, spec, split, start, device, how), unfinished, homes)
        else:
            _log.info("%s is already trained.", folder)
        tested, seen = [], 0
        for fold in folds:  # from the saved models, exactly as `evaluate` scores them
            saved = load_model(homes[fold.number] / "model")
            tested.append((fold, score_faces(saved.model, split.testing, fold.test, device)))
            seen += saved.count_seen(split.testing.photo_hash[fold.test])
        if len(folds) > 1:
            curves = [curve for home in homes.values() for curve in read_json(home / "curves.json")]
            write_json(folder / "curves.json", curves)
        extras = {"seen_in_training": seen, "published": _published(recipe, data, split)}
        return write_results(
            folder, split.testing, tested, recipe.class_edges, extras | split.counts
        )


def _filter(recipe: Recipe) -> tuple[float, tuple[float, ...] | None]:
    return recipe.min_box, recipe.ranges if recipe.within_ranges else None


def _provenance(setup: _Setup, fold: Fold) -> tuple[dict[str, Any], np.ndarray]:
    """What trained a fold's model. A fine-tuned one inherits its parent's terms and photos."""
    faces, start = setup.split.training, setup.start
    about: dict[str, Any] = setup.split.described | {
        "folds": [fold.number],
        "faces": len(fold.train),
    }
    about |= {"filter": _filter(setup.recipe), "terms": faces.dataset.terms}
    photos = faces.photo_hash[fold.train]
    if start is None:
        return about, photos
    about["terms"] = " ".join(dict.fromkeys([start.trained_on["terms"], about["terms"]]))
    about |= {"start": start.sha256, "overlaps": start.trained_on.get("overlaps", [])}
    return about, np.concatenate([photos, start.photos])


def _train_folds(setup: _Setup, folds: list[Fold], homes: dict[int, Path]) -> None:
    recipe, spec, split, _, device, how = setup
    jobs, places = [], {}
    for fold in folds:
        for network in spec.networks:
            jobs.append(_job(setup, fold, network, homes[fold.number]))
            places[jobs[-1].name] = fold, network
    done: dict[int, dict[str, tuple[Params, dict[str, Any]]]] = {fold.number: {} for fold in folds}

    def finished(job: Job, params: Params, curves: dict[str, Any]) -> None:
        fold, network = places[job.name]
        done[fold.number][network] = params, {"fold": fold.number, "network": network, **curves}
        if len(done[fold.number]) == len(spec.networks):
            parts, home = done.pop(fold.number), homes[fold.number]
            write_json(home / "curves.json", [parts[name][1] for name in spec.networks])
            model = Model(spec, {name: parts[name][0] for name in spec.networks})
            save_model(home / "model", model, *_provenance(setup, fold))
            shutil.rmtree(home / "checkpoints")

    _log.info(
        "Training %s with %s on %s: %d %s of %d steps, in batches of %d.",
        *(recipe.model, recipe.optimizer, device.platform, len(jobs)),
        *("networks" if len(jobs) > 1 else "network", jobs[0].plan.steps, recipe.batch_size),
    )
    block = share(make_block(split.training.only(recipe.angles), spec.crop), device, how.lanes)
    with memory_advice("Lower --batch_size, or use --workers=1."):
        run_jobs(jobs, block, device, how, finished)


def _job(setup: _Setup, fold: Fold, network: str, home: Path) -> Job:
    recipe, spec, split, start, device, how = setup
    shuffled = np.random.default_rng(0).permutation
    half_of_the_test = min(-(-len(fold.test) // 2), _CURVE_FACES)
    samples = {
        "train": (split.training, shuffled(fold.train)[:_CURVE_FACES]),
        "test": (split.testing, shuffled(fold.test)[:half_of_the_test]),
    }

    def score(params: Params) -> dict[str, Any]:
        point = {}
        for side, (faces, rows) in samples.items():
            scored = score_faces(Model(spec, {network: params}), faces, rows, device)
            summary = summarise(scored, faces.dataset, recipe.class_edges)
            point[side] = {
                name: summary[name] for name in ("rmse", "class_accuracy") if name in summary
            }
        return point

    return Job(
        f"fold {fold.number}" + f", {network}" * recipe.per_angle,
        make_task(recipe, spec.euler_order, spec.networks[network], device.platform, how.lanes),
        Plan(float(recipe.rate), recipe.seed, recipe.step_count(len(fold.train))),
        fold.train,
        home / "checkpoints" / network,
        score,
        start.model.params[network] if start else None,
    )


def _published(recipe: Recipe, data: Data, split: Split) -> dict[str, Any] | None:
    """A paper's figures, only where its data and its whole protocol were run."""
    if data.test_dataset or split.training.digest != prima.COMPLETE_DIGEST or split.counts:
        return None
    if len(split.folds) < len(make_folds(split.training, data.protocol, (), data.fold_count)):
        return None
    classifier = recipe.predicts in ("classes", "both") and recipe.class_edges == (-15, 15)
    return published_figures(data.protocol, recipe.model, recipe.optimizer, classifier)
