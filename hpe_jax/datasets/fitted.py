"""AFLW2000-3D and 300W-LP: pairs of a photo and a .mat file with a fitted 3D face."""

import io
import re
import struct
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np
import scipy.io

from hpe_jax.datasets.faces import Label, Source
from hpe_jax.datasets.photos import File, open_photos, require_source
from hpe_jax.errors import HpeError
from hpe_jax.geometry.boxes import Box, bounding_square
from hpe_jax.geometry.landmarks import SKETCH, box_about
from hpe_jax.geometry.rotations import to_matrix

_AFLW2000_NAME = re.compile(r"image\d{5}", re.IGNORECASE)
# The photo is named by everything up to the first number. A face and a synthetic turn follow.
_300W_NAME = re.compile(r"(AFW|HELEN|IBUG|LFPW)(?:_Flip)?(_\D*\d+).*_\d+", re.IGNORECASE)
_LARGEST_ANGLE = 99  # the standard AFLW2000 test leaves out faces with a larger one
_IMAGE_SIDE = 450
_HEADER, _COMPRESSED = 128, 15  # of MATLAB 5 files: a length, and a kind of element
_SHAPES = {"Pose_Para": (1, 7), "pt2d": (2,), "pt3d_68": (3, 68)}
# Where the rough face lies in the authors' 3D model. On AFLW2000's validation faces the box that
# this gives is off by 2.5% in place and 5% in size.
_SKETCH_SCALE, _SKETCH_OFFSET = 1.39e5, (0, -0.115, 0.49)


def _verify(content: bytes) -> None:
    """SciPy parses a compressed array before it reaches the checksum, and junk can crash it."""
    start = _HEADER
    while start < len(content):
        kind, size = struct.unpack_from("<II", content, start)
        if kind == _COMPRESSED:
            (stream := zlib.decompressobj()).decompress(content[start + 8 :][:size], 2**24)
            if not stream.eof:
                raise ValueError("an array is cut off, or is too large for a face's")
        start += 8 + size


def _arrays(file: File, *names: str) -> list[np.ndarray]:
    try:
        _verify(file.content)
        found = scipy.io.loadmat(io.BytesIO(file.content), variable_names=names)
        arrays = [found[name].astype(float) for name in names]  # their types vary between files
        if not all(
            a.shape[: len(s := _SHAPES[n])] == s for n, a in zip(names, arrays, strict=True)
        ):
            raise ValueError("an array has the wrong shape")
    except Exception as error:  # SciPy raises many kinds for damaged files
        raise HpeError(
            f"{file.path} is damaged, or lacks {' or '.join(names)}. Restore it from the original "
            "data set."
        ) from error
    return arrays


def _angles(pose: np.ndarray) -> tuple[float, float, float]:
    pitch, yaw, roll = np.degrees(pose.ravel()[:3])
    return yaw, pitch, roll


def _aflw2000_labels(files: dict[str, File]) -> list[Label]:
    labels = []
    for key, file in files.items():
        pose, visible, fitted = _arrays(file, "Pose_Para", "pt2d", "pt3d_68")
        if max(map(abs, _angles(pose))) <= _LARGEST_ANGLE:
            points, name = visible.T[:21], key.removesuffix(".mat")
            points[points[:, 0] == -1] = np.nan
            box = bounding_square(fitted[:2].T)
            labels.append(Label(name, f"{name}.jpg", box, _angles(pose), name, landmarks=points))
    return labels


def _posed_box(pose: np.ndarray) -> Box:
    """About a rough face in the file's pose. 300W-LP's pt2d belong to the face before its turn."""
    x, y, _, scale = pose.ravel()[3:]
    face = (SKETCH + _SKETCH_OFFSET) @ to_matrix(np.array(_angles(pose)), "xyz").T
    return box_about(face[:, :2] * (1, -1) * _SKETCH_SCALE * scale + (x, _IMAGE_SIDE - y))


def _300w_labels(files: dict[str, File]) -> list[Label]:
    labels = []
    for key, file in files.items():
        (pose,), name = _arrays(file, "Pose_Para"), key.removesuffix(".mat")
        group = _300W_NAME.sub(r"\1\2", name.split("/")[1])
        labels.append(Label(name, f"{name}.jpg", _posed_box(pose), _angles(pose), group))
    return labels


def _aflw2000_key(suffix: str, path: PurePosixPath) -> str | None:
    wanted = path.suffix.lower() == suffix and _AFLW2000_NAME.fullmatch(path.stem)
    return path.name.lower() if wanted else None


def _300w_key(suffix: str, path: PurePosixPath) -> str | None:
    if path.suffix.lower() != suffix or not (found := _300W_NAME.fullmatch(path.stem)):
        return None
    flipped = "_flip" in f"{path.parent.name}/{path.name}".lower()
    return f"{found[1].upper()}{'_Flip' * flipped}/{path.stem}{suffix}"


def _open(
    name: str,
    key: Callable[[str, PurePosixPath], str | None],
    read_labels: Callable[[dict[str, File]], list[Label]],
    source: Path | None,
) -> Source:
    sources = [require_source(name, source)]
    return open_photos(name, sources, partial(key, ".jpg"), partial(key, ".mat"), read_labels)


open_aflw2000 = partial(_open, "aflw2000", _aflw2000_key, _aflw2000_labels)
open_300w_lp = partial(_open, "300w_lp", _300w_key, _300w_labels)
