"""The names, order and signs of the angles.

Every array of angles is [..., 3] in this order, with NaN for a missing one.
"""

from collections.abc import Iterable

ANGLES = ("yaw", "pitch", "roll")
MIRROR_SIGNS = (-1.0, 1.0, -1.0)
_SIGNS = (
    "Degrees, as seen in the image: +yaw turns the nose to the image's left, +pitch lifts it, and "
    "+roll is clockwise. With x right, y up and z towards the viewer,"
)
CONVENTION = {
    "xyz": f"{_SIGNS} R = Rx(-pitch) Ry(-yaw) Rz(-roll).",
    "yxz": f"{_SIGNS} R = Ry(-yaw) Rx(-pitch) Rz(-roll).",
}


def columns(names: Iterable[str]) -> list[int]:
    return [ANGLES.index(name) for name in names]
