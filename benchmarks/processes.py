"""Time and peak memory of a whole Python process."""

import subprocess
import sys
import time

# A child's peak would include this process's memory, so a small process stands between them.
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def measure(*arguments: object) -> dict[str, float]:
    line = [sys.executable, "-c", MEASURE, sys.executable, *map(str, arguments)]
    started = time.perf_counter()
    kibibytes = int(subprocess.check_output(line))
    return {
        "seconds": round(time.perf_counter() - started, 2),
        "peak_gb": round(kibibytes * 1024 / 1e9, 2),
    }
