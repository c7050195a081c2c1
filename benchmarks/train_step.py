"""Times the product's float32 training step beside TensorFlow's, in turns, on the CPU.

    uv run python benchmarks/train_step.py --models=A,B

TensorFlow gets an environment of its own from uv. Both sides start from the same weights, and must
give the same outputs before anything is timed.
"""

import contextlib
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from absl import app, flags
from flax.traverse_util import flatten_dict

from hpe_jax.geometry.crop import normalise, sample
from hpe_jax.training.recipes import make_recipe
from hpe_jax.training.step import Block, Plan, initial_state, make_task, train_steps

MODELS = flags.DEFINE_list("models", "A,B", "Which of the paper's networks to time.")
ROUNDS = flags.DEFINE_integer("rounds", 7, "Turns that each side takes.")
STEPS = flags.DEFINE_integer("steps", 4, "Steps in a turn.")
MODES = flags.DEFINE_list("modes", "graph,xla", "TensorFlow's modes. The fastest one counts.")
OUT = flags.DEFINE_string("out", None, "A JSON file for the result.")
PEER = ["uv", "run", "-q", "--isolated", "--no-project", "--python", sys.executable]
PEER += ["--with", "tensorflow-cpu==2.22.*", "--with", "numpy<2.4", "python"]

Timer = Callable[[int], float]  # seconds a step, over so many steps


def product(model: str, case_file: Path) -> tuple[Timer, np.ndarray]:
    """The very function that `train` dispatches. Writes its weights and batch for the peer."""
    task = make_task(make_recipe(model=model, angles=("yaw",)), "yxz", ("yaw",), "cpu")
    random = np.random.default_rng(0)
    patches = random.integers(0, 256, (64, 128, 128, 3), np.uint8)
    angles = random.uniform(-90, 90, (64, 3)).astype(np.float32)
    block, state = Block(*jax.device_put((patches, angles))), initial_state(task, 0)
    images = normalise(sample(block.patches, task.spec.crop), task.spec.crop)
    outputs = jax.nn.sigmoid(jax.jit(task.network.apply)({"params": state.params}, images))
    case = {"layers": sorted(state.params), "images": images, "targets": angles[:, :1] / 180 + 0.5}
    np.savez(case_file, **case, **flatten_dict(state.params, sep="/"))
    rows = np.tile(np.arange(64, dtype=np.int32), (STEPS.value, 1))

    def timer(steps: int) -> float:
        nonlocal state
        started = time.perf_counter()
        state, _ = jax.block_until_ready(
            train_steps(task, Plan(1e-3, 0, 1), state, block, rows, steps)
        )
        return (time.perf_counter() - started) / steps

    return timer, np.ravel(outputs)


@contextlib.contextmanager
def tensorflow(case_file: Path, mode: str) -> Iterator[tuple[Timer, dict[str, Any]]]:
    command = [*PEER, str(Path(__file__).with_name("tensorflow_baseline.py")), str(case_file), mode]
    pipe, quiet = subprocess.PIPE, os.environ | {"TF_CPP_MIN_LOG_LEVEL": "2"}
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=quiet) as worker:

        def timer(steps: int) -> float:
            print(steps, file=worker.stdin, flush=True)
            return json.loads(worker.stdout.readline())

        yield timer, json.loads(worker.stdout.readline())


def compare(model: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as workers:
        case_file = Path(folder, "case.npz")
        timer, outputs = product(model, case_file)
        timers = {"hpe-jax": timer}
        for mode in MODES.value:
            timer, about = workers.enter_context(tensorflow(case_file, mode))
            np.testing.assert_allclose(outputs, about["outputs"], atol=1e-3)
            timers[f"tensorflow {about['version']} {mode}"] = timer
        for timer in timers.values():
            timer(2)  # compiles
        rounds = [
            [1e3 * timer(STEPS.value) for timer in timers.values()] for _ in range(ROUNDS.value)
        ]
    times = {
        name: {f.__name__: round(f(column), 1) for f in (statistics.median, min, max)}
        for name, column in zip(timers, zip(*rounds, strict=True), strict=True)
    }
    ours, *peers = (each["median"] for each in times.values())
    return {"milliseconds": times, "ratio": round(min(peers) / ours, 2)}


def main(_: list[str]) -> None:
    jax.config.update("jax_platforms", "cpu")
    result = {"python": platform.python_version(), "jax": jax.__version__, "cores": os.cpu_count()}
    for model in MODELS.value:
        result[model] = compare(model)
        print(model, json.dumps(result[model]), flush=True)
    if OUT.value:
        Path(OUT.value).write_text(json.dumps(result, indent=1) + "\n")


if __name__ == "__main__":
    app.run(main)
