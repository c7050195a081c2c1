import csv
import io
import json
import threading
import urllib.error
import urllib.request
from fractions import Fraction

import av
import cv2
import numpy as np
import PIL.Image
import pytest

from hpe_jax import HeadPoseEstimator, HpeError
from hpe_jax.geometry.rotations import geodesic, to_matrix
from hpe_jax.inference import live, media
from hpe_jax.inference.smoothing import smooth


@pytest.fixture(scope="module")
def scene(portrait):
    small = cv2.resize(portrait, (140, 140), interpolation=cv2.INTER_AREA)

    def frame(*places):
        canvas = np.full((200, 900, 3), 120, np.uint8)
        for x in places:
            canvas[30:170, x + 150 : x + 290] = small
        return canvas[:, 150:630].copy()

    return frame


def write_video(path, frames, times=None, rotation=0, widening=1, **options):
    with av.open(str(path), "w", options=options) as file:
        stream = file.add_stream(
            {".webm": "libvpx", ".avi": "mpeg4"}.get(path.suffix, "libx264"), 30
        )
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        tick = stream.codec_context.time_base = Fraction(1, 30)
        stream.codec_context.sample_aspect_ratio = Fraction(widening)
        if rotation:
            stream.set_display_rotation(rotation)
        for number, image in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts, frame.time_base = times[number] if times else number, tick
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def test_faces_enter_keep_their_numbers_and_leave(estimator, scene, monkeypatch):
    searches, detect = [], estimator._detect
    monkeypatch.setattr(estimator, "_detect", lambda *a: searches.append(1) or detect(*a))
    frames = [scene(150 + 5 * n, *[0] * (n >= 16)) for n in range(75)]
    faces = [poses.face.tolist() for poses in estimator.track(frames)]
    assert faces[:16] == [[0]] * 16 and faces[30:45] == [[0, 1]] * 15 and faces[60:] == [[1]] * 15
    assert len(searches) <= 8


def test_a_face_that_is_briefly_hidden_is_not_reported_and_keeps_its_number(estimator, scene):
    frames = (
        [scene(100)] * 10 + [scene()] * 5 + [scene(110)] * 15 + [scene()] * 60 + [scene(100)] * 16
    )
    faces = [poses.face.tolist() for poses in estimator.track(frames)]
    assert faces[9:15] == [[0], *[[]] * 5] and faces[29] == [0] and faces[-1] == [1]


def test_smoothing_stills_noise_and_keeps_the_raw_angles(estimator, scene):
    random = np.random.default_rng(0)
    frames = [
        np.uint8(np.clip(scene(99) + random.normal(0, 5, (200, 480, 3)), 0, 255)) for _ in range(45)
    ]
    smoothed = list(estimator.track(frames))
    raw = np.array([poses.angles for poses in estimator.track(frames, smooth=False)])
    assert (raw == [poses.raw_angles for poses in smoothed]).all()
    jitter = np.std([poses.angles for poses in smoothed[15:]], axis=0).mean()
    assert jitter < min(0.2, raw.std(axis=0).mean() / 2)


@pytest.mark.parametrize("speed", [20, 60, 300])
def test_smoothing_lags_a_turn_by_under_two_frames_even_through_profile(speed):
    state = None
    for number in range(30):
        raw = to_matrix(np.array([80 + speed * number / 30, 10, 0]), "yxz")
        state = smooth(state, raw, 9.0, number / 30)
    assert geodesic(state.rotation, raw) < 2 * speed / 30


@pytest.mark.parametrize("rotation", [0, 90, -90, 180])
def test_times_and_the_rotation_tag_are_honoured(rotation, estimator, scene, tmp_path):
    stored, ticks = np.ascontiguousarray(np.rot90(scene(60), -rotation // 90)), [0, 1, 2, 7, 30]
    poses = list(estimator.track(write_video(tmp_path / "a.mp4", [stored] * 5, ticks, rotation)))
    assert [(p.frame, round(30 * p.time, 2)) for p in poses] == list(enumerate(ticks))
    np.testing.assert_allclose(poses[-1].boxes, estimator(scene(60)).boxes, atol=3)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".webm"])
def test_a_cut_off_video_gives_its_frames_and_then_an_error(suffix, tmp_path):
    frames = list(np.random.default_rng(0).integers(0, 256, (60, 32, 32, 3), np.uint8))
    options = {"movflags": "faststart"} if suffix == ".mp4" else {}
    path, read = write_video(tmp_path / f"a{suffix}", frames, **options), []
    assert len(list(media.video_frames(path))) == 60
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(HpeError, match="cut off"):
        for poses in HeadPoseEstimator(detector="none").track(path):
            read.append(poses.frame)
    assert 5 < len(read) < 55 and read == list(range(len(read)))


def test_a_camera_is_read_as_rgb_and_released(estimator, scene, monkeypatch):
    class Camera:
        frames, released = [scene(50)[..., ::-1].copy()] * 3, []

        def isOpened(self):
            return True

        def read(self):
            return (True, self.frames.pop()) if self.frames else (False, None)

        def release(self):
            self.released.append(1)

    monkeypatch.setattr(cv2, "VideoCapture", lambda _: Camera())
    stream = estimator.track(0)
    np.testing.assert_allclose(next(stream).angles, estimator(scene(50)).angles, atol=1e-4)
    with pytest.raises(HpeError, match="stopped after 3 frames"):
        list(stream)
    assert Camera.released


def test_the_command_goes_on_past_bad_files(
    command, yunet_file, scene, tmp_path, monkeypatch, caplog
):
    monkeypatch.chdir(tmp_path)
    (album := tmp_path / "=album/deep").mkdir(parents=True)
    for name, places in (("10.JPG", [9, 250]), ("2.png", [9]), ("2.bmp", [9]), ("wall.png", [])):
        PIL.Image.fromarray(scene(*places)).save(album / name)
    for name in ("3.jpg", "bad.mov", "._2.png", "notes.txt"):
        (album / name).write_text("no picture")
    write_video(tmp_path / "clip.mp4", [scene(50 + 3 * n) for n in range(8)])
    flags = f"--detector={yunet_file}", "--annotate=drawn", "--plot=angles.png", "--fov=60"
    status, output, _ = command("predict", "=album", "gone.jpg", "clip.mp4", *flags)
    header, *rows = csv.reader(io.StringIO(output))
    assert header[:13] == [
        "source",
        "frame",
        "face",
        "x",
        "y",
        "width",
        "height",
        "yaw",
        "pitch",
        "roll",
        "uncertainty",
        "time",
        "direction",
    ]
    photos = [f"'=album/deep/{name}" for name in ("2.bmp", "2.png", "10.JPG", "10.JPG")]
    assert status == 1 and [row[0] for row in rows] == photos + ["clip.mp4"] * 8
    assert rows[-1][1:3] == ["7", "0"] and rows[-1][11] == "0.2333" and float(rows[-1][-1]) > 0.5
    named = [record.getMessage() for record in caplog.records]
    assert len(named) == 4 and all(
        n in " ".join(named) for n in ("3.jpg", "bad.mov", "gone", "wall")
    )
    assert len(list(tmp_path.glob("drawn/deep/*.jpg"))) == 4
    drawn = list(media.video_frames(tmp_path / "drawn/clip.poses.mp4"))
    assert len(drawn) == 8 and drawn[-1].time == pytest.approx(7 / 30)
    assert np.abs(drawn[0].image.astype(int) - scene(50)).max() > 100
    assert PIL.Image.open("angles.png").width > 1000

    assert command("predict", "clip.mp4", flags[0], "--out=a.jsonl", "--neutral=first")[0] == 0
    first = json.loads((tmp_path / "a.jsonl").read_text().splitlines()[0])
    assert first["quaternion"] == [0, 0, 0, 1] and first["yaw"] == 0
    assert command("predict", "gone.jpg", flags[0], "--out=a.jsonl")[0] == 1
    assert (tmp_path / "a.jsonl").read_text().count("\n") == 8
    (tmp_path / "labels.csv").write_text("image,yaw")
    assert "other than poses" in command("predict", "clip.mp4", "--out=labels.csv")[2]


def test_the_live_view_serves_only_its_own_address(estimator, scene):
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    with live.serve(0) as view:
        assert view.server_address[0] == "127.0.0.1" and b"<title>" in fetch(view.address).read()
        threading.Timer(0.1, view.show, ("<b>", scene(9), estimator(scene(9)))).start()
        frame = json.load(fetch(f"{view.address}frame?after=0"))
        assert frame["source"] == "<b>" and len(frame["faces"]) == 1 and frame["jpeg"]
        with pytest.raises(urllib.error.HTTPError, match="404"):
            fetch(f"http://127.0.0.1:{view.server_port}/frame")


def test_a_video_with_wide_pixels_is_seen_as_it_is_shown(estimator, scene, tmp_path):
    path = write_video(tmp_path / "a.mp4", [cv2.resize(scene(60), (240, 200))] * 2, widening=2)
    np.testing.assert_allclose(
        next(estimator.track(path)).boxes, estimator(scene(60)).boxes, atol=3
    )
