"""Runs a model on a data set's faces, and puts its answers in the labels' terms."""

import jax
import numpy as np

from hpe_jax.datasets.faces import Faces
from hpe_jax.evaluation.metrics import Scored
from hpe_jax.geometry.rotations import reorder
from hpe_jax.models.model import BATCH, predict
from hpe_jax.models.spec import Model


def score_faces(
    model: Model, faces: Faces, rows: np.ndarray, device: jax.Device, batch_size: int = BATCH
) -> Scored:
    angles, classes, uncertainty = predict(model, faces.patch, device, rows, batch_size)
    angles = reorder(angles, model.spec.euler_order, faces.dataset.euler_order)
    return Scored(faces.angles[rows], angles, classes, uncertainty)
