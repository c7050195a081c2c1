import json

import numpy as np
import onnx
import pytest

from hpe_jax.geometry.crop import convert_colour
from hpe_jax.geometry.rotations import geodesic, to_matrix
from hpe_jax.models.architectures import ARCHITECTURES
from hpe_jax.models.backend import find_device
from hpe_jax.models.model import predict
from hpe_jax.models.saved import load_model
from hpe_jax.onnx_sessions import open_session

KINDS = [{"model": name, "angles": ("yaw", "pitch")} for name in ARCHITECTURES] + [
    {"name": "wild", "angles": ("yaw", "pitch", "roll")},
    {"name": "nine_class_compact"},
    {"name": "paper_aflw", "model": "A_tiny", "angles": ("yaw", "pitch", "roll")},
    {"bins": 0, "colour": "bgr", "angles": ("pitch",)},
]

ALIKE, SLOW = ("A", "B", "C", "A_small", "large"), [pytest.mark.thorough]  # in all but their sizes


@pytest.mark.parametrize(
    "kind", [pytest.param(k, marks=SLOW * (k.get("model") in ALIKE)) for k in KINDS], ids=str
)
def test_onnx_runtime_gives_what_jax_gives(kind, random_model, command, tmp_path):
    folder, out = random_model(**kind), tmp_path / "model.onnx"
    assert command("export", f"--weights={folder}", f"--out={out}")[0] == 0
    onnx.checker.check_model(out, full_check=True)
    model, session = load_model(folder).model, open_session(out.read_bytes(), out)
    patches = np.random.default_rng(0).integers(0, 256, (3, 128, 128, 3), np.uint8)
    expected = predict(model, patches, find_device("cpu"), batch_size=3)
    crops, about = (
        convert_colour(patches, model.spec.crop),
        session.get_modelmeta(),
    )
    names, about = [each.name for each in session.get_outputs()], about.custom_metadata_map
    given = [("yaw", "pitch", "roll").index(angle) for angle in about["angles"].split(",")]
    for count in (1, 3):
        found = dict(zip(names, session.run(None, {"patches": crops[:count]}), strict=True))
        if len(given) == 3:
            ours = to_matrix(found["angles"], about["euler_order"])
            assert geodesic(ours, to_matrix(expected.angles[:count], "yxz")).max() < 0.02
        elif model.spec.gives_angles:
            np.testing.assert_allclose(found["angles"], expected.angles[:count, given], atol=0.02)
        if model.spec.gives_classes:
            assert (found["classes"].argmax(axis=-1) == expected.classes[:count, given]).all()
        if model.spec.gives_pose:
            np.testing.assert_allclose(found["uncertainty"], expected.uncertainty[:count], 1e-3)
    assert json.loads(about["crop"])["margin"] == model.spec.crop.margin
    assert "+yaw turns" in about["convention"]


def test_export_names_the_terms_and_refuses_another_suffix(command, tmp_path):
    assert "Non-commercial" in command("export", f"--out={tmp_path / 'wild.onnx'}")[1]
    status, _, message = command("export", f"--out={tmp_path / 'notes.txt'}")
    assert status == 1 and ".onnx" in message
