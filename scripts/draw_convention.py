"""Draws docs/convention.jpg: synthetic heads with their true angles and axes.

uv run python scripts/draw_convention.py
"""

import sys
from pathlib import Path

import numpy as np

from hpe_jax import HeadPoseEstimator
from hpe_jax.geometry.rotations import to_matrix
from hpe_jax.inference.drawing import draw, write_photo

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "benchmarks"))

from clips import rendered  # noqa: E402

angles = np.array([(0, 0, 0), (40, 0, 0), (0, 30, 0), (0, 0, 25)], float)
strip = np.hstack(rendered(angles, seed=3))
poses = HeadPoseEstimator("prima")(strip, [(64 + 256 * n, 64, 128, 128) for n in range(4)])
poses.angles[:], poses.apparent[:] = angles, to_matrix(angles, "xyz")
write_photo(ROOT / "docs/convention.jpg", draw(strip, poses))
