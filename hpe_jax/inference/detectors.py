"""Finds faces, and gives each about the standard box."""

import logging
import threading
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from hpe_jax.errors import HpeError
from hpe_jax.files import user_path
from hpe_jax.geometry.boxes import restyle
from hpe_jax.inference import yunet

_log = logging.getLogger(__name__)


class Haar:
    """Viola and Jones's cascades, as in the paper: frontal, and either profile."""

    style = (0.825, 0.14)
    likely, sure = 5, np.inf  # overlapping windows that saw a face

    def __init__(self) -> None:
        self._own = threading.local()  # a cascade keeps the image that it is working on

    def __call__(self, image: np.ndarray, min_face: float, threads: int) -> np.ndarray:
        if not hasattr(self._own, "cascades"):
            folder: Any = cv2.data.haarcascades  # type: ignore[attr-defined]
            names = "frontalface_alt2", "profileface"
            self._own.cascades = [
                cv2.CascadeClassifier(f"{folder}haarcascade_{n}.xml") for n in names
            ]
        (frontal, profile), grey = self._own.cascades, cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        found = []
        for cascade, mirrored in ((frontal, False), (profile, False), (profile, True)):
            shown = cv2.flip(grey, 1) if mirrored else grey
            boxes, votes = cascade.detectMultiScale2(shown, 1.15, 2, minSize=[int(min_face)] * 2)
            for (x, y, width, height), count in zip(boxes, votes, strict=True):
                found.append(
                    (grey.shape[1] - x - width if mirrored else x, y, width, height, count)
                )
        return np.array(found, float).reshape(-1, 5)


Detector = Haar | yunet.YuNet


class Found(NamedTuple):
    boxes: np.ndarray  # [N, 4], the likeliest first
    likely: np.ndarray  # whether it counts, unless a pose network sees no face there
    sure: np.ndarray  # whether it counts even so


def open_detector(name: str | Path | None) -> Detector | None:
    kind = str(name).lower()
    if kind == "none":
        return None
    if kind == "haar":
        return Haar()
    if kind == "yunet":
        try:
            return yunet.YuNet(yunet.fetch())
        except HpeError as error:
            _log.warning(
                "%s Using Haar cascades, which are slower and miss more faces. For YuNet, give "
                "the path of %s as the detector.",
                *(error, yunet.FILE),
            )
            return Haar()
    if not (path := user_path(str(name))).is_file():
        raise HpeError(f"There is no detector {path}. Give yunet, haar, none or a YuNet file.")
    return yunet.YuNet(path)


def detect(detector: Detector, image: np.ndarray, min_face: float, threads: int) -> Found:
    rows = detector(image, min_face, threads)
    rows = rows[np.array(cv2.dnn.NMSBoxes(rows[:, :4].tolist(), rows[:, 4].tolist(), 0, 0.3), int)]
    boxes = np.array([restyle(row[:4], *detector.style) for row in rows]).reshape(-1, 4)
    return Found(boxes, rows[:, 4] >= detector.likely, rows[:, 4] >= detector.sure)
