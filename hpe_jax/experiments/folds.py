"""Trains some folds of a run, and saves each one's model as it ends."""

import threading
from pathlib import Path
from typing import Any

import jax
import numpy as np

from hpe_jax.datasets.protocols import Fold
from hpe_jax.evaluation.metrics import summarise
from hpe_jax.evaluation.scoring import score_faces
from hpe_jax.experiments.executor import run_jobs
from hpe_jax.experiments.runs import CHECKPOINTS, Run, drop_checkpoints, recipe_filter
from hpe_jax.files import write_json
from hpe_jax.models import hosts
from hpe_jax.models.backend import memory_advice
from hpe_jax.models.saved import save_model
from hpe_jax.models.spec import Model, Params
from hpe_jax.training.augment import Block
from hpe_jax.training.blocks import Stream, feed
from hpe_jax.training.loop import Fitted, Job
from hpe_jax.training.spreading import Spread
from hpe_jax.training.step import Plan, make_task

_CURVE_FACES = 256  # the most faces on each side that a point of the curves scores
_CURVE_METRICS = ("mae", "rmse", "class_accuracy")


def feed_run(run: Run, device: jax.Device, lanes: int) -> Block | Stream:
    return feed(run.split.training.only(run.recipe.angles), run.spec.crop, device, lanes)


def train_folds(
    run: Run,
    folder: Path,
    folds: list[Fold],
    device: jax.Device,
    how: Spread,
    stop: threading.Event | None = None,
) -> None:
    jobs, places = [], {}
    for fold in folds:
        for network in run.spec.networks:
            jobs.append(make_job(run, fold, network, run.home(folder, fold), device, how.lanes))
            places[jobs[-1].name] = fold, network
    done: dict[int, dict[str, Fitted]] = {fold.number: {} for fold in folds}

    def finished(job: Job, fitted: Fitted) -> None:
        fold, network = places[job.name]
        done[fold.number][network] = fitted
        if len(done[fold.number]) == len(run.spec.networks) and hosts.leads():
            _save_fold(run, fold, run.home(folder, fold), done.pop(fold.number))

    with memory_advice("Lower --batch_size, or use --workers=1."):
        run_jobs(jobs, feed_run(run, device, how.lanes), device, how, finished, stop)


def _save_fold(run: Run, fold: Fold, home: Path, parts: dict[str, Fitted]) -> None:
    names = list(run.spec.networks)
    write_json(
        home / "curves.json",
        [{"fold": fold.number, "network": n, **parts[n].curves} for n in names],
    )
    write_json(home / "timing.json", {"step_seconds": {n: parts[n].step_seconds for n in names}})
    model = Model(run.spec, {name: parts[name].params for name in names})
    save_model(home / "model", model, *_provenance(run, fold))
    drop_checkpoints(home)


def _provenance(run: Run, fold: Fold) -> tuple[dict[str, Any], np.ndarray]:
    """What trained a fold's model. A fine-tuned one inherits its parent's terms and photos."""
    faces, start = run.split.training, run.start
    about: dict[str, Any] = run.split.described | {
        "folds": [fold.number],
        "faces": len(fold.train),
    }
    about |= {"filter": recipe_filter(run.recipe), "terms": faces.dataset.terms}
    photos = faces.photo_hash[fold.train]
    if start is None:
        return about, photos
    about["terms"] = " ".join(dict.fromkeys([start.trained_on["terms"], about["terms"]]))
    about |= {"start": start.sha256, "overlaps": start.trained_on.get("overlaps", [])}
    return about, np.concatenate([photos, start.photos])


def make_job(run: Run, fold: Fold, network: str, home: Path, device: jax.Device, lanes: int) -> Job:
    recipe, spec, split, start, _ = run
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
            point[side] = {name: summary[name] for name in _CURVE_METRICS if name in summary}
        return point

    return Job(
        f"fold {fold.number}" + f", {network}" * recipe.per_angle,
        make_task(recipe, spec.euler_order, spec.networks[network], device.platform, lanes),
        Plan(float(recipe.rate), recipe.seed, recipe.step_count(len(fold.train))),
        fold.train,
        home / CHECKPOINTS / network,
        score,
        start.model.params[network] if start else None,
        home / "tensorboard" / network,
    )
