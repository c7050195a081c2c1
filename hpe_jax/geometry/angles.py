"""The names and order of the angles.

Degrees, as seen in the image: +yaw turns the nose to the image's left, +pitch lifts it, and +roll
is clockwise. Every array of angles is [..., 3] in this order, with NaN for a missing one.
"""

from collections.abc import Iterable

ANGLES = ("yaw", "pitch", "roll")
MIRROR_SIGNS = (-1.0, 1.0, -1.0)


def columns(names: Iterable[str]) -> list[int]:
    return [ANGLES.index(name) for name in names]
