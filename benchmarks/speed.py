"""Times the product beside PyTorch and TensorFlow, in turns, on the same networks and weights.

    uv run python benchmarks/speed.py --out=speed.json

uv gives each peer an environment of its own. docs/benchmarks.md has the method.
"""

import contextlib
import dataclasses
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from absl import app, flags, logging
from flax.traverse_util import flatten_dict

from hpe_jax.benchmarks.cases import Case, build_program, nominal_operations, random_params
from hpe_jax.benchmarks.machine import describe_machine, matmul_rate
from hpe_jax.benchmarks.timing import in_turns, latency, one_turn, seconds_of
from hpe_jax.files import write_json
from hpe_jax.geometry.crop import SIDE
from hpe_jax.models.architectures import ARCHITECTURES, PRECISIONS, Pooled
from hpe_jax.models.backend import find_device
from hpe_jax.training.loop import steps_a_dispatch

MODELS = flags.DEFINE_list("models", list(ARCHITECTURES), "The networks.")
CASES = flags.DEFINE_list("cases", "train:64,inference:1,inference:64", "Modes and batch sizes.")
PEERS = flags.DEFINE_list("peers", "pytorch,tensorflow", "TensorFlow runs on the CPU only.")
DEVICE = flags.DEFINE_string("device", "cpu", "cpu or gpu.")
INSTALLED = flags.DEFINE_bool("installed", False, "Use the peers of this Python, and not uv's.")
ROUNDS = flags.DEFINE_integer("rounds", 5, "Turns that each side takes.")
SECONDS = flags.DEFINE_float("seconds", 0.4, "The least length of a turn.")
NETWORKS = flags.DEFINE_integer("networks", None, "Trained at once: by default 4, or 15 on a GPU.")
OUT = flags.DEFINE_string("out", None, "A JSON file for the result.")
REQUIREMENTS = {
    "pytorch": ("torch==2.14.*", "numpy"),
    "tensorflow": ("tensorflow-cpu==2.22.*", "numpy<2.4"),
}
HERE = Path(__file__).resolve().parent

Ask = Callable[..., Any]
Timer = Callable[[], list[float]]  # takes a turn, and gives seconds a step of each call


@contextlib.contextmanager
def peer(name: str) -> Iterator[Ask]:
    python = [sys.executable]
    if not INSTALLED.value:
        python = ["uv", "run", "-q", "--isolated", "--no-project", "--python", *python]
        python += [*(f"--with={package}" for package in REQUIREMENTS[name]), "python"]
    command, pipe = [*python, str(HERE / "peers/worker.py"), f"in_{name}"], subprocess.PIPE
    settings = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "2", "PYTHONPATH": str(HERE.parent)}
    settings["TF_ENABLE_ONEDNN_OPTS"] = "1"  # off by default on some processors
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=settings) as worker:

        def ask(**request: Any) -> Any:
            print(json.dumps(request), file=worker.stdin, flush=True)
            return json.loads(worker.stdout.readline() or sys.exit(f"The {name} worker failed."))

        yield ask


def describe(case: Case, precisions: list[str], file: Path) -> tuple[dict[str, Any], np.ndarray]:
    """What a peer needs to build the case, and the raw outputs that it must give."""
    task, layout, params = case.task, ARCHITECTURES[case.model], random_params(case.model)
    shape = (case.batch_size, SIDE, SIDE, task.spec.crop.channels)
    images = np.random.default_rng(0).standard_normal(shape, np.float32)
    network = task.network.clone(backend=dataclasses.replace(task.backend, lanes=1))
    in_order = network.lazy_init(jax.random.key(0), images)["params"]
    np.savez(file, layers=list(in_order), images=images, **flatten_dict(params, sep="/"))
    if case.mode == "inference" and task.spec.mirror_average:
        images = np.concatenate([images, images[:, :, ::-1]])
    request = {
        "arrays": str(file),
        "training": case.mode == "train",
        "platform": case.device.platform,
        "precisions": precisions,
        "residual": not isinstance(layout, Pooled),
        "response_norm": isinstance(layout, Pooled) and layout.response_norm,
        **{n: getattr(task.recipe, n) for n in ("dropout", "l2", "optimizer", "mirror_average")},
    }
    return request, np.asarray(jax.jit(network.apply)({"params": params}, images))


def product_timer(case: Case) -> Timer:
    program = build_program(case)
    program.on_device(1)
    once = seconds_of(partial(program.on_device, 1))
    steps = steps_a_dispatch(once, SECONDS.value) if case.mode == "train" else 1
    call = partial(program.on_device, steps)
    return partial(one_turn, call, steps * case.networks, SECONDS.value)


def compare(case: Case, rates: dict[str, float], peers: list[Ask], file: Path) -> dict[str, Any]:
    request, expected = describe(case, list(rates), file)
    timers = {f"hpe-jax {p}": product_timer(case._replace(precision=p)) for p in rates}
    if case.mode == "train":
        many = case._replace(networks=NETWORKS.value or (15 if DEVICE.value == "gpu" else 4))
        timers |= {f"hpe-jax {p} many": product_timer(many._replace(precision=p)) for p in rates}
    screened: dict[str, float] = {}
    for ask in peers:
        variants = {}
        for name, outputs in ask(**request).items():
            exact = "float32" in name and case.device.platform == "cpu"
            error = np.abs(outputs - expected).max() / np.abs(expected).max()
            if error > (1e-3 if exact else 0.1):
                sys.exit(f"{name} gives other outputs for {case.model}: off by {error:.2g}.")
            steps = 16 if case.mode == "train" and case.device.platform == "gpu" else 1
            variants[name] = partial(ask, variant=name, steps=steps, seconds=SECONDS.value)
            screened[name] = 1e3 * min(variants[name]())
        # A peer's slow variants drop out here. The close ones all take their turns.
        best = min(screened[name] for name in variants)
        timers |= {name: timer for name, timer in variants.items() if screened[name] < 1.25 * best}

    turns = in_turns(timers, ROUNDS.value, rest=0.05)
    times = {name: latency(each) for name, each in turns.items()}
    fastest = min(times.keys() & screened.keys(), key=lambda name: times[name]["median_ms"])
    theirs, operations = times[fastest]["median_ms"], nominal_operations(case)
    print(f"{case.model}, {case.mode}, batch {case.batch_size}: {fastest} {theirs:.3g} ms")
    for name in sorted(times.keys() - screened.keys()):
        ours = times[name]["median_ms"]
        share = operations / rates[name.split()[1]] / ours * 1e3
        times[name] |= {"ratio": theirs / ours, "matmul_share": share}
        print(f"  {name:22}{ours:8.3g} ms{theirs / ours:6.2f}x{share:6.0%} of matmul", flush=True)
    about = {name: getattr(case, name) for name in ("model", "mode", "batch_size")}
    return about | {"fastest_peer": fastest, "times": times, "screening_ms": screened}


def main(_: list[str]) -> None:
    logging.set_verbosity(logging.WARNING)
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the peers share the GPU
    device = find_device(DEVICE.value)
    rates = {precision: matmul_rate(device, precision) for precision in PRECISIONS}
    if rates["bfloat16"] < 1.2 * rates["float32"]:
        del rates["bfloat16"]
    result = {"machine": describe_machine([device]), "matmul_rates": rates, "cases": []}
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        names = [name for name in PEERS.value if device.platform == "cpu" or name == "pytorch"]
        peers = [stack.enter_context(peer(name)) for name in names]
        for model in MODELS.value:
            for mode, size in (case.split(":") for case in CASES.value):
                case = Case(model, mode, int(size), "float32", device)
                result["cases"].append(compare(case, rates, peers, Path(folder, "case.npz")))
                if OUT.value:
                    write_json(Path(OUT.value), result)


if __name__ == "__main__":
    app.run(main)
