"""The estimator's result."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpe_jax.errors import HpeError, require_choice
from hpe_jax.geometry.directions import DIRECTIONS, classify, direction
from hpe_jax.geometry.rotations import to_angles, to_matrix

# Each frame's axes, as rows in ours.
FRAMES = {
    "opengl": np.eye(3),  # ours: x right, y up, z towards the viewer
    "opencv": np.diag([1.0, -1, -1]),  # x right, y down, z away
    "ros": np.array([[0.0, 0, -1], [-1, 0, 0], [0, 1, 0]]),  # x away, y left, z up
}


@dataclass(frozen=True, eq=False)
class Poses:
    """The faces of one picture. Each array has an entry a face, and NaN for what a model lacks.

    Angles are in degrees, as seen in the image: +yaw turns the nose to the image's left, +pitch
    lifts it, and +roll is clockwise.
    """

    boxes: np.ndarray  # [N, 4]: x, y, width and height in pixels
    angles: np.ndarray  # [N, 3]: yaw, pitch and roll
    rotation: np.ndarray  # [N, 3, 3], with x right, y up and z towards the viewer
    uncertainty: np.ndarray  # the degrees of rotation that hold the truth nine times in ten
    reliable: np.ndarray  # whether the pose is in the model's range, and the model is sure of it
    face: np.ndarray  # numbers from 0; in a stream, a face keeps its own
    raw_angles: np.ndarray  # in a stream, before smoothing
    raw_rotation: np.ndarray
    apparent: np.ndarray  # the rotation before a camera or a neutral pose changed it, for drawing
    classes: np.ndarray | None = None  # [N, 3], from a classifier; -1 where it gives none
    position: np.ndarray | None = None  # [N, 3], given a camera: metres right, up and forward
    frame: int = 0
    time: float | None = None  # seconds since a stream's first frame
    euler_order: str = "xyz"  # but for a model that lacks an angle, which keeps its own
    class_edges: tuple[float, ...] = (-15.0, 15.0)

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, which: Any) -> "Poses":
        """Some of the faces: by a number, a slice, a list or a mask."""
        rows = np.atleast_1d(np.arange(len(self))[which])
        arrays = {k: v[rows] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return dataclasses.replace(self, **arrays)

    def __repr__(self) -> str:
        names = "yaw", "pitch", "roll", "uncertainty"
        parts = (f"{name}={getattr(self, name).astype(float).round(1).tolist()}" for name in names)
        return f"Poses({', '.join(parts)})"

    @property
    def yaw(self) -> np.ndarray:
        return self.angles[:, 0]

    @property
    def pitch(self) -> np.ndarray:
        return self.angles[:, 1]

    @property
    def roll(self) -> np.ndarray:
        return self.angles[:, 2]

    @property
    def quaternion(self) -> np.ndarray:
        """[N, 4]: x, y, z and w, with w never negative."""
        from scipy.spatial.transform import Rotation  # slow to import

        if not len(self) or np.isnan(self.rotation).any():
            return np.full((len(self), 4), np.nan)
        return Rotation.from_matrix(self.rotation).as_quat(canonical=True)

    @property
    def direction(self) -> list[str]:
        """One of nine, such as LU for left and up, or CC; empty where yaw or pitch is missing."""
        classes = self.classes
        if classes is None:
            classes = np.where(np.isnan(self.angles), -1, classify(self.angles, self.class_edges))
        return [DIRECTIONS[direction(each)] if min(each[:2]) >= 0 else "" for each in classes]

    def rotation_in(self, frame: str) -> np.ndarray:
        """The rotations in the axes of `opencv` or `ros`. A frontal face is still the identity."""
        require_choice("frame", frame, FRAMES)
        return FRAMES[frame] @ self.rotation @ FRAMES[frame].T

    def relative_to(self, neutral: Any) -> "Poses":
        """As turns from a neutral pose: yaw, pitch and roll, a matrix, or a matrix a face."""
        return self.turned(as_rotation(neutral, self.euler_order).mT)

    def turned(self, turns: np.ndarray) -> "Poses":
        """With each rotation, smoothed and raw, followed by another."""
        rotation, raw = turns @ self.rotation, turns @ self.raw_rotation
        angles, raw_angles = self.angles_of(np.stack([rotation, raw]))
        return dataclasses.replace(
            self, rotation=rotation, angles=angles, raw_rotation=raw, raw_angles=raw_angles
        )

    def angles_of(self, rotations: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(self.angles), np.nan, to_angles(rotations, self.euler_order))


def as_rotation(pose: Any, order: str = "xyz") -> np.ndarray:
    try:
        values = np.asarray(pose.rotation if isinstance(pose, Poses) else pose, float)
    except (TypeError, ValueError):
        values = np.zeros(0)
    matrix = to_matrix(values, order) if values.shape == (3,) else values
    if matrix.shape[-2:] != (3, 3) or not np.allclose(matrix @ matrix.mT, np.eye(3), atol=0.01):
        raise HpeError("A neutral pose is yaw, pitch and roll, or a 3x3 rotation matrix.")
    return matrix
