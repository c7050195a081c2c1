import itertools
import shutil
import subprocess
import sys

import cv2
import huggingface_hub
import numpy as np
import PIL.Image
import pytest
from scipy.spatial.transform import Rotation

from hpe_jax import Camera, HeadPoseEstimator, HpeError
from hpe_jax.datasets import fitted, synthetic
from hpe_jax.geometry.boxes import cut_patch, overlaps
from hpe_jax.geometry.rotations import geodesic, to_matrix
from hpe_jax.models.backend import find_device
from hpe_jax.models.model import predict
from hpe_jax.models.saved import load_model

BOX = [32, 32, 64, 64]


@pytest.fixture(scope="module")
def heads():
    return [face for face in synthetic.render_faces(5, 1, 24) if abs(face.label.angles[0]) < 70]


@pytest.fixture(scope="module")
def free():
    return HeadPoseEstimator("prima", "none")


def test_the_forms_of_a_pose_agree_with_each_other_and_with_the_label(free, heads):
    results = free([head.image for head in heads], [[BOX]] * len(heads))
    rotations = np.concatenate([poses.rotation for poses in results])
    truth = to_matrix(np.array([head.label.angles for head in heads]), "yxz")
    assert geodesic(rotations, truth).mean() < 8
    for poses in results:
        angles = np.column_stack([poses.yaw, poses.pitch, poses.roll])
        np.testing.assert_allclose(to_matrix(angles, "xyz"), poses.rotation, atol=1e-4)
        from_quaternion = Rotation.from_quat(poses.quaternion).as_matrix()
        np.testing.assert_allclose(from_quaternion, poses.rotation, atol=1e-4)
        assert poses.boxes.tolist() == [BOX]


def test_it_agrees_with_evaluation_whatever_the_batch(free, heads):
    image = np.hstack([head.image for head in heads] * 3)
    boxes = [(32 + 128 * n, 32, 64, 64) for n in range(3 * len(heads))]
    together = free(image, boxes)
    assert len(together) > 32
    np.testing.assert_allclose(together[4].angles, free(image, boxes[4]).angles, atol=1e-3)
    patches = np.stack([cut_patch(image, box)[0] for box in boxes[:8]])
    scored = predict(load_model("prima").model, patches, find_device("cpu"), batch_size=8)
    assert geodesic(together.rotation[:8], to_matrix(scored.angles, "yxz")).max() < 0.02


def test_no_face_gives_an_empty_result(estimator, free):
    for poses in [*estimator(np.zeros((2, 90, 70, 3), np.uint8)), free(np.zeros((9, 9), "u1"), [])]:
        assert not poses and poses.yaw.shape == (0,) and poses.direction == []
        assert poses.quaternion.shape == poses.boxes.shape == (0, 4)
    assert not estimator(np.zeros((1, 1, 3), np.uint8))
    assert not HeadPoseEstimator(detector="haar", fov=60, neutral=(1, 2, 3))(
        np.zeros((50, 50), "u1")
    )


@pytest.mark.parametrize(
    ("image", "boxes", "cause"),
    [
        (np.zeros((9, 9, 3)), None, "float64"),
        (np.zeros((3, 9, 9), np.uint8), None, "shape"),
        ("nowhere.jpg", None, "nowhere.jpg cannot be read"),
        (np.zeros((9, 9), np.uint8), [[1, 2, 3]], "four numbers"),
        (np.zeros((9, 9), np.uint8), [[20, 0, 5, 5]], "does not fit"),
        (np.zeros((9, 9), np.uint8), [[0.1, 0.1, 0.5, 0.5]], "in pixels"),
        (np.zeros((9, 9), np.uint8), [[np.nan, 0, 5, 5]], "does not fit"),
        ([np.zeros((9, 9), np.uint8)], [[BOX], [BOX]], "boxes for 2"),
    ],
)
def test_bad_input_names_its_cause(free, image, boxes, cause):
    with pytest.raises(HpeError, match=cause):
        free(image, boxes)


def test_detected_boxes_are_as_good_as_labelled_ones(estimator, real_data):
    faces = list(itertools.islice(fitted.open_aflw2000(real_data / "aflw2000").read()[1], 100))
    errors = []
    for face, poses in zip(faces, estimator([face.image for face in faces]), strict=True):
        if (shared := overlaps(np.array([face.box]), poses.boxes)[0]).max(initial=0) > 0.6:
            both = poses[shared.argmax()].rotation, estimator(face.image, [face.box]).rotation
            errors.append(
                geodesic(np.concatenate(both), to_matrix(np.array(face.label.angles), "xyz"))
            )
    detected, labelled = np.mean(errors, axis=0)
    assert len(errors) >= 97 and detected < labelled + 0.3 < 7


def test_either_detector_gives_the_same_pose(estimator, portrait):
    (ours,), (theirs,) = estimator(portrait), HeadPoseEstimator(detector="haar")(portrait)
    assert geodesic(ours.rotation, theirs.rotation) < 1.5 and ours.reliable.all()


def test_faces_from_24_pixels_to_the_whole_frame_are_found(estimator, portrait):
    canvas = np.full((2000, 3000, 3), 120, np.uint8)
    for side, x, y in ((48, 2900, 1900), (100, 1120, 1110), (400, 2150, 1000), (1000, 0, 0)):
        canvas[y : y + side, x : x + side] = cv2.resize(portrait, (side, side), interpolation=3)
    np.testing.assert_allclose(estimator(canvas).boxes[:, 2], (500, 200, 50, 24), rtol=0.15)
    whole = estimator(cv2.resize(portrait[130:400, 30:435], (6000, 4000)))
    assert len(whole) == 1 and geodesic(whole.rotation, estimator(portrait).rotation) < 2


def _turned(image, path):
    exif = PIL.Image.Exif()
    exif[274] = 6
    image.rotate(90, expand=True).save(path, exif=exif, quality=97)


FORMS = {
    "turned.JPG": _turned,
    "turned.webp": _turned,
    "turned.png": _turned,
    "grey.png": lambda image, path: image.convert("L").save(path),
    "grey.jpeg": lambda image, path: image.convert("L").save(path, quality=97),
    "alpha.png": lambda image, path: image.convert("RGBA").save(path),
    "palette.png": lambda image, path: image.quantize().save(path),
    "deep.png": lambda image, path: cv2.imwrite(str(path), np.uint16(image)[..., ::-1] * 257),
    "deep.tif": lambda image, path: cv2.imwrite(str(path), np.uint16(image)[..., ::-1] * 257),
    "print.jpg": lambda image, path: image.convert("CMYK").save(path, quality=97),
    "print.tiff": lambda image, path: image.convert("CMYK").save(path),
    "été 写真.WEBP": lambda image, path: image.save(path, quality=95),
}


@pytest.mark.parametrize("name", FORMS)
def test_files_as_they_come_give_the_clean_pose(name, estimator, portrait, tmp_path):
    FORMS[name](PIL.Image.fromarray(portrait), tmp_path / name)
    for picture in (tmp_path / name, PIL.Image.open(tmp_path / name)):
        (poses,), clean = estimator(picture), estimator(portrait)
        assert geodesic(poses.rotation, clean.rotation) < 1.5  # its box may differ by a pixel
        same_box = (estimator(each, clean.boxes).rotation for each in (picture, portrait))
        assert geodesic(*same_box) < 0.5


def test_a_jpeg_with_stray_bytes_between_its_parts_is_read(free, heads, tmp_path):
    content = cv2.imencode(".jpg", heads[0].image)[1].tobytes()
    (tmp_path / "clean.jpg").write_bytes(content)
    (tmp_path / "stray.jpg").write_bytes(content.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1))
    clean, stray = free([tmp_path / "clean.jpg", tmp_path / "stray.jpg"])
    assert (clean.angles == stray.angles).all()


@pytest.mark.parametrize("model", ["A_tiny", "nine_class", "compact"])
def test_any_saved_model_runs_on_the_detectors_boxes(model, random_model, yunet_file, portrait):
    estimator = HeadPoseEstimator(random_model(model=model, angles=("yaw", "pitch")), yunet_file)
    for poses in [estimator(portrait), *estimator.track([portrait] * 2)]:
        assert poses.face.tolist() == [0] and len(poses.direction[0]) == 2
        assert np.isfinite(poses.angles[0]).tolist() == [model != "nine_class"] * 2 + [False]


def test_a_camera_corrects_an_off_centre_face_and_places_it(free, heads):
    frontal = free(heads[0].image, [BOX])
    frontal = frontal.relative_to(frontal)
    # The box is 45 degrees to the right of the axis, so a face that looks at us looks left.
    poses = Camera(intrinsics=(640, 640, -576, 64)).apply(frontal, (128, 128))
    np.testing.assert_allclose(poses.angles, [[45, 0, 0]], atol=0.01)
    np.testing.assert_allclose(poses.position, [[1.4, 0, 1.4]], atol=0.01)
    above = Camera(fov=90).apply(frontal, (256, 128))
    np.testing.assert_allclose(above.angles, [[0, -45, 0]], atol=0.01)
    assert above.position[0, 1] == pytest.approx(0.14)


def test_a_neutral_pose_composes_rotations(free, heads):
    poses, turn = free(heads[0].image, [BOX]), to_matrix(np.array([40.0, 0, 0]), "xyz")
    relative = poses.relative_to(poses.rotation[0] @ turn.T)
    np.testing.assert_allclose(relative.angles, [[40, 0, 0]], atol=0.01)
    np.testing.assert_allclose(
        relative.rotation_in("opencv")[0, :, 2], [0.643, 0, 0.766], atol=1e-3
    )
    np.testing.assert_allclose(relative.rotation_in("ros")[0, :, 0], [0.766, -0.643, 0], atol=1e-3)
    zeroed = HeadPoseEstimator("prima", neutral=poses.angles[0])(heads[0].image, [BOX])
    np.testing.assert_allclose(zeroed.angles, 0, atol=0.01)


def test_yunet_is_fetched_once_and_checked(yunet_file, portrait, monkeypatch, tmp_path, caplog):
    hub, asked = tmp_path / "hub.onnx", []
    monkeypatch.setenv("HPE_JAX_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *a, **_: asked.append(a) or hub)
    HeadPoseEstimator()(portrait, [BOX])
    assert not asked
    assert HeadPoseEstimator()(portrait) and "could not be downloaded" in caplog.text
    hub.write_bytes(yunet_file.read_bytes() + b"\0")
    assert HeadPoseEstimator()(portrait) and "SHA-256. Using Haar" in caplog.text
    shutil.copyfile(yunet_file, hub)
    caplog.clear()
    assert HeadPoseEstimator()(portrait) and HeadPoseEstimator()(portrait)
    assert len(asked) == 3 and not caplog.text
    with pytest.raises(HpeError, match="not a YuNet"):
        HeadPoseEstimator(detector=yunet_file.with_name("fsanet-var.onnx"))


def test_the_estimator_starts_without_jax_or_tfds():
    code = (
        "import sys, numpy, hpe_jax;"
        "hpe_jax.HeadPoseEstimator(detector='none')(numpy.zeros((9, 9), 'u1'));"
        "print({'jax', 'flax', 'tensorflow_datasets', 'hpe_jax.training'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
