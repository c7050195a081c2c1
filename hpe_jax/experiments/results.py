"""Writes what `train` and `evaluate` both leave in a run folder."""

import base64
import itertools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hpe_jax.datasets.faces import Faces
from hpe_jax.datasets.protocols import Fold
from hpe_jax.evaluation.metrics import (
    Scored,
    confusion_tables,
    pool,
    pose_grid,
    summarise,
    worst_rows,
)
from hpe_jax.files import write_csv, write_json
from hpe_jax.geometry.angles import ANGLES
from hpe_jax.geometry.directions import CLASS_NAMES, DIRECTIONS, direction
from hpe_jax.images import encode_image
from hpe_jax.reports.page import write_report

_WORST_FACES = 24
_MOST_GROUPS = 50  # with more, scores by group are left to predictions.csv


class Result(NamedTuple):
    folder: Path
    metrics: dict[str, Any]


def write_results(
    folder: Path,
    faces: Faces,
    tested: list[tuple[Fold, Scored]],
    edges: tuple[float, ...],
    extras: dict[str, Any],
) -> Result:
    """Pools the folds into metrics, predictions and the report. `extras` join the metrics."""
    rows = np.concatenate([fold.test for fold, _ in tested])
    numbers = np.concatenate([np.full(len(fold.test), fold.number) for fold, _ in tested])
    pooled = pool([scored for _, scored in tested])

    def by(keys: np.ndarray) -> dict[str, Any]:
        return {
            str(key): summarise(pooled.take(keys == key), faces.dataset, edges)
            for key in np.unique(keys)
        }

    groups = faces.group[rows]
    metrics = summarise(pooled, faces.dataset, edges) | extras
    metrics["folds"] = by(numbers)
    metrics["groups"] = by(groups) if len(np.unique(groups)) <= _MOST_GROUPS else {}
    metrics["confusion"] = confusion_tables(pooled, faces.dataset, edges)
    metrics["pose_grid"] = pose_grid(pooled, faces.dataset, edges)

    def line(place: int) -> dict[str, Any]:
        identity = {"name": str(faces.name[rows[place]]), "group": str(groups[place])}
        return identity | {"fold": int(numbers[place])} | _answers(*(c[place] for c in pooled))

    lines = (line(place).values() for place in range(len(rows)))
    write_csv(folder / "predictions.csv", itertools.chain([line(0)], lines))
    worst = worst_rows(pooled, edges, _WORST_FACES)
    thumbnails = [line(place) | {"jpeg": _thumbnail(faces.patch[rows[place]])} for place in worst]
    write_json(folder / "worst_faces.json", thumbnails)
    write_json(folder / "metrics.json", metrics)
    write_report(folder)
    return Result(folder, metrics)


def _answers(
    labels: np.ndarray, angles: np.ndarray, classes: np.ndarray, uncertainty: float
) -> dict[str, Any]:
    def degrees(value: float) -> float | None:
        return round(float(value), 4) if np.isfinite(value) else None

    cells: dict[str, Any] = {angle: degrees(angles[k]) for k, angle in enumerate(ANGLES)}
    cells |= {f"true_{angle}": degrees(labels[k]) for k, angle in enumerate(ANGLES)}
    if np.isfinite(uncertainty):
        cells["uncertainty"] = degrees(uncertainty)
    for angle, number in zip(ANGLES, classes, strict=True):
        if number >= 0:
            cells[f"{angle}_class"] = CLASS_NAMES[angle][number]
    if min(classes[:2]) >= 0:
        cells["direction"] = DIRECTIONS[direction(classes)]
    return cells


def _thumbnail(patch: np.ndarray) -> str:
    return base64.b64encode(encode_image(patch, ".jpg")).decode()
