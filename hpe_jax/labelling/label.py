"""Turns a CSV with landmarks into one with whole rotations and standard boxes."""

import dataclasses
import itertools
import logging
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from hpe_jax.datasets.faces import Label
from hpe_jax.datasets.labels_csv import BOX_COLUMNS, read_faces, read_labels
from hpe_jax.errors import HpeError
from hpe_jax.files import as_text, write_csv
from hpe_jax.geometry.angles import ANGLES
from hpe_jax.geometry.boxes import square
from hpe_jax.geometry.landmarks import LANDMARKS
from hpe_jax.geometry.rotations import to_angles
from hpe_jax.labelling.face_fit import Fit, Prior, fit_faces
from hpe_jax.labelling.opentrack import Opentrack

_FEWEST_LANDMARKS = 6
_WORST_MISFIT = 0.06  # a mean distance, in sides of the box
_OWN_SIGMA, _TEACHER_SIGMA = 30.0, 3.5  # degrees: the pulls of the CSV's angles and of a teacher
_TEACHER_GAINS = (0.975, 1, 1)  # its yaw overshoots, by 2 degrees near profile
_log = logging.getLogger(__name__)


def label(
    source: Path,
    out: Path,
    teacher: Path | None = None,
    euler_order: str = "xyz",
    angle_unit: str | None = None,
) -> tuple[int, int]:
    """Writes `out`, in xyz order. Returns the counts of faces labelled and left out."""
    if out.exists():
        raise HpeError(f"{out} exists. Give --out a new file.")
    network = Opentrack(teacher, threads=1) if teacher else None
    given = read_labels(source, angle_unit, need_angles=False)
    if len(given[0].landmarks) != LANDMARKS:
        raise HpeError(f"{source} needs AFLW's {LANDMARKS} landmarks, in columns x1, y1 to y21.")
    labels = [each for each in given if _distinct_points(each.landmarks) >= _FEWEST_LANDMARKS]
    _log.info("Fitting %d faces.", len(labels))
    own = Prior(np.array([each.angles for each in labels]), euler_order, _OWN_SIGMA)
    labels, fit = _fit(source, labels, own)
    if network:
        _log.info("Asking the teacher, and fitting again.")
        taught = to_angles(_teach(network, source, labels, fit.boxes), "yxz") * _TEACHER_GAINS
        labels, fit = _fit(source, labels, Prior(taught, "yxz", _TEACHER_SIGMA))
    _write(out, source, labels, fit)
    return len(labels), len(given) - len(labels)


def _fit(source: Path, labels: list[Label], prior: Prior) -> tuple[list[Label], Fit]:
    """The faces that fit well. Their hidden landmarks are filled in, and the others kept."""
    if labels:
        landmarks = np.stack([each.landmarks for each in labels])
        landmarks[np.isnan(landmarks).any(axis=-1)] = np.nan
        fit = fit_faces(landmarks, prior)
        misfit = np.nanmean(np.linalg.norm(fit.landmarks - landmarks, axis=-1), axis=1)
        sides, centres = fit.boxes[:, 2], fit.boxes[:, :2] + fit.boxes[:, 2:] / 2
        boxes = np.array(
            [square(e.box or tuple(own)) for e, own in zip(labels, fit.boxes, strict=True)]
        )
        moved = np.abs(boxes[:, :2] + boxes[:, 2:] / 2 - centres).max(axis=1) / boxes[:, 2]
        good = (misfit < _WORST_MISFIT * sides) & (moved < 0.5) & (sides < 2 * boxes[:, 2])
        fit = fit._replace(landmarks=np.where(np.isnan(landmarks), fit.landmarks, landmarks))
        labels, fit = list(itertools.compress(labels, good)), Fit(*(part[good] for part in fit))
    if not labels:
        raise HpeError(f"No face in {source} has {_FEWEST_LANDMARKS} landmarks that fit a face.")
    return labels, fit


def _distinct_points(landmarks: np.ndarray) -> int:
    return len(np.unique(landmarks[np.isfinite(landmarks).all(axis=1)], axis=0))


def _teach(network: Opentrack, source: Path, labels: list[Label], boxes: np.ndarray) -> np.ndarray:
    def teach(rows: np.ndarray) -> dict[str, np.ndarray]:
        part = [dataclasses.replace(labels[row], box=tuple(boxes[row])) for row in rows]
        faces = read_faces(source, part)
        return {face.label.name: network.carefully(face.image, face.box) for face in faces}

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        parts = pool.map(teach, np.array_split(np.arange(len(labels)), len(labels) // 100 + 1))
        rotations = {name: rotation for part in parts for name, rotation in part.items()}
    return np.stack([rotations[each.name] for each in labels])


def _write(out: Path, source: Path, labels: list[Label], fit: Fit) -> None:
    points = [f"{axis}{number}" for number in range(1, LANDMARKS + 1) for axis in "xy"]
    columns = fit.boxes, to_angles(fit.rotations, "xyz"), fit.landmarks.reshape(len(labels), -1)
    here, there = source.parent.resolve(), out.parent.resolve()

    def row(each: Label, numbers: np.ndarray) -> list[Any]:
        image = Path(os.path.relpath(here / each.photo, there)).as_posix()
        return [image if as_text(image) == image else f"./{image}", each.group, *numbers]

    rows = map(row, labels, np.column_stack(columns).round(2))
    write_csv(out, [["image", "group", *BOX_COLUMNS, *ANGLES, *points], *rows])
