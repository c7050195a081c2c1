"""The hardware and versions behind a result, and the speed and memory that a device has."""

import importlib.metadata
import platform
from typing import Any

import cpuinfo
import jax
import jax.numpy as jnp
import psutil

from hpe_jax.benchmarks.timing import seconds_of
from hpe_jax.cores import usable_cores
from hpe_jax.models.backend import choose_backend, find_device


def describe_machine(devices: list[jax.Device]) -> dict[str, Any]:
    return {
        "processor": cpuinfo.get_cpu_info().get("brand_raw", platform.machine()),
        "cores": usable_cores(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
        "devices": [device.device_kind for device in devices],
        "system": platform.system(),
        "python": platform.python_version(),
        **{name: importlib.metadata.version(name) for name in ("hpe-jax", "jax", "flax", "optax")},
    }


def present_devices() -> list[jax.Device]:
    """The CPU, and the first accelerator if there is one."""
    return list(dict.fromkeys([find_device("cpu"), find_device("auto")]))


def free_bytes(device: jax.Device) -> int:
    if stats := device.memory_stats():
        return stats["bytes_limit"] - stats["bytes_in_use"]
    return psutil.virtual_memory().available


def matmul_rate(device: jax.Device, precision: str) -> float:
    """Operations a second in a large product: the best of several tries, being a ceiling."""
    side = 1536 if device.platform == "cpu" else 8192
    matrix = jnp.ones((side, side), precision, device=device)
    product = jax.jit(choose_backend(device.platform, precision).matmul)
    times = [seconds_of(lambda: product(matrix, matrix).block_until_ready()) for _ in range(8)]
    return 2 * side**3 / min(times)
