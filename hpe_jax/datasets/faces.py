"""The one record type of every data set, and a data set as arrays."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hpe_jax.datasets.catalog import Dataset
from hpe_jax.datasets.patches import Patches
from hpe_jax.errors import HpeError
from hpe_jax.geometry.angles import ANGLES
from hpe_jax.geometry.boxes import Box


@dataclass(frozen=True)
class Label:
    """What the original files say of a face, with signs already converted."""

    name: str  # unique within the data set
    photo: str  # its file's name within the data set
    box: Box | None  # in the data set's own style; None for the whole photo
    angles: tuple[float, float, float]  # NaN where the data has none
    group: str  # the subject or photo, which a split never divides
    series: int = 0  # which recording of the subject, from 1; 0 where there are none
    # In the photo's pixels, NaN where hidden. A data set has one count of them throughout.
    landmarks: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))


class Face(NamedTuple):
    label: Label
    image: np.ndarray  # the whole photo, RGB uint8
    photo_hash: int  # of the photo's file

    @property
    def box(self) -> Box:
        return self.label.box or (0, 0, self.image.shape[1], self.image.shape[0])


class Source(NamedTuple):
    """Original files, opened."""

    digest: str  # of their content, which keys the cache
    read: Callable[[], tuple[list[str], Iterator[Face]]]  # names in order, and faces in any order


class Faces(NamedTuple):
    """A prepared data set: a row a face."""

    dataset: Dataset
    digest: str  # of the source's content
    patch: Patches
    name: np.ndarray
    group: np.ndarray
    series: np.ndarray
    box: np.ndarray  # [N, 4]: the square in the photo that is the patch's middle
    photo_size: np.ndarray  # [N, 2] width, height; with the box it tells which pixels are padding
    photo_hash: np.ndarray
    angles: np.ndarray  # [N, 3]
    landmarks: np.ndarray  # [N, count, 2] in the patch's pixels

    @property
    def labelled_angles(self) -> tuple[str, ...]:
        known = np.isfinite(self.angles).any(axis=0)
        return tuple(angle for angle, has in zip(ANGLES, known, strict=True) if has)

    def only(self, angles: tuple[str, ...]) -> "Faces":
        """With the labels of other angles masked."""
        return self._replace(angles=np.where(np.isin(ANGLES, angles), self.angles, np.nan))

    def require_angles(self, wanted: tuple[str, ...]) -> tuple[str, ...]:
        """The wanted angles in the standard order; all that the data has if none are named."""
        present = self.labelled_angles
        if missing := [angle for angle in wanted if angle not in present]:
            raise HpeError(
                f"{self.dataset.name} has no {missing[0]} labels. Use --angles={','.join(present)}."
            )
        return tuple(angle for angle in present if angle in wanted or not wanted)


COLUMNS = Faces._fields[3:]  # the arrays, which are small enough to keep in memory
