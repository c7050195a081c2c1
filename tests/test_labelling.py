import numpy as np
import pytest

from hpe_jax.datasets.labels_csv import read_labels
from hpe_jax.geometry.landmarks import SKETCH
from hpe_jax.geometry.rotations import geodesic, reorder, to_matrix
from hpe_jax.labelling.face_fit import Prior, fit_faces


def test_rotations_are_recovered_from_landmarks_of_another_shape():
    random = np.random.default_rng(0)
    angles = random.uniform(-1, 1, (300, 3)) * (80, 40, 60)
    rotations = to_matrix(angles, "yxz")
    turned = SKETCH * (0.9, 1.1, 1.3) @ rotations.mT
    truth = turned[..., :2] * (1, -1) * random.uniform(50, 400, (300, 1, 1)) + 500
    hidden = np.sign(SKETCH[:, 0]) * rotations[:, None, 2, 0] < -0.75  # the far side of a profile
    seen = np.where(hidden[..., None], np.nan, truth + random.normal(0, 0.5, truth.shape))
    coarse = (angles + random.normal(0, 10, angles.shape)) * (1, 1, np.nan)
    fit = fit_faces(seen, Prior(coarse, "yxz", 30.0))
    assert geodesic(fit.rotations, rotations).mean() < 3
    assert (np.linalg.norm(fit.landmarks - truth, axis=-1) / fit.boxes[:, 2:3])[
        hidden
    ].mean() < 0.03


@pytest.mark.parametrize("teacher", [False, True])
def test_real_crops_get_rotations_near_their_own_yaw(
    command, real_data, real_crops, tmp_path, teacher
):
    out, network = (
        tmp_path / "new/labels.csv",
        real_data.parent / "models/opentrack-0.4-small-int8.onnx",
    )
    flags = [f"--source={real_crops}", "--euler_order=yxz", f"--out={out}"]
    status, output, _ = command("label", *flags, *[f"--teacher={network}"] * teacher)
    own, made = {each.photo: each for each in read_labels(real_crops)}, read_labels(out)
    assert status == 0 and f"{len(made)} model-labelled" in output and len(made) > 290
    assert all((out.parent / each.photo).is_file() for each in made)
    yaws = reorder(np.array([each.angles for each in made]), "xyz", "yxz")[:, 0]
    assert np.abs(yaws - [own[each.group].angles[0] for each in made]).mean() < 10
    assert "exists" in command("label", *flags)[2]


def test_labelling_needs_landmarks_and_a_real_teacher(command, mock_csv, tmp_path):
    flags = f"--source={mock_csv}", f"--out={tmp_path}/new.csv"
    assert "needs AFLW's 21 landmarks" in command("label", *flags)[2]
    assert "not an ONNX file" in command("label", *flags, f"--teacher={mock_csv}")[2]
