"""Lanes: the CPU's cores as JAX devices, each working through its own share of a batch.

XLA alone would split every small operation among the cores, which then mostly wait for each other.
In a data-parallel run the lanes are all the devices, of any kind and on any host.
"""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding, PartitionSpec

from hpe_jax.cores import usable_cores

_AXIS = "lanes"
_MOST_LANES = 8  # each repeats part of the optimiser's work; further cores help inside operations


def open_lanes() -> None:
    """Asks JAX for a CPU device a core. Once JAX has started, its devices stay as they are."""
    cores = min(usable_cores(), _MOST_LANES)
    if jax.config.jax_num_cpu_devices < 0:
        with contextlib.suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", 2 ** int(math.log2(cores)))


def lanes_for(device: jax.Device, batch_size: int) -> int:
    if device.platform != "cpu":
        return 1
    return math.gcd(len(jax.local_devices(backend="cpu")), batch_size, _MOST_LANES)


def _mesh(lanes: int) -> AbstractMesh:
    return AbstractMesh((lanes,), (_AXIS,), (AxisType.Auto,))


def in_lanes(function: Callable[..., Any], lanes: int, common: Any, *batches: Any) -> Any:
    """Each lane calls the function with all of `common`, and with its own rows of the batches."""
    if lanes > 1:
        rows = PartitionSpec(_AXIS)
        specs = PartitionSpec(), *[rows] * len(batches)
        function = jax.shard_map(
            function, mesh=_mesh(lanes), in_specs=specs, out_specs=rows, check_vma=False
        )
    return function(common, *batches)


def by_feature(features: jax.Array, lanes: int) -> jax.Array:
    """Deals [N, features] out by feature, so that a lane needs only its rows of the next kernel."""
    if lanes == 1:
        return features
    columns = NamedSharding(_mesh(lanes), PartitionSpec(None, _AXIS))
    return jax.lax.with_sharding_constraint(features, columns)


def by_rows(device: jax.Device, lanes: int) -> NamedSharding:
    """Where a batch goes: a share of its rows to each lane."""
    devices = jax.local_devices(backend=device.platform)[:lanes] if lanes > 1 else [device]
    devices = devices if len(devices) == lanes else jax.devices(device.platform)  # of all hosts
    return NamedSharding(Mesh(np.array(devices), (_AXIS,), (AxisType.Auto,)), PartitionSpec(_AXIS))


def _shardings(tree: Any, mesh: Mesh | AbstractMesh) -> Any:
    def place(path: Any, leaf: Any) -> NamedSharding:
        large = jax.tree_util.keystr(path).endswith("['dense1']['kernel']") and leaf.ndim == 2
        split = large and mesh.size > 1
        return NamedSharding(mesh, PartitionSpec(_AXIS) if split else PartitionSpec())

    return jax.tree.map_with_path(place, tree)


def placement(tree: Any, device: jax.Device, lanes: int) -> Any:
    """Where weights and their moments go: to every lane whole, but for dense1's large kernel."""
    return _shardings(tree, by_rows(device, lanes).mesh)


def keep_placement(tree: Any, lanes: int) -> Any:
    """Has a jitted function return weights placed as they came, so that it compiles only once."""
    if lanes == 1:
        return tree
    return jax.lax.with_sharding_constraint(tree, _shardings(tree, _mesh(lanes)))


def share(arrays: Any, device: jax.Device, lanes: int) -> Any:
    """Puts data where every lane can read it. On a CPU they all read one copy."""
    # Passing through JAX aligns the memory, and only aligned memory is lent to the lanes uncopied.
    arrays = jax.device_put(arrays, device)
    if lanes == 1:
        return jax.device_put(arrays, placement(np.zeros(()), device, lanes))
    return put(jax.device_get(arrays), device, lanes)


def put(tree: Any, device: jax.Device, lanes: int) -> Any:
    """Places arrays that every process has alike."""
    if jax.process_count() == 1:
        return jax.device_put(tree, placement(tree, device, lanes))
    return jax.tree.map(
        lambda array, where: jax.make_array_from_callback(array.shape, where, array.__getitem__),
        *(tree, placement(tree, device, lanes)),
    )
