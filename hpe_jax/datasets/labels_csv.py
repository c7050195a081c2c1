"""Users' own faces: a CSV with a face on each row, beside the images that it names."""

import collections
import hashlib
import itertools
import math
import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hpe_jax.datasets.faces import Face, Label, Source
from hpe_jax.datasets.locating import Locator
from hpe_jax.datasets.photos import File, digest_files, join, require_source
from hpe_jax.datasets.stamps import remembered
from hpe_jax.datasets.tables import Table
from hpe_jax.errors import HpeError
from hpe_jax.files import read_file
from hpe_jax.geometry.angles import ANGLES
from hpe_jax.images import LARGEST_IMAGE_FILE

BOX_COLUMNS = ("x", "y", "width", "height")
_GROUP_COLUMNS = ("group", "subject", "subject_id", "person", "person_id", "participant")


def open_source(source: Path | None, angle_unit: str | None = None) -> Source:
    path = require_source("csv", source)
    if path.is_dir():
        tables = [p for p in path.iterdir() if p.suffix.lower() == ".csv" and p.name[0] != "."]
        if len(tables) != 1:
            raise HpeError(f"{path} holds {len(tables)} CSV files. Give the one that lists faces.")
        (path,) = tables
    labels = read_labels(path, angle_unit)
    folder = f"{path.parent}"
    files = (os.path.join(folder, label.photo) for label in labels)  # noqa: PTH118
    photos = remembered(f"csv {path.parent!r}", files, lambda: digest_files(_photos(path, labels)))
    digest = hashlib.sha256(photos.encode())
    for label in labels:
        text = f"{label.name!r} {label.group!r} {label.box} {label.angles}"
        digest.update(text.encode() + label.landmarks.tobytes())
    names = [label.name for label in labels]
    return Source(digest.hexdigest(), lambda: (names, read_faces(path, labels)))


def read_faces(path: Path, labels: list[Label]) -> Iterator[Face]:
    return join(labels, _photos(path, labels), path)


def _photos(path: Path, labels: list[Label]) -> Iterator[File]:
    folder = path.parent
    for photo in dict.fromkeys(label.photo for label in labels):
        yield File(photo, file := folder / photo, read_file(file, LARGEST_IMAGE_FILE))


def read_labels(path: Path, angle_unit: str | None = None, need_angles: bool = True) -> list[Label]:
    if not path.is_file():
        raise HpeError(f"There is no file {path}. Give the CSV file as the source.")
    table = Table(path, "image")
    _check_columns(path, set(table.columns))
    present = itertools.takewhile(lambda n: f"x{n}" in table.columns, itertools.count(1))
    points = table.numbers([axis + str(number) for number in present for axis in "xy"])
    angles, boxes = _degrees(table, angle_unit), table.numbers(BOX_COLUMNS)
    if need_angles and np.isnan(angles).all():
        raise HpeError(f"{path} has no angles. Give them in columns named yaw, pitch or roll.")
    for row in np.flatnonzero(np.isnan(boxes).sum(axis=1) % 4)[:1].tolist():
        raise table.error(row, "a box needs all of x, y, width and height, or none.")
    locate, no_groups = Locator(path.parent), ("",) * len(table)
    groups = next(filter(None, map(table.columns.get, _GROUP_COLUMNS)), no_groups)
    seen: collections.Counter[str] = collections.Counter()
    spellings: dict[str, str] = {}  # Anna and anna are one person
    labels = []
    for row, (image, group, box, (yaw, pitch, roll)) in enumerate(
        zip(table.columns["image"], groups, boxes.tolist(), angles.tolist(), strict=True)
    ):
        if not image:
            raise table.error(row, "image is empty.")
        if not (photo := locate(image)):
            raise table.error(row, f"there is no file {image[:200]}, seen from {path.parent}.")
        seen[photo] += 1
        group = unicodedata.normalize("NFKC", group)
        labels.append(
            Label(
                photo if seen[photo] == 1 else f"{photo}#{seen[photo]}",
                photo,
                None if math.isnan(box[0]) else tuple(box),
                (yaw, pitch, roll),
                spellings.setdefault(group.casefold(), group) or photo,
                landmarks=points[row].reshape(-1, 2),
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


def _degrees(table: Table, unit: str | None) -> np.ndarray:
    angles = table.numbers(ANGLES)
    if unit is None and (small := _like_radians(np.abs(angles))):
        raise HpeError(
            f"In {table.path}, {small} are so small that they look like radians. Add "
            "--angle_unit=radians, or --angle_unit=degrees if they are not. All need one unit."
        )
    angles = np.degrees(angles) if unit == "radians" else angles
    for row, column in np.argwhere(np.abs(angles) > 360)[:1].tolist():
        raise table.error(
            row,
            f"{ANGLES[column]} is {angles[row, column]:g} degrees. Leave an unknown angle empty.",
        )
    return np.where(np.abs(angles) > 180, angles - np.copysign(360, angles), angles)


def _like_radians(sizes: np.ndarray) -> str | None:
    """The whole table, or one column but for a few values, such as 99 for unknown."""
    if 0 < np.nanmax(sizes, initial=0) <= 2 * np.pi:
        return "the angles"
    for angle, column in zip(ANGLES, sizes.T, strict=True):
        if (
            len(distinct := np.unique(column[column > 0])) >= 10
            and np.mean(distinct <= np.pi) >= 0.9
        ):
            return f"the values of {angle}"
    return None
