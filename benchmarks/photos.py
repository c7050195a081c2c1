"""Whole photos with their labels, as the benchmarks need them."""

import dataclasses
import itertools
from typing import Any

import cv2
import numpy as np

from hpe_jax.datasets.faces import Face, Source


def by_name(source: Source, count: int | None = None) -> list[Face]:
    return sorted(itertools.islice(source.read()[1], count), key=lambda face: face.label.name)


def relabel(face: Face, scale: float, shift: Any) -> Face:
    """With the box and landmarks scaled about the origin and then shifted."""
    x, y, width, height = np.multiply(face.box, scale)
    box, points = (x + shift[0], y + shift[1], width, height), face.label.landmarks * scale + shift
    return face._replace(label=dataclasses.replace(face.label, box=box, landmarks=points))


def shrunk(face: Face, pixels: int) -> Face:
    scale = pixels / face.box[2]
    image = cv2.resize(face.image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return relabel(face._replace(image=image), scale, (0, 0))
