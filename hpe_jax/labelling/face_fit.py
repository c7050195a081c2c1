"""Fits one deformable 3D face to the 21 landmarks of many faces at once, in weak perspective.

The mean shape and its deformations are learnt with the poses. Landmarks alone cannot say which
pitch is frontal, so each rotation is also pulled towards a prior.
"""

import itertools
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from hpe_jax.geometry.landmarks import LABEL_SPREADS, LANDMARKS, MIRRORED, SKETCH, box_about
from hpe_jax.geometry.rotations import complete, to_matrix
from hpe_jax.models.pose import nearest_rotation

_DEFORMATIONS, _STEPS = 8, 400
_DEFORMATION_SIZE = 0.05  # one standard deviation of each, as a length over all the landmarks


class Prior(NamedTuple):
    angles: np.ndarray  # [N, 3], NaN where unknown
    order: str
    sigma: float  # degrees


class Fit(NamedTuple):
    rotations: np.ndarray  # [N, 3, 3]
    landmarks: np.ndarray  # [N, 21, 2], hidden ones included
    boxes: np.ndarray  # [N, 4]


class _Unknowns(NamedTuple):
    mean: jax.Array
    deformations: jax.Array
    axes: jax.Array  # from here on, a row a face
    log_scale: jax.Array
    shift: jax.Array
    amounts: jax.Array


def _project(unknowns: _Unknowns) -> tuple[jax.Array, jax.Array]:
    mean = (unknowns.mean + unknowns.mean[np.array(MIRRORED)] * np.float32([-1, 1, 1])) / 2
    mean *= np.linalg.norm(SKETCH - SKETCH.mean(0)) / jnp.linalg.norm(mean - mean.mean(0))
    basis = unknowns.deformations / jnp.linalg.norm(unknowns.deformations, axis=1, keepdims=True)
    shapes = mean + (unknowns.amounts @ basis * _DEFORMATION_SIZE).reshape(-1, LANDMARKS, 3)
    rotations = nearest_rotation(unknowns.axes[:, 0], unknowns.axes[:, 1])
    turned = sum(shapes[..., k, None] * rotations[:, None, :2, k] for k in range(3))
    return rotations, turned * jnp.exp(unknowns.log_scale)[:, None, None] + unknowns.shift[:, None]


def _robust(squares: jax.Array) -> jax.Array:
    return 3 * jnp.log1p(squares / 4)  # Student's t, so a slip of the hand pulls little


@partial(jax.jit, static_argnames="order")
def _optimise(
    start: _Unknowns, points: jax.Array, prior: jax.Array, order: str, sigma: float
) -> tuple[jax.Array, jax.Array]:
    seen, points = ~jnp.isnan(points[..., 0]), jnp.nan_to_num(points)

    def loss(unknowns: _Unknowns) -> jax.Array:
        rotations, fitted = _project(unknowns)
        misses = jnp.sum(jnp.square(fitted - points), axis=-1) / LABEL_SPREADS**2
        wanted = complete(prior, jax.lax.stop_gradient(rotations), order)
        turns = jnp.sum(jnp.square(rotations - wanted), axis=(1, 2)) / 2 / jnp.radians(sigma) ** 2
        unusual = jnp.sum(jnp.square(unknowns.amounts)) / 2
        return jnp.sum(_robust(misses) * seen) + jnp.sum(_robust(turns)) + unusual

    rates = _Unknowns(*map(jnp.float32, (0.003, 0.02, 0.02, 0.01, 0.01, 0.1)))
    adam = optax.adam(optax.linear_schedule(1, 0, _STEPS), b2=0.95)

    def step(_: int, carry: tuple[_Unknowns, optax.OptState]) -> tuple[_Unknowns, optax.OptState]:
        updates, moments = adam.update(jax.grad(loss)(carry[0]), carry[1])
        return jax.tree.map(lambda x, rate, dx: x + rate * dx, carry[0], rates, updates), moments

    return _project(jax.lax.fori_loop(0, _STEPS, step, (start, adam.init(start)))[0])


def _rigid_start(points: np.ndarray, prior: Prior) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rotations, scales and shifts: the best view of the sketch, turned in the plane to fit."""
    seen = ~np.isnan(points[..., 0])
    flat = np.nan_to_num(points[..., 0] + 1j * points[..., 1])  # so a product turns and scales
    flat_centre = flat.sum(axis=1) / seen.sum(axis=1)
    flat = (flat - flat_centre[:, None]) * seen
    grid = itertools.product(range(-105, 106, 15), range(-60, 61, 20), (0,))
    views = to_matrix(np.array(list(grid), float), "yxz")
    sketches = (views[:, 0] + 1j * views[:, 1]) @ SKETCH.T
    centres = seen @ sketches.T / seen.sum(axis=1, keepdims=True)
    sizes = seen @ np.abs(sketches.T) ** 2 - seen.sum(axis=1, keepdims=True) * np.abs(centres) ** 2
    factors = flat @ sketches.T.conj() / sizes
    misfit = np.sum(np.abs(flat) ** 2, axis=1, keepdims=True) - np.abs(factors) ** 2 * sizes
    # A profile's few landmarks can also fit the opposite one, which a known yaw rules out.
    opposed = np.abs(prior.angles[:, :1] + np.degrees(np.arcsin(views[:, 0, 2]))) > 70
    best = np.arange(len(points)), np.argmin(misfit + opposed, axis=1)
    roll = -np.degrees(np.angle(factors[best]))[:, None] * (0, 0, 1)
    shift = flat_centre - factors[best] * centres[best]
    rotations = to_matrix(roll, "xyz") @ views[best[1]]
    return rotations, np.abs(factors[best]), np.column_stack([shift.real, shift.imag])


def fit_faces(landmarks: np.ndarray, prior: Prior) -> Fit:
    """From landmarks [N, 21, 2] in pixels, NaN where hidden."""
    centres = np.nanmean(landmarks, axis=1, keepdims=True)
    spreads = np.nanstd(landmarks - centres, axis=(1, 2), keepdims=True) * (1, -1)
    rotations, scales, shifts = _rigid_start((landmarks - centres) / spreads, prior)
    units = spreads * scales[:, None, None]
    deformations = np.random.default_rng(0).normal(size=(_DEFORMATIONS, 3 * LANDMARKS)) / 8
    axes, amounts = rotations.mT[:, :2], np.zeros((len(scales), _DEFORMATIONS))
    start = SKETCH, deformations, axes, 0 * scales, shifts / scales[:, None], amounts
    unknowns = _Unknowns(*(jnp.asarray(each, jnp.float32) for each in start))
    rotations, fitted = jax.device_get(_optimise(unknowns, (landmarks - centres) / units, *prior))
    fitted = fitted * units + centres
    boxes = [box_about(points) for points in fitted]
    return Fit(rotations, fitted, np.array(boxes))
