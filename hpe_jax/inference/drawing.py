"""Draws poses on pictures, and writes the pictures as files."""

import contextlib
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from hpe_jax.files import atomic
from hpe_jax.inference.poses import Poses

_AXES = (255, 70, 70), (70, 220, 70), (60, 140, 255)  # the head's x, y, and z along the nose
_RELIABLE, _DOUBTFUL = (255, 255, 255), (255, 170, 40)
_TICKS = 90_000  # a second, in a written video


def _caption(poses: Poses, row: int) -> str:
    angles = zip("ypr", poses.angles[row], strict=True)
    parts = [f"{letter}{round(angle):+d}" for letter, angle in angles if not np.isnan(angle)]
    return " ".join([f"#{poses.face[row]}", *(parts or [poses.direction[row]])])


def draw(image: np.ndarray, poses: Poses) -> np.ndarray:
    """A copy of an RGB image with each face's box, axes and angles. An unreliable one is orange."""
    image, font = image.copy(), cv2.FONT_HERSHEY_SIMPLEX
    for row, box in enumerate(poses.boxes):
        corner, size = box.reshape(2, 2)
        colour, line = _RELIABLE if poses.reliable[row] else _DOUBTFUL, int(size[0] / 190) + 1
        cv2.rectangle(image, box.round().astype(int), colour, line)
        if not np.isnan(poses.apparent[row]).any():
            centre = corner + size / 2
            tips = (centre + poses.apparent[row, :2].T * size * (0.5, -0.5)).astype(int)
            for axis in np.argsort(poses.apparent[row, 2]):  # the nearest last
                cv2.line(image, centre.astype(int), tips[axis], _AXES[axis], line + 1, cv2.LINE_AA)
        text, scale = _caption(poses, row), max(size[0] / 330, 0.33)
        (width, height), under = cv2.getTextSize(text, font, scale, line)
        x = int(max(min(corner[0], image.shape[1] - width - 4), 0))
        y = int(max(corner[1], height + under + 4))
        cv2.rectangle(image, (x, y - height - under - 4), (x + width + 4, y), (20, 20, 20), -1)
        cv2.putText(image, text, (x + 2, y - under - 1), font, scale, colour, line, cv2.LINE_AA)
    return image


@contextlib.contextmanager
def video_writer(path: Path) -> Iterator[Callable[[np.ndarray, float], None]]:
    """Yields a function of a frame and its time. However that ends, the H.264 file is whole."""
    import av

    stack, opened = contextlib.ExitStack(), list[Any]()

    def write(image: np.ndarray, time: float) -> None:
        if not opened:
            file = stack.enter_context(av.open(f"file:{stack.enter_context(atomic(path))}", "w"))
            stream = file.add_stream("libx264", 30, {"preset": "veryfast", "crf": "20"})
            codec = stream.codec_context
            codec.height, codec.width = (side + side % 2 for side in image.shape[:2])
            stream.time_base = codec.time_base = Fraction(1, _TICKS)
            stack.callback(lambda: file.mux(stream.encode()))
            opened.extend([file, stream])
        frame = av.VideoFrame.from_ndarray(image, "rgb24")
        frame.pts, frame.time_base = round(time * _TICKS), Fraction(1, _TICKS)
        opened[0].mux(opened[1].encode(frame))

    try:
        yield write
    finally:
        stack.close()  # told of no error, so the frames so far are kept
