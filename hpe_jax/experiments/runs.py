"""A run before and after its training: what it is, and its results."""

import dataclasses
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import jax

from hpe_jax import plugins
from hpe_jax.datasets import prima
from hpe_jax.datasets.protocols import Fold, make_folds
from hpe_jax.errors import HpeError
from hpe_jax.evaluation.metrics import Scored
from hpe_jax.evaluation.published import published_figures
from hpe_jax.evaluation.scoring import score_faces
from hpe_jax.experiments.configs import Data
from hpe_jax.experiments.results import Result, write_results
from hpe_jax.experiments.splits import Split, filter_faces
from hpe_jax.files import read_json, write_json
from hpe_jax.geometry.angles import ANGLES
from hpe_jax.models.saved import SavedModel, load_model
from hpe_jax.models.spec import ModelSpec
from hpe_jax.training.checkpoints import newest_step
from hpe_jax.training.recipe import Recipe
from hpe_jax.training.step import model_spec

CHECKPOINTS = "checkpoints"


class Run(NamedTuple):
    recipe: Recipe  # with its angles and rate settled
    spec: ModelSpec
    split: Split
    start: SavedModel | None
    data: Data

    @property
    def config(self) -> dict[str, Any]:
        recipe = dataclasses.asdict(self.recipe)
        config = {"command": "train", "data": self.split.described, "recipe": recipe}
        config |= {"start": {"sha256": self.start.sha256}} if self.start else {}
        return config | plugins.describe(self.recipe.model, self.recipe.optimizer)

    @property
    def label(self) -> str:
        data, recipe = self.data, self.recipe
        return (
            f"{data.dataset}-{recipe.model}-{recipe.optimizer}-{data.test_dataset or data.protocol}"
        )

    @property
    def steps(self) -> int:
        """Of a network in the first fold. With `passes`, other folds may differ."""
        return self.recipe.step_count(len(self.split.folds[0].train))

    def home(self, folder: Path, fold: Fold) -> Path:
        return folder / f"fold_{fold.number:02d}" if len(self.split.folds) > 1 else folder

    def unfinished(self, folder: Path) -> list[Fold]:
        return [f for f in self.split.folds if not (self.home(folder, f) / "model").exists()]

    def steps_left(self, folder: Path, fold: Fold) -> int:
        """Over the networks of an unfinished fold."""
        steps, kept = self.recipe.step_count(len(fold.train)), self.home(folder, fold) / CHECKPOINTS
        return sum(steps - newest_step(kept / network) for network in self.spec.networks)


def drop_checkpoints(home: Path) -> None:
    shutil.rmtree(home / CHECKPOINTS, ignore_errors=True)


def recipe_filter(recipe: Recipe) -> tuple[float, tuple[float, ...] | None]:
    return recipe.min_box, recipe.ranges if recipe.within_ranges else None


def plan_run(recipe: Recipe, data: Data, split: Split, start: SavedModel | None) -> Run:
    angles = split.training.require_angles(recipe.angles)
    split = filter_faces(split, *recipe_filter(recipe))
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
    return Run(recipe, spec, split, start, data)


def score_run(run: Run, folder: Path, device: jax.Device) -> tuple[list[tuple[Fold, Scored]], int]:
    """From the saved models, as `evaluate` does. Also counts the faces that trained them."""
    tested, seen, faces = [], 0, run.split.testing
    for fold in run.split.folds:
        saved = load_model(run.home(folder, fold) / "model")
        tested.append((fold, score_faces(saved.model, faces, fold.test, device)))
        seen += saved.count_seen(faces.photo_hash[fold.test])
    return tested, seen


def write_run(run: Run, folder: Path, device: jax.Device) -> Result:
    recipe, _, split, _, data = run
    tested, seen = score_run(run, folder, device)
    for fold in split.folds:  # a kill may have come just after its model was saved
        drop_checkpoints(run.home(folder, fold))
    if len(split.folds) > 1:
        each = (read_json(run.home(folder, fold) / "curves.json") for fold in split.folds)
        write_json(folder / "curves.json", [curve for curves in each for curve in curves])
    extras = {"seen_in_training": seen, "published": _published(recipe, data, split)}
    return write_results(folder, split.testing, tested, recipe.class_edges, extras | split.counts)


def _published(recipe: Recipe, data: Data, split: Split) -> dict[str, Any] | None:
    """A paper's figures, only where its data and its whole protocol were run."""
    if data.test_dataset or data.validation:
        return None
    if split.training.digest != prima.COMPLETE_DIGEST or split.counts:
        return None
    if len(split.folds) < len(make_folds(split.training, data.protocol, (), data.fold_count)):
        return None
    classifier = recipe.predicts in ("classes", "both") and recipe.class_edges == (-15, 15)
    return published_figures(data.protocol, recipe.model, recipe.optimizer, classifier)
