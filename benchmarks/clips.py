"""Makes clips with known motion from still pictures, since no real video is at hand."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import jax
import numpy as np

from hpe_jax.datasets import heads
from hpe_jax.datasets.faces import Face
from hpe_jax.inference.drawing import video_writer

FPS, WIDTH, HEIGHT = 30, 640, 480


def with_noise(frames: Iterable[np.ndarray], sigma: float) -> Iterator[np.ndarray]:
    random = np.random.default_rng(0)
    grain = np.round(sigma * random.standard_normal(4 * HEIGHT * WIDTH * 3)).astype(np.int16)
    for frame in frames:
        noise = grain[random.integers(len(grain) - frame.size) :][: frame.size]
        yield cv2.add(frame, noise.reshape(frame.shape), dtype=cv2.CV_8U)


def view(face: Face, side: float, size: tuple[int, int], time: float = 0) -> np.ndarray:
    """The photo with the face about `side` pixels wide in the middle. In time it sways."""
    (x, y, width, height), wave = face.box, np.sin(time * np.array([1.1, 1.7, 0.8, 2.3]))
    scale = side / max(width, height) * (1 + 0.15 * wave[2])
    centre = np.array([x + width / 2, y + height / 2])
    warp = cv2.getRotationMatrix2D(centre, 15 * wave[3], scale)
    warp[:, 2] += np.divide(size, 2) * (1 + wave[:2] * (0.35, 0.2)) - centre
    return cv2.warpAffine(face.image, warp, size, borderMode=cv2.BORDER_REPLICATE)


def swaying(faces: list[Face], count: int) -> Iterator[np.ndarray]:
    """Moving crops of one photo, or of four in a grid."""
    across = round(len(faces) ** 0.5)
    size, side = (WIDTH // across, HEIGHT // across), 170 / across**0.8
    for number in range(count):
        views = [view(face, side, size, number / FPS + n) for n, face in enumerate(faces)]
        yield np.vstack([np.hstack(views[row::across]) for row in range(across)])


def rendered(angles: np.ndarray, seed: int = 0) -> np.ndarray:
    """One synthetic head in one scene, 256 pixels a side, in each pose (order yxz)."""
    head = heads.random_head(np.random.default_rng(seed))
    scenes = [heads.random_scenes(np.random.default_rng(seed), pose[None]) for pose in angles]
    patches = np.asarray(heads.render(head, jax.tree.map(lambda *a: np.concatenate(a), *scenes)))
    return np.stack([cv2.resize(patch, (256, 256)) for patch in patches])


def write_clip(path: Path, frames: Iterable[np.ndarray]) -> Path:
    with video_writer(path) as write:
        for number, frame in enumerate(frames):
            write(frame, number / FPS)
    return path
