"""Several processes that train one network together. The first alone reads and writes files."""

from typing import Any

import jax
from jax.experimental import multihost_utils

from hpe_jax.errors import HpeError
from hpe_jax.models.lanes import open_lanes


def join(coordinator: str, processes: int, process_id: int) -> None:
    """Waits for the others. The first listens at the coordinator's address, and at no other."""
    open_lanes()
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            cluster_detection_method="deactivate",
            coordinator_bind_address=coordinator,
        )
    except (RuntimeError, ValueError) as error:
        raise HpeError(f"The processes could not meet at {coordinator}: {error}") from error


def leads() -> bool:
    return jax.process_index() == 0


def from_leader(tree: Any) -> Any:
    """The first process's arrays, in every process."""
    return multihost_utils.broadcast_one_to_all(tree) if jax.process_count() > 1 else tree


def gather(tree: Any) -> Any:
    """Arrays that are spread over devices, whole on the host. Every process must call this."""
    if jax.process_count() == 1:
        return jax.device_get(tree)
    return multihost_utils.process_allgather(tree, tiled=True)
