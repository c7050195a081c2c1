"""Writes a sample of each stored format, from synthetic heads, for tests/test_stored.py.

    uv run python scripts/store_formats.py tests/stored/formats_N.zip

Run it when a format's number rises, and keep the older archives as they are.
"""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import jax
import numpy as np

from hpe_jax import cli
from hpe_jax.datasets import synthetic
from hpe_jax.files import write_json
from hpe_jax.models.saved import load_model, save_model
from hpe_jax.models.spec import Model
from hpe_jax.training.loop import Job, Report

HEADS = 5
PLUGIN = """import flax.linen as nn

flatten = lambda images: images[:, ::8, ::8].reshape(len(images), -1)
NETWORKS = {"tiny": lambda n: nn.Sequential([flatten, nn.Dense(8), nn.tanh, nn.Dense(n)])}
"""
TINY = "--plugin=tiny.py --model=tiny --angles=yaw --batch_size=4 --steps=20"
# Each command repeats or resumes what is in its folder.
COMMANDS = {
    "run": f"train {TINY} --out=run",
    "stopped": f"train {TINY} --out=stopped",
    "sweep": f"sweep {TINY} --out=sweep",
}
BUILT_IN = {"pooled": "--model=A_tiny --angles=yaw", "residual": "--recipe=wild"}


def run(line: str) -> None:
    if cli.run(line.split()) not in (0, 130):
        sys.exit(1)


def coarse(weights: np.ndarray) -> np.ndarray:
    """Mostly zeros, so that the archive is small."""
    return np.trunc(weights / (step := 2 * weights.std() + 1e-9)) * step


def write_samples() -> None:
    Path("tiny.py").write_text(PLUGIN)
    run(COMMANDS["run"])
    run(COMMANDS["sweep"])
    with patch("hpe_jax.experiments.progress.Progress.update", stop_half_way):
        run(COMMANDS["stopped"])
    for name, flags in BUILT_IN.items():
        run(f"train {flags} --steps=20 --batch_size=4 --out=scratch")
        model, trained_on, _, photos = load_model("scratch/model")
        save_model(
            Path(name), Model(model.spec, jax.tree.map(coarse, model.params)), trained_on, photos
        )
        run(f"evaluate --weights={name} --out={name}_scored")
        Path(f"{name}_scored/metrics.json").rename(f"{name}.json")
        shutil.rmtree("scratch")
        shutil.rmtree(f"{name}_scored")
    run("bench --model=A_tiny --mode=inference --batch_size=1 --out=bench")
    for page in [*Path().rglob("report.html"), *Path().rglob("*.pyc")]:  # pages are drawn again
        page.unlink()
    write_json(Path("samples.json"), {"heads": HEADS, "commands": COMMANDS, "models": [*BUILT_IN]})


def stop_half_way(_progress: object, _job: Job, report: Report) -> None:
    if report.step > 10:
        raise KeyboardInterrupt


if __name__ == "__main__":
    out, synthetic.HEADS = Path(sys.argv[1]).absolute(), HEADS
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        with patch("hpe_jax.training.loop.CHECKPOINT_SECONDS", 0):
            write_samples()
        shutil.make_archive(str(out.with_suffix("")), "zip")
