"""The bundled models, and what starts from saved weights."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from hpe_jax.datasets.loading import load_faces
from hpe_jax.evaluation.scoring import score_faces
from hpe_jax.geometry.boxes import cut_patch, to_patch
from hpe_jax.inference.network import Network
from hpe_jax.models.architectures import BUNDLED
from hpe_jax.models.backend import find_device
from hpe_jax.models.saved import BUNDLE, load_model


def metrics_of(folder):
    return json.loads((folder / "metrics.json").read_text())


@pytest.fixture(scope="module")
def users(mock_csv):
    return ["--dataset=csv", f"--source={mock_csv}", "--euler_order=yxz"]


def test_the_bundle_its_terms_and_its_card():
    assert sum(path.stat().st_size for path in BUNDLE.rglob("*.*")) < 15e6
    card = (Path(__file__).parents[1] / "docs/models.md").read_text(encoding="utf-8")
    for name in BUNDLED:
        saved = load_model(name)
        assert saved.sha256 in card
        assert ("Non-commercial" in saved.trained_on["terms"]) == (name != "prima")


def test_evaluate_needs_no_weights(command, real_data, tmp_path):
    data = "--dataset=aflw2000", f"--source={real_data / 'aflw2000'}"
    command("evaluate", *data, "--protocol=fifths", "--folds=1", f"--out={tmp_path}")
    metrics = metrics_of(tmp_path)
    assert (metrics["count"], metrics["seen_in_training"]) == (394, 0)
    assert np.mean(list(metrics["mae"].values())) == pytest.approx(3.21, abs=0.02)  # the card's
    assert 89 < metrics["coverage"] < 92


def test_evaluate_says_when_the_weights_saw_the_faces(command, real_crops, tmp_path):
    _, output, _ = command(
        "evaluate", "--dataset=csv", f"--source={real_crops}", f"--out={tmp_path}"
    )
    assert metrics_of(tmp_path)["seen_in_training"] > 280 and "no test score" in output


@pytest.mark.parametrize("name", ["prima", "afw", "300w_lp", "csv"])
def test_every_sign_on_real_images(real_data, real_crops, name):
    source = {"300w_lp": real_data / "300w_lp_sample", "csv": real_crops}.get(
        name, real_data / name
    )
    framing = "box" if name == "prima" else "standard"  # which another test has prepared
    faces = load_faces(name, source, framing, euler_order="yxz")
    rows = np.arange(len(faces.name))[:400]
    scored = score_faces(load_model("wild").model, faces, rows, find_device("cpu"))
    for labels, angles in zip(scored.labels.T, scored.angles.T, strict=True):
        if (clear := np.abs(labels) >= 15).any():
            assert np.mean(np.sign(labels[clear]) == np.sign(angles[clear])) > 0.75


@pytest.mark.parametrize("name", BUNDLED)
def test_a_model_finds_its_own_box_and_doubts_a_blank(real_data, name):
    faces = load_faces("aflw2000", real_data / "aflw2000")
    cuts = [cut_patch(patch, (39, 26, 64, 64)) for patch in faces.patch[:250:5]]
    blanks = [np.full((128, 128, 3), shade, np.uint8) for shade in (0, 128, 255)]
    patches = np.stack([patch for patch, _ in cuts] + blanks)
    boxes = np.array([(32 + 128 * row, 32, 64, 64) for row in range(len(patches))], float)
    found = Network(name)(np.hstack(patches), boxes, threads=1)
    centres = (found["box"][:, :2] + found["box"][:, 2:] / 2 - boxes[:, :2] + 32)[:50]
    misses = np.linalg.norm(centres - to_patch(np.array([64, 64]), cuts[0][1]), axis=1)
    assert np.median(misses) < (7 if name == "prima" else 3)  # the box that it got is off by 9.2
    assert found["uncertainty"][50:].min() > max(60, 2 * np.median(found["uncertainty"][:50]))


def test_fine_tuning_starts_from_the_weights_and_inherits_their_terms(command, users, tmp_path):
    flags = "--weights=wild", "--protocol=all", "--batch_size=8", "--steps=100", "--angles=yaw"
    command("evaluate", *users, f"--out={tmp_path}/before")
    assert command("train", *users, *flags, "--learning_rate=5e-4", f"--out={tmp_path}/run")[0] == 0
    before, after = metrics_of(tmp_path / "before"), metrics_of(tmp_path / "run")
    assert after["mae"]["yaw"] < 0.8 * before["mae"]["yaw"] and len(after["mae"]) == 3
    wild, tuned = load_model("wild"), load_model(tmp_path / "run/model")
    kernels = (each.model.params["joint"]["conv2_1"]["kernel"].ravel() for each in (wild, tuned))
    assert np.corrcoef(*kernels)[0, 1] > 0.9
    assert (
        "Non-commercial" in tuned.trained_on["terms"] and tuned.trained_on["start"] == wild.sha256
    )
    assert len(tuned.photos) == len(wild.photos) + 60
    assert (
        "did not train it. There are 0"
        in command("calibrate", *users, f"--weights={tmp_path}/run/model", f"--out={tmp_path}/new")[
            2
        ]
    )


def test_calibrating_changes_the_uncertainty_alone(command, users, tmp_path):
    assert command("calibrate", *users, f"--out={tmp_path}/model")[0] == 0
    rows = []
    for name, weights in (("before", "wild"), ("after", tmp_path / "model")):
        command("evaluate", *users, f"--weights={weights}", f"--out={tmp_path / name}")
        with (tmp_path / name / "predictions.csv").open() as file:
            rows.append([(row["yaw"], row["uncertainty"]) for row in csv.DictReader(file)])
    (yaws, radii), (same_yaws, new_radii) = (zip(*each, strict=True) for each in rows)
    assert yaws == same_yaws and radii != new_radii
    assert 88 <= metrics_of(tmp_path / "after")["coverage"] <= 93


def test_the_papers_aflw_recipe_filters_and_evaluate_repeats_it(command, users, tmp_path):
    flags = "--recipe=paper_aflw", "--model=A_tiny", "--angles=yaw", "--steps=2", "--batch_size=4"
    split = "--protocol=kfold", "--folds=1"
    command("train", *users, *flags, *split, f"--out={tmp_path}/run")
    command(
        "evaluate", *users, *split, f"--weights={tmp_path}/run/model", f"--out={tmp_path}/again"
    )
    run, again = metrics_of(tmp_path / "run"), metrics_of(tmp_path / "again")
    with (tmp_path / "run/predictions.csv").open() as file:
        assert max(abs(float(row["true_roll"])) for row in csv.DictReader(file)) <= 25
    assert run["filtered"] > 0 and again["count"] == run["count"]
    assert again["mae"] == pytest.approx(run["mae"], abs=1e-3)
    tuning = f"--weights={tmp_path}/run/model", *flags[3:], f"--out={tmp_path}/tuned"
    assert command("train", *users, *tuning)[0] == 0
