"""From a prepared data set to blocks on the device: one that holds it all, or a stream of them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from hpe_jax.datasets.faces import Faces
from hpe_jax.datasets.mixing import aflw_landmarks
from hpe_jax.datasets.patches import in_parts
from hpe_jax.geometry.boxes import BOX_SIDE, PATCH_SIDE, to_patch
from hpe_jax.geometry.crop import Crop, convert_colour
from hpe_jax.models import hosts
from hpe_jax.models.lanes import share
from hpe_jax.training.augment import Block

_MOST_ON_A_CPU = 2**28  # bytes, which bounds the process's memory
_FACES_A_BLOCK = 2048  # of a stream


class Stream(NamedTuple):
    """Data that is read as training reaches it."""

    read: Callable[[np.ndarray], Block]  # the given rows, on the host
    place: Callable[[Block], Block]
    faces: int  # about so many at a time


def _read_block(faces: Faces, crop: Crop, rows: np.ndarray) -> Block:
    patches = np.empty((len(rows), PATCH_SIDE, PATCH_SIDE, crop.channels), np.uint8)
    for part in in_parts(np.arange(len(rows))):
        patches[part] = convert_colour(faces.patch[rows[part]], crop)
    sizes = faces.photo_size[rows]
    corners = to_patch(np.stack([np.zeros_like(sizes), sizes], axis=1), faces.box[rows, None])
    places = np.clip(corners, 0, PATCH_SIDE), faces.landmarks[rows]
    return Block(patches, faces.angles[rows], *((p - PATCH_SIDE / 2) / BOX_SIDE for p in places))


def feed(faces: Faces, crop: Crop, device: jax.Device, lanes: int) -> Block | Stream:
    """A stream where the data would crowd the device. Either way, training gives the same."""
    read = partial(_read_block, faces._replace(landmarks=aflw_landmarks(faces)), crop)
    place, count = partial(share, device=device, lanes=lanes), len(faces.name)
    memory = device.memory_stats()
    room = memory["bytes_limit"] // 4 if memory else _MOST_ON_A_CPU
    if hosts.from_leader(np.array(count * PATCH_SIDE**2 * crop.channels <= room)):
        return place(read(np.arange(count)))
    return Stream(read, place, _FACES_A_BLOCK)
