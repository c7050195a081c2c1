"""Scores a saved model on a data set."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from hpe_jax.datasets.faces import Faces
from hpe_jax.datasets.loading import load_faces
from hpe_jax.datasets.protocols import Fold, make_folds
from hpe_jax.errors import HpeError, require_one_or_more
from hpe_jax.evaluation.scoring import score_faces
from hpe_jax.experiments.configs import Data, Placement
from hpe_jax.experiments.results import Result, write_results
from hpe_jax.experiments.run_folder import claim, describe_data
from hpe_jax.geometry.angles import ANGLES
from hpe_jax.models.backend import find_device, memory_advice
from hpe_jax.models.model import BATCH
from hpe_jax.models.saved import load_model


def evaluate(
    weights: Path,
    data: Data,
    placement: Placement,
    angles: tuple[str, ...] = (),
    batch_size: int = BATCH,
) -> Result:
    """Scores the test faces of the chosen folds; by default every angle that both sides have."""
    require_one_or_more("batch_size", batch_size)
    device = find_device(placement.device)
    model, trained_on, sha256 = load_model(weights)
    spec = model.spec
    faces = load_faces(data.dataset, data.source, spec.crop.framing)
    if missing := [angle for angle in angles if angle not in spec.angles]:
        raise HpeError(f"{weights} gives no {missing[0]}. Use --angles={','.join(spec.angles)}.")
    shared = tuple(angle for angle in spec.angles if angle in faces.labelled_angles)
    angles = faces.require_angles(angles or shared or spec.angles)
    faces = faces._replace(angles=np.where(np.isin(ANGLES, angles), faces.angles, np.nan))
    folds = make_folds(faces, data.protocol, data.folds, data.fold_count)
    config = {
        "command": "evaluate",
        "data": describe_data(data, faces, folds),
        "angles": angles,
        "weights": {"sha256": sha256, **dataclasses.asdict(spec)},
    }
    label = f"evaluate-{data.dataset}-{spec.network}-{data.protocol}"
    with claim(placement.out, config, label) as folder:
        size = min(batch_size, len(faces.name))
        with memory_advice("Lower --batch_size."):
            tested = [(fold, score_faces(model, faces, fold.test, device, size)) for fold in folds]
        extras = {"seen_in_training": _seen_in_training(trained_on, faces, folds)}
        return write_results(folder, faces, tested, spec.class_edges, extras)


def _seen_in_training(trained_on: dict[str, Any], faces: Faces, folds: list[Fold]) -> int | None:
    """How many scored faces trained the model; None if it was trained on other data."""
    if trained_on["digest"] != faces.digest:
        return None
    split = trained_on["protocol"], tuple(trained_on["folds"]), trained_on["fold_count"]
    (trained,) = make_folds(faces, *split)
    return sum(int(np.isin(fold.test, trained.train).sum()) for fold in folds)
