"""Runs opentrack's head-pose network, from an ONNX file that the user gives."""

import os
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from hpe_jax.errors import HpeError
from hpe_jax.geometry.boxes import Box, cut_patch

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

_SIDE, _MARGIN = 129, 1.1
_TO_OUR_AXES, _MIRROR = np.outer([1, -1, -1], [1, -1, -1]), np.outer([-1, 1, 1], [-1, 1, 1])


def open_network(path: Path, threads: int = 0) -> onnxruntime.InferenceSession:
    """With no count of threads, ONNX Runtime takes every core."""
    options, content = onnxruntime.SessionOptions(), path.read_bytes()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    try:
        return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    except Exception as error:  # its errors share no other base
        raise HpeError(f"{path} is damaged or is not an ONNX file.") from error


class Opentrack:
    def __init__(self, path: Path, threads: int = 0) -> None:
        self._session = open_network(path, threads)
        inputs = {each.name: each.shape[1:] for each in self._session.get_inputs()}
        outputs = [each.name for each in self._session.get_outputs()]
        if inputs != {"x": [1, _SIDE, _SIDE]} or "quat" not in outputs:
            raise HpeError(f"{path} is not one of opentrack's head-pose networks.")

    def _crop(self, image: np.ndarray, box: Box, margin: float) -> np.ndarray:
        grey = cv2.cvtColor(cut_patch(image, box, margin, _SIDE)[0], cv2.COLOR_RGB2GRAY)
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
        views += [self._rotation(crop[..., ::-1]) * _MIRROR for crop in crops]
        return Rotation.from_matrix(np.stack(views)).mean().as_matrix()
