"""The one-euro filter (Casiez, Roussel and Vogel 2012), on rotations.

It smooths a still head heavily and a turning one hardly at all.
"""

import math
from typing import NamedTuple

import numpy as np

_STILL_HERTZ = 0.4  # the cut-off for a head at rest
_HERTZ_A_SPEED = 0.15  # what it gains for each degree a second
_SPEED_HERTZ = 2.0  # the cut-off for the speed itself
_NOISE_SPEED = 0.4  # degrees a second that count as rest, for each degree of uncertainty


class Smoothed(NamedTuple):
    rotation: np.ndarray
    raw: np.ndarray  # the last one given
    velocity: np.ndarray  # of the matrix, a second
    time: float


def _share(hertz: float, seconds: float) -> float:
    return 1 - math.exp(-2 * math.pi * hertz * seconds)


def smooth(state: Smoothed | None, raw: np.ndarray, uncertainty: float, time: float) -> Smoothed:
    if state is None or time <= state.time:
        return Smoothed(raw, raw, np.zeros((3, 3)), time)
    seconds = time - state.time
    change = (raw - state.raw) / seconds - state.velocity
    velocity = state.velocity + _share(_SPEED_HERTZ, seconds) * change
    speed = math.degrees(math.sqrt(np.vdot(velocity, velocity) / 2))
    hertz = _STILL_HERTZ + _HERTZ_A_SPEED * max(speed - _NOISE_SPEED * uncertainty, 0)
    left, _, right = np.linalg.svd(state.rotation + _share(hertz, seconds) * (raw - state.rotation))
    return Smoothed(left @ right if np.vdot(raw, state.rotation) > 1 else raw, raw, velocity, time)
