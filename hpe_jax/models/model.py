"""A model: what it takes in, its networks, and what their outputs mean."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hpe_jax.geometry.angles import ANGLES, MIRROR_SIGNS, columns
from hpe_jax.geometry.crop import Crop, convert_colour, normalise, sample
from hpe_jax.models.backend import Backend, choose_backend
from hpe_jax.models.networks import build_network

Params = Any  # a Flax tree of arrays
BATCH = 64  # every prediction runs at this one size, so no setting can change a score


@dataclass(frozen=True)
class ModelSpec:
    """Everything but the weights. The recipe's fields of these names explain them."""

    network: str
    crop: Crop
    angles: tuple[str, ...]
    euler_order: str
    per_angle: bool
    predicts: str
    activation: str
    ranges: tuple[float, ...]
    class_edges: tuple[float, ...]
    mirror_average: bool

    @property
    def networks(self) -> dict[str, tuple[str, ...]]:
        """Each network's name, and the angles that it gives."""
        if self.per_angle:
            return {angle: (angle,) for angle in self.angles}
        return {"joint": self.angles}

    @property
    def gives_angles(self) -> bool:
        return self.predicts != "classes"

    @property
    def gives_classes(self) -> bool:
        return self.predicts != "angles"

    def output_count(self, angles: tuple[str, ...]) -> int:
        return len(angles) * (self.gives_angles + 3 * self.gives_classes)

    def output_scale(self, angles: tuple[str, ...]) -> tuple[np.ndarray, float]:
        """Degrees per unit of activated output, and the output that means zero degrees."""
        ranges = np.array(self.ranges, np.float32)[columns(angles)]
        return (2 * ranges, 0.5) if self.activation == "sigmoid" else (ranges, 0.0)


@dataclass(frozen=True)
class Model:
    spec: ModelSpec
    params: dict[str, Params]  # by network name


class Outputs(NamedTuple):
    """One network's outputs for its K angles. A kind that it does not give is None."""

    degrees: jax.Array | None  # [N, K]
    logits: jax.Array | None  # [N, K, 3]


class Predictions(NamedTuple):
    angles: np.ndarray  # [N, 3] in the model's Euler order; NaN where it gives none
    classes: np.ndarray  # [N, 3]; -1 where it gives none


def decode(spec: ModelSpec, angles: tuple[str, ...], raw: jax.Array) -> Outputs:
    if spec.activation != "linear":
        raw = jax.nn.sigmoid(raw) if spec.activation == "sigmoid" else jnp.tanh(raw)
    values = raw.reshape(len(raw), len(angles), -1)
    scale, zero = spec.output_scale(angles)
    return Outputs(
        (values[..., 0] - zero) * scale if spec.gives_angles else None,
        values[..., -3:] if spec.gives_classes else None,
    )


@partial(jax.jit, static_argnames=("spec", "angles", "backend"))
def eval_step(
    spec: ModelSpec, angles: tuple[str, ...], backend: Backend, params: Params, patches: jax.Array
) -> Outputs:
    """One network's outputs for patches that are already in its colours."""
    network = build_network(spec.network, spec.output_count(angles), backend)
    images = normalise(sample(patches, spec.crop), spec.crop)
    if spec.mirror_average:
        images = jnp.concatenate([images, images[:, :, ::-1]])
    degrees, logits = decode(spec, angles, jnp.asarray(network.apply({"params": params}, images)))
    if spec.mirror_average:
        count, signs = len(patches), np.array(MIRROR_SIGNS, np.float32)[columns(angles)]
        if degrees is not None:
            degrees = (degrees[:count] + degrees[count:] * signs) / 2
        if logits is not None:
            mirrored = jnp.where(signs[:, None] < 0, logits[count:, :, ::-1], logits[count:])
            logits = (logits[:count] + mirrored) / 2
    return Outputs(degrees, logits)


def predict(
    model: Model, patches: np.ndarray, device: jax.Device, rows: np.ndarray | None = None
) -> Predictions:
    """Runs the model in float32 on RGB patches, or on the given rows of them."""
    rows = np.arange(len(patches)) if rows is None else rows
    spec, backend = model.spec, choose_backend(device.platform)
    params = jax.device_put(model.params, device)
    angles = np.full((len(rows), len(ANGLES)), np.nan, np.float32)
    classes = np.full(angles.shape, -1)
    for start in range(0, len(rows), BATCH):
        wanted = rows[start : start + BATCH]
        batch = convert_colour(patches[np.resize(wanted, BATCH)], spec.crop)
        for name in params:
            given = spec.networks[name]
            degrees, logits = jax.device_get(eval_step(spec, given, backend, params[name], batch))
            place = slice(start, start + BATCH), columns(given)
            if degrees is not None:
                angles[place] = degrees[: len(wanted)]
            if logits is not None:
                classes[place] = logits[: len(wanted)].argmax(-1)
    return Predictions(angles, classes)
