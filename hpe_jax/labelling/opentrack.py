"""Runs opentrack's head-pose network, from an ONNX file that the user gives."""

from functools import partial
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from hpe_jax.errors import HpeError
from hpe_jax.files import read_file
from hpe_jax.geometry.boxes import Box, cut_patch
from hpe_jax.geometry.rotations import MIRROR
from hpe_jax.onnx_sessions import LARGEST_GRAPH, open_session

_SIDE, _MARGIN = 129, 1.1
_TO_OUR_AXES = np.outer([1, -1, -1], [1, -1, -1])


class Opentrack:
    def __init__(self, path: Path, threads: int = 0) -> None:
        self._session = open_session(read_file(path, LARGEST_GRAPH), path, threads)
        inputs = {each.name: each.shape[1:] for each in self._session.get_inputs()}
        outputs = [each.name for each in self._session.get_outputs()]
        if inputs != {"x": [1, _SIDE, _SIDE]} or "quat" not in outputs:
            raise HpeError(f"{path} is not one of opentrack's head-pose networks.")

    def _crop(self, image: np.ndarray, box: Box, margin: float) -> np.ndarray:
        grey, _ = cut_patch(
            image, box, margin, _SIDE, partial(cv2.cvtColor, code=cv2.COLOR_RGB2GRAY)
        )
        return grey[None, None] / np.float32(255) - np.float32(0.5)

    def _rotation(self, crop: np.ndarray) -> np.ndarray:
        (quaternion,) = self._session.run(["quat"], {"x": np.ascontiguousarray(crop)})
        return Rotation.from_quat(quaternion[0]).as_matrix() * _TO_OUR_AXES

    def __call__(self, image: np.ndarray, box: Box) -> np.ndarray:
        """The rotation matrix, from one pass as its authors make it."""
        return self._rotation(self._crop(image, box, _MARGIN))

    def carefully(self, image: np.ndarray, box: Box) -> np.ndarray:
        """The mean over two crops and their mirror images."""
        crops = [self._crop(image, box, margin) for margin in (_MARGIN, 1.15 * _MARGIN)]
        views = [self._rotation(crop) for crop in crops]
        views += [self._rotation(crop[..., ::-1]) * MIRROR for crop in crops]
        return Rotation.from_matrix(np.stack(views)).mean().as_matrix()
