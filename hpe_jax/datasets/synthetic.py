"""The embedded data set: rendered heads, each in several poses and scenes."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

from hpe_jax.datasets import heads
from hpe_jax.datasets.faces import Face, Label, Source
from hpe_jax.datasets.photos import photo_hash
from hpe_jax.errors import HpeError
from hpe_jax.geometry.boxes import BOX_SIDE, PATCH_SIDE

SEED, HEADS, VIEWS = 0, 400, 10
LIMITS = (90, 60, 45)  # of yaw, pitch and roll
_VERSION = 1  # raise it when the renderer's pictures change


def open_source(source: Path | None) -> Source:
    if source is not None:
        raise HpeError(
            f"The synthetic heads take no --source. Name the data in {source} with --dataset."
        )
    digest = hashlib.sha256(f"{_VERSION} {SEED} {HEADS} {VIEWS}".encode()).hexdigest()
    names = [_name(head, view) for head in range(HEADS) for view in range(VIEWS)]
    return Source(digest, lambda: (names, render_faces(SEED, HEADS, VIEWS)))


def _name(head: int, view: int) -> str:
    return f"head{head:04d}_{view}"


def render_faces(seed: int, head_count: int, views: int) -> Iterator[Face]:
    def start(number: int) -> tuple[np.ndarray, jax.Array]:
        random = np.random.default_rng([seed, number])
        head = heads.random_head(random)
        angles = (random.uniform(-1, 1, (views, 3)) * LIMITS).astype(np.float32)
        scenes = heads.random_scenes(random, angles)
        with jax.default_device(jax.local_devices(backend="cpu")[0]):  # alike on every machine
            return angles, heads.render(head, scenes)

    corner = (PATCH_SIDE - BOX_SIDE) / 2
    upcoming = start(0)
    for number in range(head_count):
        # JAX draws the next head in the background while this one is stored.
        (angles, images), upcoming = upcoming, start(number + 1)
        for view, image in enumerate(np.asarray(images)):
            name, box = _name(number, view), (corner, corner, BOX_SIDE, BOX_SIDE)
            label = Label(name, name, box, tuple(angles[view]), name.split("_")[0])
            yield Face(label, image, photo_hash(f"{seed} {name}".encode()))
