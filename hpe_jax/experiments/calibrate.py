"""Scales a model's uncertainty so that it holds nine in ten of some faces that it has not seen."""

from pathlib import Path

import numpy as np

from hpe_jax.errors import HpeError
from hpe_jax.evaluation.metrics import rotation_errors
from hpe_jax.evaluation.scoring import score_faces
from hpe_jax.experiments.configs import Data
from hpe_jax.experiments.splits import split_data
from hpe_jax.models.backend import find_device
from hpe_jax.models.pose import COVERAGE, RADIUS_OUTPUT
from hpe_jax.models.saved import load_model, save_model

_FEWEST_FACES = 50


def calibrate(weights: str | Path, data: Data, out: Path, device: str = "auto") -> float:
    """Saves the calibrated model, which gives the same angles, and returns the factor."""
    if out.exists():
        raise HpeError(f"{out} exists. Give --out a new folder.")
    model, trained_on, _, photos = load_model(weights)
    if not model.spec.gives_pose:
        raise HpeError(f"{weights} gives no uncertainty. Train with --recipe=wild for one.")
    split = split_data(data, model.spec.crop.framing)
    faces, rows = split.testing, np.concatenate([fold.test for fold in split.folds])
    rows = rows[~np.isin(faces.photo_hash[rows], photos)]
    rows = rows[np.isfinite(faces.angles[rows]).all(axis=1)]
    if len(rows) < _FEWEST_FACES or len(model.spec.angles) < 3:
        raise HpeError(
            f"Calibrating needs a model of all three angles, and {_FEWEST_FACES} faces with all "
            f"three that did not train it. There are {len(rows)}."
        )
    scored = score_faces(model, faces, rows, find_device(device))
    ratios = rotation_errors(scored, faces.dataset) / scored.uncertainty
    # The conformal quantile, which holds for new faces and not only for these.
    factor = float(np.quantile(ratios, COVERAGE * (1 + 1 / len(rows))))
    layer = model.params["joint"]["output"]
    layer["bias"] = layer["bias"].copy()
    layer["bias"][RADIUS_OUTPUT] += np.log(factor)
    calibration = split.described | {"faces": len(rows), "factor": factor}
    save_model(out, model, trained_on | {"calibration": calibration}, photos)
    return factor
