"""AFLW's 21 landmarks: brows (6), eyes (6), left ear, nose (3), right ear, mouth (3) and chin.

Each run goes from the image's left to its right.
"""

import numpy as np

from hpe_jax.geometry.boxes import Box, bounding_square, restyle

LANDMARKS = 21
MIRRORED = (5, 4, 3, 2, 1, 0, 11, 10, 9, 8, 7, 6, 16, 15, 14, 13, 12, 19, 18, 17, 20)

# A rough face, in sides of the box: a landmark of the left or the middle, its place
# (x right, y up, z forward), and the spread of its labels. The right side mirrors the left.
_HALF = {
    0: (-0.40, 0.40, 0.10, 0.022),
    1: (-0.26, 0.46, 0.22, 0.022),
    2: (-0.10, 0.42, 0.27, 0.022),
    6: (-0.32, 0.27, 0.12, 0.015),
    7: (-0.22, 0.28, 0.17, 0.015),
    8: (-0.12, 0.26, 0.16, 0.015),
    12: (-0.52, -0.05, -0.35, 0.04),
    13: (-0.12, 0.0, 0.25, 0.015),
    14: (0.0, 0.03, 0.40, 0.015),
    17: (-0.18, -0.18, 0.20, 0.015),
    18: (0.0, -0.18, 0.28, 0.015),
    20: (0.0, -0.50, 0.20, 0.025),
}
_TABLE = np.float32(
    [_HALF.get(n) or np.multiply(_HALF[MIRRORED[n]], (-1, 1, 1, 1)) for n in range(LANDMARKS)]
)
SKETCH, LABEL_SPREADS = _TABLE[:, :3], _TABLE[:, 3]


def box_about(landmarks: np.ndarray) -> Box:
    """The standard box, from all 21 landmarks [21, 2], hidden ones included."""
    return restyle(bounding_square(landmarks), 1.02, 0)
