"""Scores a saved model on a data set."""

import dataclasses
from pathlib import Path

from hpe_jax.errors import HpeError, require_one_or_more
from hpe_jax.evaluation.scoring import score_faces
from hpe_jax.experiments.configs import Data, Placement
from hpe_jax.experiments.results import Result, write_results
from hpe_jax.experiments.run_folder import claim
from hpe_jax.experiments.splits import filter_faces, split_data
from hpe_jax.models.backend import find_device, memory_advice
from hpe_jax.models.model import BATCH
from hpe_jax.models.saved import load_model


def evaluate(
    weights: str | Path,
    data: Data,
    placement: Placement,
    angles: tuple[str, ...] = (),
    batch_size: int = BATCH,
) -> Result:
    """Scores the test faces of the chosen folds; by default every angle that both sides have."""
    require_one_or_more("batch_size", batch_size)
    device = find_device(placement.device)
    model, trained_on, sha256, _ = saved = load_model(weights)
    spec, split = model.spec, split_data(data, model.spec.crop.framing)
    if data.protocol != "all" and trained_on.get("digest") == split.testing.digest:
        split = filter_faces(split, *trained_on.get("filter", (0, None)))  # as `train` tested it
    if missing := [angle for angle in angles if angle not in spec.angles]:
        raise HpeError(f"{weights} gives no {missing[0]}. Use --angles={','.join(spec.angles)}.")
    shared = tuple(angle for angle in spec.angles if angle in split.testing.labelled_angles)
    angles = split.testing.require_angles(angles or shared or spec.angles)
    faces, folds = split.testing.only(angles), split.folds
    config = {
        "command": "evaluate",
        "data": split.described,
        "angles": angles,
        "weights": {"sha256": sha256, **dataclasses.asdict(spec), "terms": trained_on["terms"]},
    }
    label = f"evaluate-{data.dataset}-{spec.network}-{data.protocol}"
    with claim(placement.out, config, label) as folder:
        size = min(batch_size, len(faces.name))
        with memory_advice("Lower --batch_size."):
            tested = [(fold, score_faces(model, faces, fold.test, device, size)) for fold in folds]
        seen = sum(saved.count_seen(faces.photo_hash[fold.test]) for fold in folds)
        overlaps = sorted(set(trained_on.get("overlaps", [])) & set(data.dataset.split(",")))
        extras = {"seen_in_training": seen, "overlaps": overlaps} | split.counts
        return write_results(folder, faces, tested, spec.class_edges, extras)
