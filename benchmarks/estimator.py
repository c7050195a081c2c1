"""Times the estimator beside its peers, in turns, and measures its boxes, jitter and lag.

    uv run python benchmarks/estimator.py --data=DATA --peers=MODELS --out=estimator.json

DATA holds aflw2000/, afw/ and prima/. MODELS holds YuNet's and opentrack's files. uv gives
MediaPipe an environment of its own. docs/benchmarks.md has the method.
"""

import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import clips
import cv2
import numpy as np
from absl import app, flags, logging
from photos import by_name, shrunk

from hpe_jax import HeadPoseEstimator
from hpe_jax.benchmarks.cases import random_params
from hpe_jax.benchmarks.timing import in_turns, latency, seconds_of, time_in_turns
from hpe_jax.datasets import afw, fitted, prima
from hpe_jax.datasets.faces import Face
from hpe_jax.files import read_json, write_json
from hpe_jax.geometry.boxes import overlaps, restyle
from hpe_jax.geometry.rotations import geodesic, to_angles, wrap
from hpe_jax.inference import yunet
from hpe_jax.labelling.opentrack import Opentrack
from hpe_jax.models.architectures import BUNDLED
from hpe_jax.models.saved import save_model
from hpe_jax.models.spec import Model
from hpe_jax.training.recipes import make_recipe
from hpe_jax.training.step import model_spec

DATA = flags.DEFINE_string("data", None, "The folder of the data sets.", required=True)
PEERS = flags.DEFINE_string("peers", None, "The folder of the peers' files.", required=True)
PARTS = flags.DEFINE_list("parts", "face,video,folder,process,detection,steadiness", "To run.")
OUT = flags.DEFINE_string("out", None, "A JSON file. Parts that are not run stay as they are.")
FRAMES = 450


class Bench(NamedTuple):
    data: Path
    yunet: Path
    opentrack: Path
    work: Path
    estimator: HeadPoseEstimator


def medians(runs: dict[str, Callable[[], Any]], rounds: int) -> dict[str, Any]:
    """The median of each run's own figures."""
    return {k: np.median(v, axis=0).round(2).tolist() for k, v in in_turns(runs, rounds).items()}


def face(bench: Bench) -> dict[str, Any]:
    """Milliseconds from an image and a box to angles."""
    faces = itertools.cycle(by_name(fitted.open_aflw2000(bench.data / "aflw2000"), 50))
    systems: dict[str, Callable[..., Any]] = {}
    for name in BUNDLED:
        systems[name] = partial(
            lambda own, image, box: own(image, [box]).yaw, HeadPoseEstimator(name)
        )
    for threads in (1, 2):
        peer = Opentrack(bench.opentrack, threads)
        systems[f"opentrack, {threads} threads"] = partial(
            lambda peer, image, box: to_angles(peer(image, box), "xyz"), peer
        )

    def call(system: Callable[..., Any]) -> None:
        face = next(faces)
        system(face.image, face.box)

    turns = time_in_turns({name: (partial(call, s), 1) for name, s in systems.items()}, 7, 0.3)
    return {name: round(latency(each)["median_ms"], 3) for name, each in turns.items()}


def portraits(bench: Bench) -> list[Face]:
    """AFW's large, roughly frontal faces that are alone in their photos."""
    faces = by_name(afw.open_source(bench.data / "afw"))
    photos = [face.photo_hash for face in faces]
    alone = [face for face in faces if photos.count(face.photo_hash) == 1]
    return [face for face in alone if abs(face.label.angles[0]) <= 30 and 200 < face.box[2] < 450]


def papers_system(bench: Bench) -> HeadPoseEstimator:
    """Haar cascades and two B networks. Their weights do not change their speed."""
    spec = model_spec(make_recipe(model="B", angles=("yaw", "pitch")), "yxz")
    model = Model(spec, dict.fromkeys(spec.networks, random_params("B")))
    save_model(bench.work / "B", model, {"dataset": "aflw", "terms": ""}, np.zeros(0, np.int64))
    return HeadPoseEstimator(bench.work / "B", "haar", min_face=64)


def video(bench: Bench) -> dict[str, Any]:
    """Frames a second with decoding, and faces a frame."""
    python = ["uv", "run", "-q", "--isolated", "--no-project", "--python", sys.executable]
    script = Path(__file__).with_name("peers") / "in_mediapipe.py"
    command, pipe = [*python, "--with=mediapipe==0.10.21", "python", script], subprocess.PIPE
    faces, result, papers = portraits(bench), {}, papers_system(bench)
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as peer:

        def mediapipe(path: Path, count: int) -> tuple[float, float]:
            print(count, path, file=peer.stdin, flush=True)
            seconds, found = json.loads(peer.stdout.readline())
            return FRAMES / seconds, found / FRAMES

        def ours(path: Path, estimator: HeadPoseEstimator, frames: int) -> tuple[float, float]:
            started = time.perf_counter()
            found = sum(map(len, itertools.islice(estimator.track(path), frames)))
            return frames / (time.perf_counter() - started), found / frames

        for count in (1, 4):
            frames = clips.with_noise(clips.swaying(faces[:count], FRAMES), 2)
            path = clips.write_clip(bench.work / f"{count}.mp4", frames)
            runs = {"wild": partial(ours, path, bench.estimator, FRAMES)}
            result[f"{count} faces"] = medians(
                runs | {"MediaPipe": partial(mediapipe, path, count)}, 3
            )
            result[f"{count} faces"]["the paper's system"] = np.round(
                ours(path, papers, 30), 2
            ).tolist()
    return result


def command(bench: Bench, *inputs: Path) -> float:
    flags = f"--detector={bench.yunet}", f"--out={bench.work / 'poses.csv'}"
    line = [sys.executable, "-m", "hpe_jax", "predict", *inputs, *flags]
    return seconds_of(partial(subprocess.run, line, check=True, capture_output=True))


def folder(bench: Bench) -> dict[str, Any]:
    """Seconds for AFLW2000's 2,000 photos. Ours is the whole command, and theirs the loop alone."""
    detector, peer = (
        cv2.FaceDetectorYN.create(str(bench.yunet), "", (450, 450)),
        Opentrack(bench.opentrack),
    )

    def loop() -> None:
        for path in sorted((bench.data / "aflw2000").rglob("*.jpg")):
            image = cv2.imread(str(path))
            detector.setInputSize(image.shape[1::-1])
            found, rgb = detector.detect(image)[1], cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
            for row in () if found is None else found:
                to_angles(peer(rgb, restyle(row[:4], *yunet.YuNet.style)), "xyz")

    runs = {"wild": partial(command, bench, bench.data / "aflw2000")}
    return medians(runs | {"YuNet and opentrack": partial(seconds_of, loop)}, 1)


def process(bench: Bench) -> dict[str, Any]:
    """Seconds of the whole command for one photo."""
    small, large = min((bench.data / "aflw2000").rglob("*.jpg")), bench.work / "large.jpg"
    cv2.imwrite(str(large), cv2.resize(cv2.imread(str(small)), (6000, 4000)))
    return medians(
        {"450x450": partial(command, bench, small), "6000x4000": partial(command, bench, large)}, 3
    )


def detection(bench: Bench) -> dict[str, Any]:
    """The share of labelled faces that are found, and their MAE by detected and labelled boxes."""

    def measure(estimator: HeadPoseEstimator, faces: list[Face]) -> dict[str, float]:
        errors = []
        for face, (_, poses) in zip(faces, estimator.each(f.image for f in faces), strict=True):
            alike = np.abs(np.log(poses.boxes[:, 2] / max(face.box[2:]))) < 0.7
            if (shared := overlaps(np.array([face.box]), poses.boxes)[0] * alike).max(
                initial=0
            ) > 0.5:
                both = poses[shared.argmax()], estimator(face.image, [face.box])
                errors.append([np.abs(wrap(p.angles[0] - face.label.angles)).mean() for p in both])
        found, labelled = np.mean(errors, axis=0).round(2).tolist()
        return {
            "found": round(100 * len(errors) / len(faces), 1),
            "mae": found,
            "by_labels": labelled,
        }

    faces = by_name(fitted.open_aflw2000(bench.data / "aflw2000"))
    result = {"YuNet": measure(bench.estimator, faces)}
    result |= {
        f"YuNet, {n} px": measure(bench.estimator, [shrunk(f, n) for f in faces]) for n in (32, 24)
    }
    return result | {"Haar, every 20th": measure(HeadPoseEstimator(detector="haar"), faces[::20])}


def steadiness(bench: Bench) -> dict[str, Any]:
    """Degrees of jitter, frames of lag, and whether a turning head keeps its number."""

    def follow(frames: Any) -> list[Any]:
        return [poses[0] for poses in bench.estimator.track(clips.with_noise(frames, 5))]

    def jitter(face: Face, side: int) -> list[float]:
        poses = follow([clips.view(face, side, (320, 240))] * 90)[15:]
        return [
            np.std([getattr(p, k)[0] for p in poses], axis=0).mean()
            for k in ("angles", "raw_angles")
        ]

    def lag(speed: float) -> float:
        yaws = (
            np.clip((np.arange(45 + 60 * clips.FPS // speed) - 30) * speed / clips.FPS, 0, 60) - 30
        )
        poses = follow(clips.rendered(yaws[:, None] * (1, 0, 0)))
        behind = [geodesic(p.rotation[0], p.raw_rotation[0]) for p in poses]
        return round(float(np.sum(behind[30:])) / 60, 2)  # degree-frames, over the degrees turned

    faces, result = portraits(bench)[:10], {}
    for side in (160, 64):
        smoothed, raw = np.mean([jitter(face, side) for face in faces], 0, float).round(3).tolist()
        result[f"jitter, {side} px"] = {"smoothed": smoothed, "raw": raw}
    result |= {f"lag, {speed} degrees a second": lag(speed) for speed in (20, 60, 180)}
    level = [f for f in by_name(prima.open_source(bench.data / "prima")) if f.label.angles[1] == 0]
    kept = []
    for _, pan in itertools.groupby(level, lambda face: (face.label.group, face.label.series)):
        frames = [f.image for f in sorted(pan, key=lambda f: f.label.angles[0]) for _ in range(3)]
        kept.append(all(poses.face.tolist()[:1] == [0] for poses in bench.estimator.track(frames)))
    return result | {"Prima's pans that keep one number": [sum(kept), len(kept)]}


def main(_: list[str]) -> None:
    logging.set_verbosity(logging.WARNING)
    detector, out = Path(PEERS.value, yunet.FILE), OUT.value and Path(OUT.value)
    result = read_json(out) if out and out.exists() else {}
    with tempfile.TemporaryDirectory() as work:
        peer = Path(PEERS.value, "opentrack-0.4-small-int8.onnx")
        bench = Bench(
            Path(DATA.value), detector, peer, Path(work), HeadPoseEstimator(detector=detector)
        )
        for part in (face, video, folder, process, detection, steadiness):
            if part.__name__ in PARTS.value:
                result[part.__name__] = part(bench)
                print(part.__name__, json.dumps(result[part.__name__]), flush=True)
                if out:
                    write_json(out, result)


if __name__ == "__main__":
    app.run(main)
