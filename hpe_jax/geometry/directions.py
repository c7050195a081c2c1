"""The nine-class report's classes: three of pan (yaw) by three of tilt (pitch)."""

from hpe_jax.geometry.rotations import Array

CLASS_NAMES = {
    "yaw": ("left", "centre", "right"),
    "pitch": ("up", "centre", "down"),
    "roll": ("clockwise", "centre", "anticlockwise"),
}
DIRECTIONS = tuple(pan + tilt for pan in "LCR" for tilt in "UCD")


def classify(angles: Array, edges: tuple[float, ...]) -> Array:
    """Class 0 lies above the edges, 1 between them (both included) and 2 below."""
    low, high = edges
    return 1 * (angles <= high) + 1 * (angles < low)


def direction(classes: Array) -> Array:
    """Index into DIRECTIONS, from [..., 3] classes of yaw, pitch and roll."""
    return 3 * classes[..., 0] + classes[..., 1]
