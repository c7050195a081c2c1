"""How many cores this process can use."""

import math

import psutil


def usable_cores() -> int:
    process = psutil.Process()
    allowed = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else math.inf
    return int(min(psutil.cpu_count(logical=False) or 1, allowed))
