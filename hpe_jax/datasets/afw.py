"""AFW: photos named by their Flickr number, and anno.mat, which is HDF5."""

import io
from pathlib import Path, PurePosixPath

import h5py

from hpe_jax.datasets.faces import Label, Source
from hpe_jax.datasets.photos import File, open_photos, require_source
from hpe_jax.errors import HpeError

_LABELS = "anno.mat"


def open_source(source: Path | None) -> Source:
    def photo_key(path: PurePosixPath) -> str | None:
        return path.name.lower() if path.stem.isdigit() and path.suffix.lower() == ".jpg" else None

    def label_key(path: PurePosixPath) -> str | None:
        return _LABELS if path.name.lower() == _LABELS else None

    return open_photos("afw", [require_source("afw", source)], photo_key, label_key, _labels)


def _labels(files: dict[str, File]) -> list[Label]:
    labels = []
    try:
        with h5py.File(io.BytesIO(files[_LABELS].content)) as mat:
            for name, *columns in mat["anno"][()].T:
                photo = "".join(map(chr, mat[name][()].ravel()))
                faces = zip(*(mat[column][()].ravel() for column in columns), strict=True)
                for number, references in enumerate(faces, 1):
                    corners, angles, points = (mat[each][()] for each in references)
                    (left, right), (top, bottom) = corners - 1  # MATLAB counts from 1
                    box = left, top, right - left, bottom - top
                    yaw, pitch, roll = angles.ravel()
                    face, ours = f"{Path(photo).stem}_{number}", (0 - yaw, pitch, 0 - roll)
                    labels.append(Label(face, photo, box, ours, photo, landmarks=points.T - 1))
    except Exception as error:  # h5py raises many kinds for damaged files
        raise HpeError(
            f"{files[_LABELS].path} is damaged or is not AFW's. Restore it from the original."
        ) from error
    return labels
