"""From a prepared data set to what training keeps on the device."""

import numpy as np

from hpe_jax.datasets.faces import Faces
from hpe_jax.datasets.mixing import aflw_landmarks
from hpe_jax.geometry.boxes import BOX_SIDE, PATCH_SIDE, to_patch
from hpe_jax.geometry.crop import Crop, convert_colour
from hpe_jax.training.augment import Block


def make_block(faces: Faces, crop: Crop) -> Block:
    corners = np.stack([np.zeros_like(faces.photo_size), faces.photo_size], axis=1)
    photo = np.clip(to_patch(corners, faces.box[:, None]), 0, PATCH_SIDE)
    photo, landmarks = (
        (each - PATCH_SIDE / 2) / BOX_SIDE for each in (photo, aflw_landmarks(faces))
    )
    return Block(convert_colour(faces.patch, crop), faces.angles, photo, landmarks)
