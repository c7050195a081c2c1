"""Whole runs, through the command line."""

import csv
import json
import re
import shutil
import sys
from pathlib import Path

import filelock
import jax
import numpy as np
import pytest

from hpe_jax import cli
from hpe_jax.datasets import synthetic
from hpe_jax.datasets.loading import load_faces
from hpe_jax.errors import DivergedError, OutOfMemoryError
from hpe_jax.models.backend import find_device, memory_advice
from hpe_jax.models.model import predict
from hpe_jax.models.saved import load_model


def read(path):
    return json.loads(path.read_text())


def files(folder):
    """All but those that hold a clock's readings."""
    paths = filter(Path.is_file, folder.rglob("[!.]*"))
    paths = (path for path in paths if not path.name.startswith(("timing", "events")))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@pytest.fixture(scope="module")
def data(mock_prima):
    return ["--dataset=prima", f"--source={mock_prima}"]


@pytest.fixture(scope="module")
def tiny(data):
    return ["train", *data, "--model=A_tiny", "--batch_size=4", "--protocol=subjects"]


@pytest.fixture(scope="module")
def two_folds(tiny, tmp_path_factory):
    """A finished run. Do not change it."""
    out = tmp_path_factory.mktemp("runs") / "two_folds"
    assert cli.run([*tiny, "--steps=12", "--folds=1,3", f"--out={out}"]) == 0
    return out


def test_the_first_command_learns_unseen_heads(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(synthetic, "HEADS", 60)
    status, output, messages = command("train", "--steps=300", "--batch_size=16")
    (folder,) = Path("runs").glob("synthetic-compact-muon-holdout-*")
    metrics = read(folder / "metrics.json")
    assert (status, metrics["count"], metrics["seen_in_training"]) == (0, 120, 0)
    for angle, by_answering_zero in {"yaw": 45, "pitch": 30, "roll": 22.5}.items():
        assert metrics["mae"][angle] < 0.7 * by_answering_zero
    assert f"{metrics['mae']['yaw']:.2f}" in output
    assert re.search(r"loss [\d.]+, [\d.]+ steps/s, \d+ s left", messages)
    assert "tensorflow" not in sys.modules


def test_a_run_folder(two_folds):
    assert set(files(two_folds)) == {
        *("config.json", "metrics.json", "curves.json", "worst_faces.json"),
        *("predictions.csv", "report.html"),
        *(
            f"fold_0{fold}/{name}"
            for fold in (1, 3)
            for name in (
                "curves.json",
                "model/model.json",
                "model/weights.safetensors",
                "model/trained_photos.npy",
            )
        ),
    }
    metrics = read(two_folds / "metrics.json")
    rows = list(csv.DictReader((two_folds / "predictions.csv").read_text().splitlines()))
    assert metrics["count"] == len({row["name"] for row in rows}) == 48
    assert {(row["fold"], row["group"]) for row in rows} == {("1", "01"), ("3", "03")}
    for summary, part in ((metrics, rows), (metrics["folds"]["3"], rows[24:])):
        errors = [abs(float(row["pitch"]) - float(row["true_pitch"])) for row in part]
        assert summary["mae"]["pitch"] == pytest.approx(np.mean(errors), abs=1e-3)
    assert metrics["published"] is None


def test_the_report_is_self_contained(two_folds):
    page = (two_folds / "report.html").read_text(encoding="utf-8")
    assert {address[:11] for address in re.findall(r'(?:src|href)="([^"]*)', page)} == {
        "data:image/"
    }
    for title in ("training loss", "yaw RMSE", "pitch, % of each true class", "yaw MAE", "person0"):
        assert f'alt="{title}' in page


def test_evaluate_repeats_the_runs_score(command, data, two_folds, tmp_path):
    weights = f"--weights={two_folds}/fold_03/model"
    command("evaluate", weights, *data, "--protocol=subjects", "--folds=3", f"--out={tmp_path}/a")
    assert (
        read(tmp_path / "a/metrics.json")["folds"]["3"]
        == read(two_folds / "metrics.json")["folds"]["3"]
    )

    _, output, _ = command("evaluate", weights, *data, "--angles=yaw", f"--out={tmp_path}/b")
    metrics = read(tmp_path / "b/metrics.json")
    assert (metrics["count"], list(metrics["mae"])) == (72, ["yaw"])
    assert "trained on 48 of these faces" in output

    command("evaluate", weights, *data, "--angles=yaw", "--batch_size=7", f"--out={tmp_path}/c")
    in_sevens = read(tmp_path / "c/metrics.json")
    assert (in_sevens["count"], in_sevens["mae"]) == (72, pytest.approx(metrics["mae"], abs=1e-4))


def test_a_faces_answer_does_not_depend_on_its_batch(two_folds, mock_prima):
    model, patches = (
        load_model(two_folds / "fold_01/model").model,
        load_faces("prima", mock_prima).patch[:],
    )
    together = predict(model, patches, find_device("cpu")).angles
    for row in (0, 63, 64, 71):
        alone = predict(model, patches[row : row + 1], find_device("cpu")).angles
        np.testing.assert_allclose(alone[0], together[row], atol=1e-3)


def test_an_answer_that_is_no_number_is_never_dropped_from_a_score(two_folds):
    model = load_model(two_folds / "fold_01/model").model
    model.params["yaw"]["output"]["bias"] = np.float32([np.nan])
    with pytest.raises(DivergedError):
        predict(model, np.zeros((1, 128, 128, 3), np.uint8), find_device("cpu"))


def test_a_fold_does_not_depend_on_other_folds_or_workers(command, tiny, two_folds, tmp_path):
    command(*tiny, "--steps=12", "--folds=3", "--workers=1", f"--out={tmp_path}")
    assert load_model(tmp_path / "model").sha256 == load_model(two_folds / "fold_03/model").sha256


@pytest.mark.parametrize(
    "recipe", ["nine_class", pytest.param("nine_class_compact", marks=pytest.mark.thorough)]
)
def test_nine_classes(command, data, tmp_path, recipe):
    flags = [f"--recipe={recipe}", "--steps=2", "--batch_size=2", "--class_edges=-20,20"]
    flags += ["--model=A_tiny"] * (recipe == "nine_class")
    status, output, _ = command("train", *data, *flags, f"--out={tmp_path}")
    rows = list(csv.DictReader((tmp_path / "predictions.csv").read_text().splitlines()))
    right = [row["yaw_class"] == "centre" for row in rows if abs(float(row["true_yaw"])) <= 20]
    per_class = read(tmp_path / "metrics.json")["per_class_accuracy"]
    assert per_class["yaw"]["centre"] == pytest.approx(100 * np.mean(right))
    assert all(re.fullmatch("[LCR][UCD]", row["direction"]) for row in rows)
    assert status == 0 and "tilt (pitch)" in output


def test_streamed_data_trains_the_same_weights(command, data, plugin, tmp_path, monkeypatch):
    line = "train", *data, f"--plugin={plugin}", "--model=mlp", "--batch_size=4", "--steps=12"
    command(*line, "--optimizer=lion", f"--out={tmp_path}/whole")
    monkeypatch.setattr("hpe_jax.training.blocks._MOST_ON_A_CPU", 0)
    monkeypatch.setattr("hpe_jax.training.blocks._FACES_A_BLOCK", 20)
    command(*line, "--optimizer=lion", f"--out={tmp_path}/streamed")
    whole, streamed = (load_model(tmp_path / name / "model") for name in ("whole", "streamed"))
    assert whole.sha256 == streamed.sha256


def test_a_folder_is_never_overwritten(command, tiny, two_folds, tmp_path):
    before = files(two_folds)
    status, _, message = command(*tiny, "--steps=13", "--folds=1,3", f"--out={two_folds}")
    assert status == 1 and "steps is 12 there and 13 here" in message
    with filelock.FileLock(two_folds / ".lock"):
        _, _, message = command(*tiny, "--steps=12", "--folds=1,3", f"--out={two_folds}")
    assert "Another process" in message
    assert command(*tiny, "--steps=12", "--folds=1,3", f"--out={two_folds}")[0] == 0
    (two_folds / "report.html").write_bytes(before["report.html"])  # with its plots
    assert files(two_folds) == before

    (tmp_path / "report.html").write_text("mine")
    assert "not a run folder" in command(*tiny, f"--out={tmp_path}")[2]
    assert files(tmp_path) == {"report.html": b"mine"}


def test_a_failed_allocation_gets_advice():
    with pytest.raises(OutOfMemoryError, match="Less"), memory_advice("Less."):
        jax.numpy.zeros((2**25, 2**25)).block_until_ready()


def test_divergence_stops_the_run(command, tiny, tmp_path):
    flags = ["--folds=1,3", "--learning_rate=1e30", f"--out={tmp_path}"]
    status, _, message = command(*tiny, *flags)
    assert status == 1
    assert re.search(r"the loss became (inf|nan) at step 2\b.*--learning_rate", message)
    assert not list(tmp_path.rglob("model"))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.json", lambda old: old.replace(b'"format": 1', b'"format": 2'), "Upgrade"),
        ("model.json", lambda old: old[:50], "damaged"),
        ("model.json", lambda old: old.replace(b'"crop"', b'"c"'), "damaged"),
        ("model.json", lambda old: old.replace(b"A_tiny", b"A"), "not those of the network"),
        ("model.json", lambda old: old.replace(b'"yxz"', b'"zyx"'), "Unknown euler_order"),
        ("model.json", lambda old: old.replace(b'"margin": 1.0', b'"margin": NaN'), "margin is"),
        ("model.json", lambda old: old.replace(b'"terms"', b'"t"'), "damaged"),
        ("weights.safetensors", lambda old: old[:-1] + b"?", "checksum"),
    ],
)
def test_a_bad_model_is_refused(command, two_folds, tmp_path, name, change, message):
    path = shutil.copytree(two_folds / "fold_01/model", tmp_path / "model") / name
    path.write_bytes(change(path.read_bytes()))
    status, _, text = command("evaluate", f"--weights={path.parent}")
    assert status == 1 and message in text and str(path) in text


def test_evaluate_names_what_is_missing(command, data, two_folds):
    assert f"Try {two_folds / 'fold_01/model'}" in command("evaluate", f"--weights={two_folds}")[2]
    flags = [f"--weights={two_folds}/fold_01/model", *data, "--angles=roll"]
    assert "gives no roll. Use --angles=yaw,pitch" in command("evaluate", *flags)[2]
