"""AFLW: an SQLite database and three folders of photos, unpacked or in their four archives."""

import collections
import contextlib
import math
import re
import sqlite3
from pathlib import Path, PurePosixPath

import numpy as np

from hpe_jax.datasets.faces import Label, Source
from hpe_jax.datasets.photos import File, open_photos, require_source
from hpe_jax.errors import HpeError
from hpe_jax.geometry.landmarks import LANDMARKS

_DATABASE = "aflw.sqlite"
_PHOTO = re.compile(r"image\d+\.(jpe?g|png)", re.IGNORECASE)
_UNREADABLE = "2/image09437.jpg"  # as it is shipped
# A face may have several boxes. That of type 1, computed from the landmarks, comes last and stays.
_FACES = """
    SELECT face_id, filepath, x, y, w, h, yaw, pitch, roll FROM Faces
    JOIN FaceImages USING (file_id, db_id) JOIN FacePose USING (face_id)
    JOIN FaceRect USING (face_id) ORDER BY FaceRect.annot_type_id = 1
"""
_POINTS = "SELECT face_id, feature_id, x, y FROM FeatureCoords"


def open_source(source: Path | None) -> Source:
    source = require_source("aflw", source)
    if source.name.lower() in (_DATABASE, "aflw-db.tar.gz") and source.is_file():
        source = source.parent
    sources = [source, *sorted(source.glob("aflw-*.tar.gz"))]

    def photo_key(path: PurePosixPath) -> str | None:
        return f"{path.parent.name}/{path.name}".lower() if _PHOTO.fullmatch(path.name) else None

    def label_key(path: PurePosixPath) -> str | None:
        return _DATABASE if path.name.lower() == _DATABASE else None

    # Among 21,000 photos from the web, one harmless JPEG warning must not stop the whole set.
    return open_photos("aflw", sources, photo_key, label_key, _labels, strict=False)


def _degrees(radians: float | None) -> float:
    undefined = radians is None or radians < -6.28  # the authors write -2 pi
    return math.nan if undefined else math.degrees(radians or 0)


def _labels(files: dict[str, File]) -> list[Label]:
    try:
        with contextlib.closing(sqlite3.connect(":memory:")) as database:
            database.deserialize(files[_DATABASE].content or b"empty")
            return _read(database)
    except (sqlite3.Error, TypeError, ValueError, IndexError, AttributeError) as error:
        raise HpeError(f"{files[_DATABASE].path} is damaged or is not AFLW's ({error}).") from error


def _read(database: sqlite3.Connection) -> list[Label]:
    faces = {row[0]: row[1:] for row in database.execute(_FACES)}
    points: dict[int, np.ndarray] = collections.defaultdict(lambda: np.full((LANDMARKS, 2), np.nan))
    for face, feature, x, y in database.execute(_POINTS):
        points[face][feature - 1] = x, y
    return [
        Label(
            f"face{face:05d}",
            photo.lower(),
            (float(x), float(y), float(width), float(height)),
            (_degrees(yaw), _degrees(pitch), -_degrees(roll)),
            photo,
            landmarks=points[face],
        )
        for face, (photo, x, y, width, height, yaw, pitch, roll) in faces.items()
        if photo != _UNREADABLE
    ]
