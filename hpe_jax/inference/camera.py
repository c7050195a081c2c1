"""A pinhole camera: the pose of an off-centre face against its axis, and where the head is."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from hpe_jax.errors import HpeError, require_within
from hpe_jax.inference.poses import Poses

FACE_METRES = 0.14  # the side of an adult's standard box


@dataclass(frozen=True)
class Camera:
    """Either the horizontal field of view in degrees, or fx, fy, cx and cy in pixels."""

    fov: float | None = None
    intrinsics: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if (self.fov is None) == (self.intrinsics is None):
            raise HpeError("Give a camera either its fov or its intrinsics.")
        if self.fov is not None:
            require_within("fov, in degrees,", self.fov, 4, 170)
            return
        values = np.asarray(self.intrinsics, float)
        if values.shape != (4,) or not np.isfinite(values).all() or values[:2].min() <= 0:
            raise HpeError("intrinsics takes four numbers of pixels: fx, fy, cx and cy.")

    def apply(self, poses: Poses, image_shape: tuple[int, ...]) -> Poses:
        """A network sees a face's turn from the line of sight, not from the camera's axis."""
        if self.fov is None:
            focal, centre = np.reshape(np.asarray(self.intrinsics), (2, 2))
        else:
            centre = np.array(image_shape[1::-1]) / 2
            focal = np.full(2, centre[0] / np.tan(np.radians(self.fov) / 2))
        right, down = ((poses.boxes[:, :2] + poses.boxes[:, 2:] / 2 - centre) / focal).T
        rays = np.column_stack([right, -down, np.ones_like(right)])
        depth = FACE_METRES * focal.mean() / poses.boxes[:, 2:].max(axis=1)
        # The shortest turn that takes z to the direction from the face to the camera.
        back = rays * (-1, -1, 1) / np.linalg.norm(rays, axis=1, keepdims=True)
        halfway = back + np.array([0, 0, 1])
        reflection = halfway[:, :, None] * halfway[:, None] / halfway[:, 2:, None] - np.eye(3)
        turned = poses.turned(reflection * (-1, -1, 1))
        return dataclasses.replace(turned, position=rays * depth[:, None])
