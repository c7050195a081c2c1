"""How networks share a device, or devices a network."""

from typing import NamedTuple

import jax

from hpe_jax.errors import HpeError
from hpe_jax.models.lanes import lanes_for

_GPU_TEAM = 16  # enough for Prima's 15 folds


class Spread(NamedTuple):
    """How a run's networks share a device."""

    lanes: int  # that one network's batch is split among
    threads: int  # teams that train side by side
    team_size: int  # networks that train as one computation


def spread(
    device: jax.Device, model: str, networks: int, batch_size: int, workers: int | None
) -> Spread:
    """The lanes decide how sums are rounded, so they never depend on `workers`."""
    if device.platform != "cpu":  # a GPU runs one program at a time, so small networks team up
        # A team's convolutions are grouped ones, which made the papers' wide networks far slower.
        return Spread(1, 1, workers or (_GPU_TEAM if model == "compact" else 1))
    cores = len(jax.local_devices(backend="cpu"))
    if networks < cores:
        return Spread(lanes_for(device, batch_size), 1, 1)
    return Spread(1, workers or max(cores, 2), 1)


def spread_over_all(device: jax.Device, batch_size: int) -> Spread:
    """Data parallelism: every device of every process takes a share of each batch."""
    if batch_size % (count := len(jax.devices(device.platform))):
        raise HpeError(
            f"{count} devices share each batch. Make --batch_size a multiple of {count}."
        )
    return Spread(count, 1, 1)
