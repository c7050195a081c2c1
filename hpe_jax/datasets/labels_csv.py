"""Users' own faces: a CSV with a face on each row, beside the images that it names."""

import collections
import hashlib
import itertools
import math
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hpe_jax.datasets.faces import Face, Label, Source
from hpe_jax.datasets.photos import File, digest_files, join, require_source
from hpe_jax.datasets.tables import Row, read_table
from hpe_jax.errors import HpeError
from hpe_jax.geometry.angles import ANGLES

BOX_COLUMNS = ("x", "y", "width", "height")


def open_source(source: Path | None, angle_unit: str | None = None) -> Source:
    path = require_source("csv", source)
    labels = read_labels(path, angle_unit)
    digest = hashlib.sha256(digest_files(_photos(path, labels)).encode())
    for label in labels:
        text = f"{label.name!r} {label.group!r} {label.box} {label.angles}"
        digest.update(text.encode() + label.landmarks.tobytes())
    names = [label.name for label in labels]
    return Source(digest.hexdigest(), lambda: (names, read_faces(path, labels)))


def read_faces(path: Path, labels: list[Label]) -> Iterator[Face]:
    return join(labels, _photos(path, labels), path)


def _photos(path: Path, labels: list[Label]) -> Iterator[File]:
    for photo in dict.fromkeys(label.photo for label in labels):
        if not (file := path.parent / photo).is_file():
            raise HpeError(f"{path} names {photo}, but there is no file {file}.")
        yield File(photo, file, file.read_bytes())


def read_labels(path: Path, angle_unit: str | None = None, need_angles: bool = True) -> list[Label]:
    rows = read_table(path, "image")
    _check_columns(path, set(rows[0].cells))
    present = itertools.takewhile(lambda n: f"x{n}" in rows[0].cells, itertools.count(1))
    points = [axis + str(number) for number in present for axis in "xy"]
    angles = _degrees(path, rows, angle_unit)
    if need_angles and np.isnan(angles).all():
        raise HpeError(f"{path} has no angles. Give them in columns named yaw, pitch or roll.")
    seen: collections.Counter[str] = collections.Counter()
    spellings: dict[str, str] = {}  # Anna and anna are one person
    labels = []
    for row, (yaw, pitch, roll) in zip(rows, angles.tolist(), strict=True):
        if not (photo := row.cells["image"].replace("\\", "/").removeprefix("./")):
            raise row.error("image is empty.")
        x, y, width, height = box = tuple(map(row.number, BOX_COLUMNS))
        if 0 < (empty := sum(map(math.isnan, box))) < 4:
            raise row.error("a box needs all of x, y, width and height, or none.")
        seen[photo] += 1
        group = unicodedata.normalize("NFKC", row.cells.get("group", ""))
        labels.append(
            Label(
                photo if seen[photo] == 1 else f"{photo}#{seen[photo]}",
                photo,
                None if empty else (x, y, width, height),
                (yaw, pitch, roll),
                spellings.setdefault(group.casefold(), group) or photo,
                landmarks=np.array([row.number(name) for name in points]).reshape(-1, 2),
            )
        )
    return labels


def _check_columns(path: Path, names: set[str]) -> None:
    """Refuses columns that would be ignored though they seem meant for us."""
    for angle in set(ANGLES) - names:
        if alike := sorted(name for name in names if name.startswith(angle)):
            raise HpeError(f"{path} has a column {alike[0]!r}. Name it {angle}.")
    corners = {"xmin", "x_min", "left", "bbox", "box"} & names
    if {"x1", "y1", "x2", "y2"} <= names and "x3" not in names:
        corners.add("x1")
    if corners and not names.issuperset(BOX_COLUMNS):
        raise HpeError(
            f"{path} seems to give boxes in {min(corners)!r} and its like. Give them as x, y, "
            "width and height."
        )


def _degrees(path: Path, rows: list[Row], unit: str | None) -> np.ndarray:
    angles = np.array([[row.number(angle) for angle in ANGLES] for row in rows])
    if unit is None and 0 < np.nanmax(np.abs(angles), initial=0) <= 2 * np.pi:
        raise HpeError(
            f"No angle in {path} is above 6.3, so they look like radians. Add "
            "--angle_unit=radians, or --angle_unit=degrees if they are not."
        )
    angles = np.degrees(angles) if unit == "radians" else angles
    for place, column in np.argwhere(np.abs(angles) > 360)[:1]:
        raise rows[place].error(
            f"{ANGLES[column]} is {angles[place, column]:g} degrees. Leave an unknown angle empty."
        )
    return np.where(np.abs(angles) > 180, angles - np.copysign(360, angles), angles)
