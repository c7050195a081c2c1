"""The saved-model format: a folder with a description and weights. It holds no code."""

import dataclasses
import hashlib
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from etils.epy import lazy_imports

from hpe_jax.datasets.catalog import EULER_ORDERS
from hpe_jax.errors import HpeError, require_choice, require_within
from hpe_jax.files import atomic, read_file, read_versioned_json, user_path, write_json
from hpe_jax.geometry.angles import columns
from hpe_jax.geometry.crop import SIDE, Crop
from hpe_jax.models.architectures import (
    ARCHITECTURES,
    BOUNDS,
    BUNDLED,
    CHOICES,
    Custom,
    kernel_shapes,
)
from hpe_jax.models.spec import Model, ModelSpec

with lazy_imports():
    from flax import traverse_util

FORMAT = 1
DESCRIPTION, WEIGHTS, PHOTOS = "model.json", "weights.safetensors", "trained_photos.npy"
_LARGEST_WEIGHTS = 2**30  # bytes
BUNDLE = Path(__file__).parents[1] / "weights"
_REMEDY = f"Give the `model` folder that `train` wrote, or one of: {', '.join(BUNDLED)}."


class SavedModel(NamedTuple):
    model: Model
    trained_on: dict[str, Any]  # the data, its terms, and the split
    sha256: str  # of the weights file
    photos: np.ndarray  # a hash of each photo file that trained it

    def count_seen(self, photos: np.ndarray) -> int:
        return int(np.isin(photos, self.photos).sum())


def save_model(folder: Path, model: Model, trained_on: dict[str, Any], photos: np.ndarray) -> None:
    arrays = traverse_util.flatten_dict(model.params, sep="/")
    weights = safetensors.numpy.save({name: np.ascontiguousarray(a) for name, a in arrays.items()})
    with atomic(folder) as draft:
        draft.mkdir()
        (draft / WEIGHTS).write_bytes(weights)
        np.save(draft / PHOTOS, np.unique(photos))
        description = {
            "format": FORMAT,
            "spec": dataclasses.asdict(model.spec),
            "sha256": hashlib.sha256(weights).hexdigest(),
            "trained_on": trained_on,
        }
        write_json(draft / DESCRIPTION, description)


def load_model(weights: str | Path) -> SavedModel:
    """A bundled model by its name, or a saved one by its folder."""
    folder = BUNDLE / weights if weights in BUNDLED else user_path(weights)
    path = folder / DESCRIPTION
    if not path.is_file():
        inside = sorted([*folder.glob("model"), *folder.glob("fold_*/model")])
        remedy = f"Try {inside[0]}." if inside else _REMEDY
        raise HpeError(f"There is no saved model at {folder}. {remedy}")
    description = read_versioned_json(path, FORMAT)
    try:
        spec = _read_spec(description["spec"])
        sha256, trained_on = description["sha256"], description["trained_on"]
        if not all(isinstance(trained_on[key], str) for key in ("dataset", "terms")):
            raise TypeError("its data and terms are not text")
        known = spec.network in ARCHITECTURES
    except (HpeError, KeyError, TypeError, AttributeError, ValueError) as error:
        raise HpeError(f"{path} is damaged ({error!r}). Restore it from a copy.") from error
    if not known:
        raise HpeError(f"{path} has the unknown network {spec.network!r}. Give its --plugin.")

    content, expected = read_file(folder / WEIGHTS, _LARGEST_WEIGHTS), _shapes(spec)
    if hashlib.sha256(content).hexdigest() != sha256:
        raise HpeError(f"{folder / WEIGHTS} does not match its checksum. Restore it from a copy.")
    try:
        arrays = safetensors.numpy.load(content)
    except (safetensors.SafetensorError, KeyError) as error:
        raise HpeError(f"{folder / WEIGHTS} is not a safetensors file of floats.") from error
    if expected and {name: array.shape for name, array in arrays.items()} != expected:
        raise HpeError(f"The weights in {folder} are not those of the network that {path} names.")
    try:
        photos = np.array(np.lib.format.open_memmap(folder / PHOTOS, "r"), np.int64)
    except Exception as error:  # NumPy raises many kinds for a damaged header
        raise HpeError(f"{folder / PHOTOS} is lost or damaged. Restore it from a copy.") from error
    return SavedModel(Model(spec, _nest(arrays)), trained_on, sha256, photos)


def _read_spec(record: dict[str, Any]) -> ModelSpec:
    fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in record.items()}
    spec, values = ModelSpec(crop=Crop(**fields.pop("crop")), **fields), record | record["crop"]
    for name, choices in (CHOICES | {"euler_order": EULER_ORDERS}).items():
        require_choice(name, values[name], choices)
    for name, bounds in BOUNDS.items():
        for value in values[name] if name in ("ranges", "class_edges") else [values[name]]:
            require_within(name, value, *bounds)
    kinds = tuple(map(type, (spec.bins, spec.per_angle, spec.mirror_average)))
    counts = len(spec.ranges), len(spec.class_edges), len(set(columns(spec.angles)))
    if kinds != (int, bool, bool) or counts != (3, 2, len(spec.angles) or 1):
        raise ValueError("a field has the wrong type or length")
    return spec


def _shapes(spec: ModelSpec) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {}
    if isinstance(layout := ARCHITECTURES[spec.network], Custom):
        return shapes  # Flax checks these as it runs
    for network, angles in spec.networks.items():
        kernels = kernel_shapes(layout, SIDE, spec.crop.channels, spec.output_count(angles))
        for layer, shape in kernels.items():
            shapes |= {f"{network}/{layer}/kernel": shape, f"{network}/{layer}/bias": shape[-1:]}
    return shapes


def _nest(arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """As float32, whatever is stored. Flax would nest them too, but takes a second to import."""
    tree: dict[str, Any] = {}
    for name, array in arrays.items():
        *path, leaf = name.split("/")
        reduce(lambda node, key: node.setdefault(key, {}), path, tree)[leaf] = array.astype("f")
    return tree
