"""Poses as rows of CSV or JSON Lines, written as they come."""

import csv
import json
import math
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from hpe_jax.files import as_text
from hpe_jax.geometry.angles import ANGLES
from hpe_jax.inference.poses import Poses

_FIRST = ("source", "frame", "face", "x", "y", "width", "height", *ANGLES, "uncertainty", "time")
COLUMNS = (*_FIRST, "direction", "reliable", *(f"raw_{angle}" for angle in ANGLES))
POSITION = ("right_m", "up_m", "forward_m")


def _numbers(values: np.ndarray, digits: int) -> list[list[float | None]]:
    rounded = (values.astype(float).round(digits) + 0.0).tolist()  # adding turns -0 into 0
    return [[None if math.isnan(number) else number for number in row] for row in rounded]


def as_rows(source: str, poses: Poses) -> list[dict[str, Any]]:
    columns = poses.boxes, poses.angles, poses.uncertainty, poses.raw_angles
    time, rows = None if poses.time is None else round(poses.time, 4), []
    for face, (*numbers, yaw, pitch, roll), direction, reliable in zip(
        poses.face.tolist(),
        _numbers(np.column_stack(columns), 2),
        poses.direction,
        poses.reliable.tolist(),
        strict=True,
    ):
        cells = (
            source,
            poses.frame,
            face,
            *numbers,
            time,
            direction,
            int(reliable),
            yaw,
            pitch,
            roll,
        )
        rows.append(dict(zip(COLUMNS, cells, strict=True)))
    if poses.position is not None:
        for row, position in zip(rows, _numbers(poses.position, 3), strict=True):
            row.update(zip(POSITION, position, strict=True))
    return rows


def holds_only_poses(path: Path) -> bool:
    """Whether it is empty or starts as ours do, so that replacing it loses nothing else."""
    with path.open("rb") as file:
        start = file.read(100)
    return not start or start.startswith((",".join(_FIRST).encode(), b'{"source": '))


class RowWriter:
    def __init__(self, file: TextIO, as_json: bool, positions: bool) -> None:
        self._file, self._csv = file, None if as_json else csv.writer(file, lineterminator="\n")
        if self._csv:
            self._csv.writerow(COLUMNS + POSITION * positions)

    def __call__(self, source: str, poses: Poses) -> None:
        if self._csv:
            self._csv.writerows(row.values() for row in as_rows(as_text(source), poses))
        else:
            quaternions = _numbers(poses.quaternion, 6)
            for row, q, matrix in zip(
                as_rows(source, poses), quaternions, poses.rotation, strict=True
            ):
                row |= {"quaternion": q, "rotation": _numbers(matrix, 6)}
                self._file.write(json.dumps(row) + "\n")
        self._file.flush()
