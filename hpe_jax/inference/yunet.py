"""The YuNet face detector (Wu, Peng and Yu 2023), on ONNX Runtime."""

import hashlib
import itertools
from pathlib import Path

import cv2
import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper

from hpe_jax.cache import cached
from hpe_jax.errors import HpeError
from hpe_jax.files import read_file
from hpe_jax.onnx_sessions import LARGEST_GRAPH, Runner

REPOSITORY, FILE = "opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx"
SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"
_STRIDES = (8, 16, 32)
_OUTPUTS = [f"{kind}_{stride}" for stride in _STRIDES for kind in ("cls", "obj", "bbox")]
_LEAST_SCORE = 0.3
_SMALLEST, _LARGEST = 24, 256  # pixels of the faces that it finds well
_TILE = 1280  # the side of the largest picture that it is given, which bounds its memory


def fetch() -> Path:
    """The official file. Only the first call needs the network."""
    return cached(f"detectors/{FILE}", _download, _verified)


def _download(path: Path) -> None:
    from huggingface_hub import hf_hub_download

    try:
        content = Path(hf_hub_download(REPOSITORY, FILE, token=False)).read_bytes()
    except Exception as error:  # its errors, and its HTTP client's, share no other base
        raise HpeError(f"YuNet could not be downloaded from {REPOSITORY}.") from error
    path.write_bytes(content)
    try:
        _verified(path)
    except ValueError as error:
        raise HpeError(f"The YuNet in {REPOSITORY} does not have the expected SHA-256.") from error


def _verified(path: Path) -> Path:
    if hashlib.sha256(path.read_bytes()).hexdigest() != SHA256:
        raise ValueError(path)
    return path


def _for_any_size(path: Path) -> bytes:
    """The file's graph takes 640x640 floats. This one takes uint8 planes of any size."""
    try:
        graph = (model := onnx.load_from_string(read_file(path, LARGEST_GRAPH))).graph
        kept = [{each.name: each for each in graph.output}[name].name for name in _OUTPUTS]
    except (KeyError, DecodeError) as error:
        raise HpeError(f"{path} is damaged or is not a YuNet file such as {FILE}.") from error
    kinds, planes = onnx.TensorProto, graph.input[0].name
    graph.node.insert(0, helper.make_node("Cast", ["pixels"], [planes], to=kinds.FLOAT))
    del graph.input[:], graph.output[:], graph.value_info[:]
    graph.input.append(helper.make_tensor_value_info("pixels", kinds.UINT8, [1, 3, "h", "w"]))
    graph.output.extend(helper.make_tensor_value_info(name, kinds.FLOAT, None) for name in kept)
    return model.SerializeToString()


class YuNet:
    style = (0.79, 0.118)  # the standard box in this one's sides, as `restyle` takes it
    likely, sure = 0.65, 0.85

    def __init__(self, path: Path) -> None:
        self._run = Runner(_for_any_size(path), path)

    def __call__(self, image: np.ndarray, min_face: float, threads: int) -> np.ndarray:
        """Rows of x, y, width, height and score, from ever smaller copies of the image."""
        found, level, scale = [], image, _SMALLEST / min_face
        while True:
            size = np.maximum(np.round(np.multiply(image.shape[1::-1], scale)), 1).astype(int)
            while 2 * size[0] <= level.shape[1] + 2 and min(level.shape[:2]) > 1:
                level = cv2.resize(level, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            if level.shape[1::-1] != tuple(size):
                level = cv2.resize(level, size.tolist())
            found.append(self._in_tiles(level, threads) / (scale, scale, scale, scale, 1))
            if size.min() <= _LARGEST * 0.75:  # a face may be larger than the frame
                return np.concatenate(found)
            scale /= 4

    def _in_tiles(self, image: np.ndarray, threads: int) -> np.ndarray:
        """Tiles overlap by enough for any face that is too small for the next copy."""
        (height, width), found, overlap = image.shape[:2], [], _LARGEST // 2
        starts = (range(0, max(side - overlap, 1), _TILE - overlap) for side in (width, height))
        for corner in itertools.product(*starts):
            (x, y), inner = corner, np.add(corner, _TILE) < (width, height)
            faces = self._once(image[y : y + _TILE, x : x + _TILE], threads)
            cut = (faces[:, :2] < 4) & np.greater(corner, 0)
            cut |= (faces[:, :2] + faces[:, 2:4] > _TILE - 4) & inner
            found.append(faces[~cut.any(axis=1)] + (x, y, 0, 0, 0))
        return np.concatenate(found)

    def _once(self, image: np.ndarray, threads: int) -> np.ndarray:
        height, width = image.shape[:2]
        planes = np.zeros((1, 3, height + -height % 32, width + -width % 32), np.uint8)
        planes[0, ::-1, :height, :width] = cv2.split(image)
        outputs, found = self._run(planes, threads), []
        for stride in _STRIDES:
            scores = np.sqrt(outputs[f"cls_{stride}"] * outputs[f"obj_{stride}"]).ravel()
            if len(cells := np.flatnonzero(scores > _LEAST_SCORE)):
                raw = outputs[f"bbox_{stride}"][0, cells]
                row, column = np.divmod(cells, planes.shape[3] // stride)
                centres, sizes = np.column_stack([column, row]) + raw[:, :2], np.exp(raw[:, 2:])
                boxes = stride * np.hstack([centres - sizes / 2, sizes])
                found.append(np.column_stack([boxes, scores[cells]]))
        return np.concatenate([np.zeros((0, 5)), *found])
