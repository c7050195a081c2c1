"""Several data sets as one."""

import hashlib

import numpy as np

from hpe_jax.datasets.faces import COLUMNS, Faces
from hpe_jax.datasets.patches import Patches
from hpe_jax.errors import HpeError
from hpe_jax.geometry.landmarks import LANDMARKS
from hpe_jax.geometry.rotations import reorder


def aflw_landmarks(faces: Faces) -> np.ndarray:
    """[N, 21, 2], all NaN where the data set has another count of them."""
    shape = (len(faces.name), LANDMARKS, 2)
    return faces.landmarks if faces.landmarks.shape == shape else np.full(shape, np.nan, np.float32)


def mix(parts: list[Faces]) -> Faces:
    """Whole rotations convert exactly, so the mix has the Euler order of those with gaps."""
    if len(parts) == 1:
        return parts[0]
    gaps = {part.dataset.euler_order: part for part in parts if np.isnan(part.angles).any()}
    if len(gaps) > 1:
        raise HpeError(
            f"{' and '.join(part.dataset.name for part in gaps.values())} both lack some angles, "
            "and differ in Euler order, so they cannot be mixed. Check --euler_order."
        )
    order, names = next(iter(gaps), parts[0].dataset.euler_order), [p.dataset.name for p in parts]

    def convert(number: int, part: Faces) -> Faces:
        name = names[number]
        prefix = f"{name}{number + 1}/" if names.count(name) > 1 else f"{name}/"
        return part._replace(
            name=np.char.add(prefix, part.name),
            group=np.char.add(prefix, part.group),
            angles=reorder(part.angles, part.dataset.euler_order, order),
            landmarks=aflw_landmarks(part),
        )

    dataset = parts[0].dataset._replace(
        name=",".join(names),
        euler_order=order,
        terms=" ".join(dict.fromkeys(f"{p.dataset.name}: {p.dataset.terms}" for p in parts)),
        studio=all(part.dataset.studio for part in parts),
    )
    converted = [convert(*pair) for pair in enumerate(parts)]
    digest = hashlib.sha256(" ".join(part.digest for part in parts).encode()).hexdigest()
    columns = (np.concatenate([getattr(part, name) for part in converted]) for name in COLUMNS)
    patches = Patches(tuple(file for part in parts for file in part.patch.files))
    return Faces(dataset, digest, patches, *columns)
