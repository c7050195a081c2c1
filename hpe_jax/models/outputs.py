"""From a network's raw outputs to degrees and classes, for NumPy, JAX and ONNX arrays alike."""

import dataclasses
from typing import NamedTuple

import numpy as np

from hpe_jax.geometry.angles import MIRROR_SIGNS, columns
from hpe_jax.geometry.boxes import BOX_SIDE, PATCH_SIDE
from hpe_jax.geometry.rotations import Array, to_angles, to_matrix
from hpe_jax.models.pose import Pose, decode_pose, mirror_raw
from hpe_jax.models.spec import ModelSpec


class Outputs(NamedTuple):
    """One network's outputs for its K angles. A kind that it does not give is None."""

    degrees: Array | None  # [N, K]; with bins, their mean, which has a gradient
    bins: Array | None  # log probabilities [N, K, bins], spread evenly over the range
    classes: Array | None  # log probabilities [N, K, 3]
    pose: Pose | None = None


def bin_centres(count: int) -> np.ndarray:
    """In units of an angle's range."""
    return np.linspace(-1, 1, count, dtype=np.float32)


def _log_softmax(values: Array) -> Array:
    xp = values.__array_namespace__()
    values = values - xp.max(values, axis=-1, keepdims=True)
    return values - xp.log(xp.sum(xp.exp(values), axis=-1, keepdims=True))


def decode(spec: ModelSpec, angles: tuple[str, ...], raw: Array) -> Outputs:
    if spec.gives_pose:
        return Outputs(None, None, None, decode_pose(raw))
    xp = raw.__array_namespace__()
    if spec.activation != "linear":
        raw = xp.tanh(raw / 2) / 2 + 0.5 if spec.activation == "sigmoid" else xp.tanh(raw)
    values = raw.reshape(-1, len(angles), raw.shape[1] // len(angles))
    scale, zero = spec.output_scale(angles)
    classes = _log_softmax(values[..., -3:]) if spec.gives_classes else None
    if not spec.gives_angles:
        return Outputs(None, None, classes)
    if not spec.bins:
        return Outputs((values[..., 0] - zero) * scale, None, classes)
    bins = _log_softmax(values[..., : spec.bins])
    return Outputs(xp.exp(bins) @ bin_centres(spec.bins) * scale, bins, classes)


def _decode_mirrored(spec: ModelSpec, angles: tuple[str, ...], raw: Array) -> Outputs:
    """Merges each even row with the next, which holds the same face mirrored."""
    if spec.gives_pose:
        return decode(spec, angles, (raw[::2] + mirror_raw(raw[1::2])) / 2)
    xp, signs = raw.__array_namespace__(), np.array(MIRROR_SIGNS, np.float32)[columns(angles)]

    def merge(values: Array) -> Array:
        plain, mirrored = values[::2], values[1::2]
        if values.ndim == 2:
            return (plain + mirrored * signs) / 2
        mirrored = xp.where(signs[:, None] < 0, mirrored[..., ::-1], mirrored)
        return xp.logaddexp(plain, mirrored) - np.log(np.float32(2))

    return Outputs(*(None if part is None else merge(part) for part in decode(spec, angles, raw)))


def _median(spec: ModelSpec, angles: tuple[str, ...], bins: Array) -> Array:
    """The answer of least expected absolute error."""
    xp = bins.__array_namespace__()
    mass = xp.exp(bins)
    # The share of each bin that lies below the median; their sum is its place among the bins.
    below = xp.clip((0.5 - (xp.cumulative_sum(mass, axis=-1) - mass)) / (mass + 1e-12), 0, 1)
    place = xp.sum(below, axis=-1) - 0.5
    return (2 * place / (spec.bins - 1) - 1) * spec.output_scale(angles)[0]


def read_answers(spec: ModelSpec, angles: tuple[str, ...], raw: Array) -> dict[str, Array]:
    """What one network says of each face. With `mirror_average`, a face has two rows of `raw`.

    It gives those that it has of: angles [N, K], the probabilities of classes [N, K, 3], and
    a rotation with its uncertainty and its box (x, y and side, in the patch's pixels).
    """
    xp = raw.__array_namespace__()
    outputs = (_decode_mirrored if spec.mirror_average else decode)(spec, angles, raw)
    if (pose := outputs.pose) is not None:
        span = spec.crop.margin * BOX_SIDE
        side = xp.exp(pose.box[:, 2:]) * span
        return {
            "angles": to_angles(pose.rotation, spec.euler_order)[:, np.array(columns(angles))],
            "rotation": pose.rotation,
            "uncertainty": xp.clip(xp.exp(pose.log_radius), 0, 180),
            "box": xp.concat([pose.box[:, :2] * span + (PATCH_SIDE - side) / 2, side], axis=1),
        }
    answers = {} if outputs.classes is None else {"classes": xp.exp(outputs.classes)}
    if outputs.bins is not None:
        return {"angles": _median(spec, angles, outputs.bins)} | answers
    return answers if outputs.degrees is None else {"angles": outputs.degrees} | answers


def model_answers(spec: ModelSpec, raw: dict[str, Array]) -> dict[str, Array]:
    """The answers of all a model's networks together, with angles in its `answer_order`."""
    if spec.gives_pose:
        spec = dataclasses.replace(spec, euler_order=spec.answer_order)
    each = [read_answers(spec, angles, raw[name]) for name, angles in spec.networks.items()]
    answers = each[0]
    if len(each) > 1:
        xp = next(iter(raw.values())).__array_namespace__()
        answers = {kind: xp.concat([one[kind] for one in each], axis=1) for kind in answers}
    if "angles" in answers and spec.euler_order != spec.answer_order:
        rotation = to_matrix(answers["angles"], spec.euler_order)
        answers["angles"] = to_angles(rotation, spec.answer_order)
    return answers
