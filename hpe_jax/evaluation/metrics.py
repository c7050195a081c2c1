"""Scores, as plain JSON values. Each face counts once, and a missing label is left out."""

from typing import Any, NamedTuple

import numpy as np

from hpe_jax.datasets.catalog import Dataset
from hpe_jax.geometry.angles import ANGLES
from hpe_jax.geometry.directions import CLASS_NAMES, DIRECTIONS, classify, direction
from hpe_jax.geometry.rotations import geodesic, to_matrix, wrap


class Scored(NamedTuple):
    """Predictions beside their labels, a row a face, in the labels' Euler order."""

    labels: np.ndarray  # [N, 3]
    angles: np.ndarray  # [N, 3]; NaN where the model gives none
    classes: np.ndarray  # [N, 3]; -1 where it gives none
    uncertainty: np.ndarray  # [N]; NaN where it gives none

    def take(self, rows: np.ndarray) -> "Scored":
        return Scored(*(column[rows] for column in self))

    @property
    def errors(self) -> np.ndarray:
        """Absolute degrees, the short way round; NaN where there is no label or prediction."""
        return np.abs(wrap(self.angles.astype(np.float64) - self.labels))


def pool(parts: list[Scored]) -> Scored:
    return Scored(*map(np.concatenate, zip(*parts, strict=True)))


def snap(degrees: np.ndarray, classes: tuple[int, ...]) -> np.ndarray:
    """The index of the nearest class."""
    return np.abs(degrees[:, None] - np.array([classes])).argmin(axis=1)


def rotation_errors(scored: Scored, dataset: Dataset) -> np.ndarray:
    """Degrees between the true and the predicted rotation; NaN where either lacks an angle."""
    return geodesic(*(to_matrix(a, dataset.euler_order) for a in (scored.labels, scored.angles)))


def summarise(scored: Scored, dataset: Dataset, edges: tuple[float, ...]) -> dict[str, Any]:
    """Metric, then angle. Degrees for errors, and per cent for the rest."""
    summary: dict[str, Any] = {"count": len(scored.labels), "mae": {}}
    for angle, (errors, labels, angles) in _angle_columns(scored).items():
        apart = np.abs(snap(labels, dataset.classes[angle]) - snap(angles, dataset.classes[angle]))
        values = {
            "mae": errors.mean(),
            "std": errors.std(),
            "rmse": np.sqrt(np.mean(errors**2)),
            "accuracy": 100 * np.mean(apart == 0),
            "within_15": 100 * np.mean(errors <= 15),
            "within_one_class": 100 * np.mean(apart <= 1),
        }
        for metric, value in values.items():
            summary.setdefault(metric, {})[angle] = float(value)
    if (whole := np.isfinite(turns := rotation_errors(scored, dataset))).any():
        summary["geodesic"] = float(turns[whole].mean())
        if np.isfinite(radii := scored.uncertainty[whole]).all():
            summary["uncertainty"] = float(np.median(radii))
            summary["coverage"] = float(100 * np.mean(turns[whole] <= radii))
    for name, (truth, guess, classes) in _class_columns(scored, edges).items():
        summary.setdefault("class_accuracy", {})[name] = float(100 * np.mean(truth == guess))
        summary.setdefault("per_class_accuracy", {})[name] = {
            classes[number]: float(100 * np.mean(guess[truth == number] == number))
            for number in np.unique(truth)
        }
    return summary


def confusion_tables(scored: Scored, dataset: Dataset, edges: tuple[float, ...]) -> dict[str, Any]:
    """Counts, with a row for each true class and a column for each predicted one."""
    columns: dict[str, tuple[np.ndarray, np.ndarray, tuple[Any, ...]]] = {}
    for angle, (_, labels, angles) in _angle_columns(scored).items():
        classes = dataset.classes[angle]
        columns[angle] = snap(labels, classes), snap(angles, classes), classes
    columns |= {f"{name} class": each for name, each in _class_columns(scored, edges).items()}
    tables = {}
    for name, (truth, guess, names) in columns.items():
        counts = np.bincount(truth * len(names) + guess, minlength=len(names) ** 2)
        tables[name] = {"classes": list(names), "counts": counts.reshape(len(names), -1).tolist()}
    return tables


def pose_grid(scored: Scored, dataset: Dataset, edges: tuple[float, ...]) -> dict[str, Any]:
    """Mean error in each cell of true pitch (rows) and yaw (columns); None where it has no face."""
    yaws, pitches = dataset.classes["yaw"], dataset.classes["pitch"]
    cell = snap(scored.labels[:, 1], pitches) * len(yaws) + snap(scored.labels[:, 0], yaws)
    placed = np.isfinite(scored.labels[:, :2]).all(axis=1)
    errors, mistakes = scored.errors, class_mistakes(scored, edges)
    measures = {f"{angle} MAE, degrees": errors[:, k] for k, angle in enumerate(ANGLES)}
    measures |= {f"{angle} class wrong, %": 100 * mistakes[:, k] for k, angle in enumerate(ANGLES)}
    grids = {}
    for name, values in measures.items():
        if (use := placed & np.isfinite(values)).any():
            counts = np.bincount(cell[use], minlength=len(pitches) * len(yaws))
            means = np.bincount(cell[use], values[use], len(counts)) / np.maximum(counts, 1)
            cells = np.where(counts > 0, means.round(2).astype(object), np.array(None))
            grids[name] = cells.reshape(len(pitches), -1).tolist()
    return {"yaw": list(yaws), "pitch": list(pitches), "errors": grids}


def class_mistakes(scored: Scored, edges: tuple[float, ...]) -> np.ndarray:
    """[N, 3]: 1 for a wrong class, 0 for a right one, and NaN where there is none to judge."""
    judged = (scored.classes >= 0) & np.isfinite(scored.labels)
    return np.where(judged, scored.classes != classify(scored.labels, edges), np.nan)


def worst_rows(scored: Scored, edges: tuple[float, ...], count: int) -> np.ndarray:
    """By the sum of errors; for a classifier, of the wrongly classed angles' sizes."""
    wrong_by = class_mistakes(scored, edges) * (np.abs(scored.labels) + 1)
    badness = np.nansum(scored.errors if np.isfinite(scored.errors).any() else wrong_by, axis=1)
    order = np.argsort(-badness, kind="stable")[:count]
    return order[badness[order] > 0]


def _angle_columns(scored: Scored) -> dict[str, tuple[np.ndarray, ...]]:
    """Errors, labels and predictions of each angle that has any."""
    errors = scored.errors
    return {
        angle: (errors[known, k], scored.labels[known, k], scored.angles[known, k])
        for k, angle in enumerate(ANGLES)
        if (known := np.isfinite(errors[:, k])).any()
    }


def _class_columns(
    scored: Scored, edges: tuple[float, ...]
) -> dict[str, tuple[np.ndarray, np.ndarray, tuple[Any, ...]]]:
    """True classes, predicted classes and their names, for each angle and the nine directions."""
    truth, judged = classify(scored.labels, edges), np.isfinite(class_mistakes(scored, edges))
    columns: dict[str, tuple[np.ndarray, np.ndarray, tuple[Any, ...]]] = {
        angle: (truth[known, k], scored.classes[known, k], CLASS_NAMES[angle])
        for k, angle in enumerate(ANGLES)
        if (known := judged[:, k]).any()
    }
    if (both := judged[:, :2].all(axis=1)).any():
        columns["direction"] = direction(truth[both]), direction(scored.classes[both]), DIRECTIONS
    return columns
