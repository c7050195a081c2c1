"""A data set's patches, which stay on disk until some are asked for."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpe_jax.geometry.boxes import PATCH_SIDE

SHAPE = (PATCH_SIDE, PATCH_SIDE, 3)
_AT_ONCE = 256  # rows: mapped pages count as the process's memory until the map is dropped


@dataclass(frozen=True)
class Patches:
    """The RGB uint8 rows of some .npy files, end to end. Indexing reads them into an array."""

    files: tuple[tuple[Path, int], ...]  # each with its count of rows

    @staticmethod
    def open(path: Path) -> "Patches":
        return Patches(((path.absolute(), len(np.load(path, mmap_mode="r"))),))

    def __len__(self) -> int:
        return sum(count for _, count in self.files)

    def __getitem__(self, index: int | slice | np.ndarray) -> np.ndarray:
        wanted = np.asarray(range(len(self))[index] if isinstance(index, slice) else index)
        rows, patches, start = wanted.ravel(), np.empty((wanted.size, *SHAPE), np.uint8), 0
        if rows.size and not 0 <= rows.min() <= rows.max() < len(self):
            raise IndexError(index)
        for path, count in self.files:
            places = np.flatnonzero((start <= rows) & (rows < start + count))
            for part in in_parts(places):
                patches[part] = np.load(path, mmap_mode="r")[rows[part] - start]
            start += count
        return patches.reshape(*wanted.shape, *SHAPE)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (patch for part in in_parts(np.arange(len(self))) for patch in self[part])


def in_parts(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[start : start + _AT_ONCE] for start in range(0, len(rows), _AT_ONCE))
