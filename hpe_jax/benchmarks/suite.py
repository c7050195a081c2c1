"""Measures every case of a Bench, and writes the result folder."""

import itertools
import logging
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import jax

from hpe_jax.benchmarks.cases import Case, Program, build_program, nominal_operations
from hpe_jax.benchmarks.config import Bench
from hpe_jax.benchmarks.machine import describe_machine, matmul_rate, present_devices
from hpe_jax.benchmarks.profile import profile
from hpe_jax.benchmarks.records import FORMAT, RECORD
from hpe_jax.benchmarks.timing import Work, latency, seconds_of, time_in_turns
from hpe_jax.errors import HpeError, OutOfMemoryError
from hpe_jax.files import write_json
from hpe_jax.models.backend import find_device, memory_advice
from hpe_jax.reports.page import write_bench_report
from hpe_jax.training.loop import steps_a_dispatch

_log = logging.getLogger(__name__)


def run_bench(bench: Bench, out: Path | None = None) -> tuple[Path, dict[str, Any]]:
    devices = list(dict.fromkeys(map(find_device, bench.device))) or present_devices()
    # To the microsecond, as several runs may start in one second.
    folder = out or Path("runs", f"bench-{datetime.now():%Y%m%d-%H%M%S-%f}")
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise HpeError(f"{folder} is not empty. Give --out a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    record: dict[str, Any] = {"format": FORMAT, "machine": describe_machine(devices), "cases": []}
    for device in devices:
        rates = {precision: matmul_rate(device, precision) for precision in bench.precision}
        for model in dict.fromkeys(bench.model):
            _log.info("Timing %s on %s.", model, _label(device))
            cases = [
                Case(model, mode, size, precision, device)
                for mode, precision in itertools.product(dict.fromkeys(bench.mode), rates)
                for size in bench.batch_sizes(mode)
            ]
            record["cases"] += _measure(bench, cases, rates, folder)
            write_json(folder / RECORD, record)  # a stopped run keeps its finished networks
    write_bench_report(folder / "report.html", record)
    return folder, record


def _label(device: jax.Device) -> str:
    return f"{device.platform}:{device.id}"


def _measure(
    bench: Bench, cases: list[Case], rates: dict[str, float], folder: Path
) -> list[dict[str, Any]]:
    rows: dict[Case, dict[str, Any]] = {
        case: case._asdict() | {"device": _label(case.device)} for case in cases
    }
    programs: dict[Case, Program] = {}
    work: dict[tuple[Case, str], Work] = {}
    for case in cases:
        try:
            with memory_advice(""):
                program = build_program(case)
                once = seconds_of(program.from_host)  # warms it up
        except OutOfMemoryError as error:
            rows[case]["error"] = f"Too large for memory. {error}".strip()
            continue
        programs[case] = program
        steps = steps_a_dispatch(once, bench.seconds) if case.mode == "train" else 1
        work[case, "on_device"] = partial(program.on_device, steps), steps
        work[case, "from_host"] = program.from_host, 1

    for (case, way), turns in time_in_turns(work, bench.repeats, bench.seconds).items():
        rows[case][way] = latency(turns)
    for case, program in programs.items():
        seconds, rate = rows[case]["on_device"]["median_ms"] / 1e3, rates[case.precision]
        rows[case] |= {
            "frames_per_second": case.batch_size / seconds,
            "compile_seconds": program.compile_seconds,
            "peak_mib": program.peak_bytes / 2**20,
            "matmul_gflops": rate / 1e9,
            "matmul_share": nominal_operations(case) / seconds / rate,
        }
        if bench.profile:
            name = "-".join(map(str, case[:4])) + f"-{case.device.platform}{case.device.id}"
            steps = min(work[case, "on_device"][1], 4)
            rows[case]["layers"] = profile(program, steps, folder / "traces" / name)
    return list(rows.values())
