"""Runs a model on patches, in JAX."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hpe_jax.compiling import OPTIONS
from hpe_jax.datasets.patches import Patches
from hpe_jax.errors import DivergedError
from hpe_jax.geometry.angles import ANGLES, columns
from hpe_jax.geometry.boxes import PATCH_SIDE
from hpe_jax.geometry.crop import convert_colour, normalise, sample
from hpe_jax.models.backend import Backend, choose_backend
from hpe_jax.models.lanes import by_rows, in_lanes, lanes_for, placement
from hpe_jax.models.layers import layer_scope
from hpe_jax.models.networks import build_network
from hpe_jax.models.outputs import model_answers, read_answers
from hpe_jax.models.spec import Model, ModelSpec, Params

BATCH = 64  # the last batch is padded to the same size, so it is compiled once
_FEW_FACES = 8  # up to here, handling the weights costs about as much as the faces do


class Predictions(NamedTuple):
    angles: np.ndarray  # [N, 3] in the model's Euler order; NaN where it gives none
    classes: np.ndarray  # [N, 3]; -1 where it gives none
    uncertainty: np.ndarray  # [N] degrees; NaN where it gives none


def eval_step(
    spec: ModelSpec, angles: tuple[str, ...], backend: Backend, params: Params, patches: jax.Array
) -> dict[str, jax.Array]:
    """One network's answers, for patches already in its colours."""
    raw = _raw_outputs(spec, angles, backend, params, patches)
    with jax.default_matmul_precision("highest"):  # or a GPU keeps three digits
        return read_answers(spec, angles, raw)


def _raw_outputs(
    spec: ModelSpec, angles: tuple[str, ...], backend: Backend, params: Params, patches: jax.Array
) -> Any:
    network = build_network(spec.network, spec.output_count(angles), backend)

    @layer_scope("crop")
    def crops(_: None, patches: jax.Array) -> jax.Array:
        images = normalise(sample(patches, spec.crop), spec.crop)
        if spec.mirror_average:
            images = jnp.stack([images, images[:, :, ::-1]], axis=1).reshape(-1, *images.shape[1:])
        return images

    images = in_lanes(crops, backend.lanes, None, patches)
    return network.apply({"params": params}, images)


def face_by_face(model: Model) -> Callable[[np.ndarray, int], dict[str, np.ndarray]]:
    """What the ONNX graph gives, for a network that has none. Any count of faces compiles once."""
    spec, backend = model.spec, choose_backend(jax.default_backend())

    @jax.jit
    def raw(patch: jax.Array) -> dict[str, jax.Array]:
        return {
            n: _raw_outputs(spec, a, backend, model.params[n], patch[None])
            for n, a in spec.networks.items()
        }

    return lambda patches, _: model_answers(
        spec, jax.tree.map(lambda *rows: np.concatenate(rows), *map(raw, patches))
    )


_jitted_step = jax.jit(eval_step, static_argnums=(0, 1, 2), compiler_options=OPTIONS)


def compile_network(
    model: Model, name: str, device: jax.Device, batch_size: int, precision: str = "float32"
) -> tuple[jax.stages.Compiled, tuple[Any, ...]]:
    """`eval_step` for one network and batch size, and its arguments before the patches."""
    few = device.platform == "cpu" and batch_size <= _FEW_FACES
    lanes = 1 if few else lanes_for(device, batch_size)
    backend, spec = choose_backend(device.platform, precision, lanes), model.spec
    shape = (batch_size, PATCH_SIDE, PATCH_SIDE, spec.crop.channels)
    patches = jax.ShapeDtypeStruct(shape, np.uint8, sharding=by_rows(device, lanes))
    fixed, params = (spec, spec.networks[name], backend), model.params[name]
    if few:  # as constants, kernels are transformed and packed once, and not in every call
        step = jax.jit(partial(eval_step, *fixed, jax.device_get(params)), compiler_options=OPTIONS)
        return step.lower(patches).compile(), ()
    params = jax.device_put(params, placement(params, device, lanes))
    return _jitted_step.lower(*fixed, params, patches).compile(), (params,)


def predict(
    model: Model,
    patches: np.ndarray | Patches,
    device: jax.Device,
    rows: np.ndarray | None = None,
    batch_size: int = BATCH,
) -> Predictions:
    """Runs the model in float32 on RGB patches, or on the given rows of them."""
    rows = np.arange(len(patches)) if rows is None else rows
    spec = model.spec
    steps = {name: compile_network(model, name, device, batch_size) for name in model.params}
    blank = partial(np.full, fill_value=np.nan, dtype=np.float32)
    shape = len(rows), len(ANGLES)
    found = Predictions(blank(shape), np.full(shape, -1), blank(len(rows)))
    for start in range(0, len(rows), batch_size):
        wanted = rows[start : start + batch_size]
        batch = convert_colour(patches[np.resize(wanted, batch_size)], spec.crop)
        for name, (step, weights) in steps.items():
            for part, values in jax.device_get(step(*weights, batch)).items():
                if np.isnan(values).any():
                    raise DivergedError("The model's outputs are not numbers: training diverged.")
                if part not in Predictions._fields:
                    continue
                which = columns(spec.networks[name]) if part in ("angles", "classes") else ...
                values = values.argmax(axis=-1) if part == "classes" else values
                getattr(found, part)[start : start + batch_size, which] = values[: len(wanted)]
    return found
