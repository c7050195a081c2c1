"""What any release stored still opens. scripts/store_formats.py makes the samples."""

import json
import shutil
from pathlib import Path

import pytest

from hpe_jax.benchmarks import records
from hpe_jax.datasets import synthetic
from hpe_jax.experiments import run_folder
from hpe_jax.models import saved
from hpe_jax.training import checkpoints

ARCHIVES = sorted(Path(__file__).with_name("stored").glob("formats_*.zip"))
VERSIONED = {
    "residual/model.json": saved.FORMAT,
    "stopped/checkpoints/*/*/progress.json": checkpoints.FORMAT,
    "run/config.json": run_folder.FORMAT,
    "sweep/config.json": run_folder.FORMAT,
    "bench/bench.json": records.FORMAT,
}


def read(path):
    return json.loads(Path(path).read_text())


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.stem)
def samples(request, tmp_path, monkeypatch, caplog, own_plugins):
    shutil.unpack_archive(request.param, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(synthetic, "HEADS", read("samples.json")["heads"])
    caplog.set_level("INFO", "hpe_jax")
    return read("samples.json")


def test_models_give_the_scores_that_they_gave(samples, command):
    for name in samples["models"]:
        assert command("evaluate", f"--weights={name}", f"--out={name}_scored")[0] == 0
        now, then = read(f"{name}_scored/metrics.json"), read(f"{name}.json")
        assert now["mae"] == pytest.approx(then["mae"], abs=0.01)
        assert now["seen_in_training"] == then["seen_in_training"] > 0


def test_runs_checkpoints_sweeps_and_benchmarks_go_on(samples, command, caplog):
    then = read("run/metrics.json")["mae"]
    assert [command(*line.split())[0] for line in samples["commands"].values()] == [0, 0, 0]
    for message in ("run is already trained", "Resuming fold 1 from step 10.", "Still to train: 0"):
        assert message in caplog.text
    for folder in ("run", "stopped"):
        assert read(f"{folder}/metrics.json")["mae"] == pytest.approx(then, abs=0.01)
    assert "1.00x" in command("bench", "--compare=bench,bench")[1]


@pytest.mark.parametrize("samples", ARCHIVES[-1:], indirect=True, ids=["newest"])
@pytest.mark.parametrize("pattern", VERSIONED)
def test_todays_formats_have_samples_and_later_ones_are_refused(samples, command, pattern):
    path, number = max(Path().glob(pattern)), VERSIONED[pattern]
    assert read(path)["format"] == number
    path.write_text(text := json.dumps(read(path) | {"format": number + 1}))
    lines = {"residual": "export --weights=residual", "bench": "bench --compare=bench,bench"}
    status, _, message = command(*(lines | samples["commands"])[path.parts[0]].split())
    assert status == 1 and f"{path} has format {number + 1}" in message
    assert path.read_text() == text
