"""Scores the bundled models beside opentrack and FSA-Net, on the same faces, clean and spoilt.

    uv run python benchmarks/accuracy.py --data=DATA --peers=MODELS --out=accuracy.json

DATA holds aflw2000/ and afw/. MODELS holds opentrack-0.4-small-int8.onnx, fsanet-1x1.onnx and
fsanet-var.onnx. docs/models.md has the figures.
"""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from absl import app, flags, logging
from photos import by_name, relabel, shrunk

from hpe_jax import HeadPoseEstimator
from hpe_jax.datasets import afw, fitted
from hpe_jax.datasets.catalog import DATASETS
from hpe_jax.datasets.faces import Face
from hpe_jax.evaluation.metrics import Scored, summarise
from hpe_jax.files import write_json
from hpe_jax.geometry.boxes import restyle
from hpe_jax.geometry.rotations import reorder, to_angles, wrap
from hpe_jax.labelling.opentrack import Opentrack
from hpe_jax.models.architectures import BUNDLED
from hpe_jax.models.saved import load_model
from hpe_jax.onnx_sessions import open_session

DATA = flags.DEFINE_string("data", None, "The folder of the data sets.", required=True)
PEERS = flags.DEFINE_string("peers", None, "The folder of the peers' files.", required=True)
WEIGHTS = flags.DEFINE_list("weights", list(BUNDLED), "Bundled names, or saved models' folders.")
OUT = flags.DEFINE_string("out", None, "A JSON file for the result.")
BOX_CHANGES = [(1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1)]

System = Callable[[Face], np.ndarray]  # yaw, pitch and roll in xyz order, and the uncertainty


def ours(weights: str) -> System:
    estimator = HeadPoseEstimator(weights)

    def system(face: Face) -> np.ndarray:
        poses = estimator(face.image, [face.box])
        return np.append(poses.angles, poses.uncertainty).astype(float)

    return system


def opentrack(folder: Path) -> System:
    network = Opentrack(folder / "opentrack-0.4-small-int8.onnx")
    return lambda face: np.append(to_angles(network(face.image, face.box), "xyz"), np.nan)


def fsanet(folder: Path) -> System:
    paths = (folder / f"fsanet-{kind}.onnx" for kind in ("1x1", "var"))
    networks = [open_session(path.read_bytes(), path, 1) for path in paths]

    def system(face: Face) -> np.ndarray:
        corners = np.cumsum(np.reshape(face.box, (2, 2)), axis=0)
        points = face.label.landmarks if len(face.label.landmarks) == 21 else corners
        low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
        edges = np.maximum([low - 0.6 * (high - low), high + 0.6 * (high - low)], 0)
        (left, top), (right, bottom) = edges.astype(int)
        crop = cv2.resize(face.image[top : bottom + 1, left : right + 1], (64, 64))
        batch = (crop[None, :, :, ::-1].transpose(0, 3, 1, 2) - np.float32(127.5)) / 128
        angles = np.mean([each.run(None, {"input": batch})[0] for each in networks], axis=0)
        return np.append(angles, [np.nan])

    return system


def occluded(face: Face, random: np.random.Generator) -> Face:
    x, y, side, _ = face.box
    left, top = np.maximum(random.uniform(0, side / 2, 2) + np.array([x, y]), 0).astype(int)
    image = face.image.copy()
    image[top : top + int(side / 2), left : left + int(side / 2)] = random.integers(0, 256, 3)
    return face._replace(image=image)


def blurred(face: Face, _: np.random.Generator) -> Face:
    return face._replace(image=cv2.GaussianBlur(face.image, (0, 0), 0.025 * face.box[2]))


def dark(face: Face, random: np.random.Generator) -> Face:
    face = shrunk(face, 96)
    image = 0.15 * face.image + 3 * random.standard_normal(face.image.shape, np.float32)
    return face._replace(image=np.clip(image.round(), 0, 255).astype(np.uint8))


def badly_boxed(face: Face, random: np.random.Generator) -> Face:
    (x, y, side, _), change = face.box, 0.15 * random.choice(BOX_CHANGES)
    return relabel(face, 1 + change[2], change[:2] * side - change[2] * np.add((x, y), side / 2))


SPOILERS = {
    "a quarter hidden": occluded,
    "blurred": blurred,
    "low light": dark,
    "48 px": lambda face, _: shrunk(face, 48),
    "24 px": lambda face, _: shrunk(face, 24),
    "box off by 15%": badly_boxed,
}


def faceless(faces: list[Face]) -> Iterator[Face]:
    """Each face's box, moved to a random place well away from the photo's labelled faces."""
    random = np.random.default_rng(0)
    for face in faces:
        side, room = max(face.box[2:]), np.subtract(face.image.shape[1::-1], max(face.box[2:]))
        heads = np.array([restyle(f.box, 1.5, 0) for f in faces if f.photo_hash == face.photo_hash])
        corner = random.uniform(0, 1, 2) * room
        if ((corner + side < heads[:, :2]) | (corner > heads[:, :2] + heads[:, 2:])).any(1).all():
            yield relabel(face, 1, corner - face.box[:2])


def answers(systems: dict[str, System], faces: Iterable[Face]) -> dict[str, np.ndarray]:
    found: dict[str, list[np.ndarray]] = {name: [] for name in systems}
    faces = iter(faces)
    while batch := list(itertools.islice(faces, 200)):  # so that their threads seldom take turns
        for name, system in systems.items():
            found[name] += map(system, batch)
    return {name: np.array(rows) for name, rows in found.items()}


def score(found: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
    scored = Scored(truth[:, :3], found[:, :3], np.full((len(found), 3), -1), found[:, 3])
    summary = summarise(scored, DATASETS["aflw2000"], (-15, 15))
    scores = {"faces": len(found), "mae": list(summary["mae"].values())}
    scores["mean"] = np.mean(scores["mae"])
    scores |= {k: summary[k] for k in ("geodesic", "uncertainty", "coverage") if k in summary}
    return {name: np.round(value, 2).tolist() for name, value in scores.items()}


def on_aflw2000(systems: dict[str, System], faces: list[Face]) -> Iterator[tuple[str, str, Any]]:
    truth, final = np.array([f.label.angles for f in faces]), np.arange(len(faces)) % 5 > 0
    parts = {"all": final | ~final, "validation": ~final, "final": final}
    for low, high in ((0, 30), (30, 60), (60, 100)):
        parts[f"yaw {low} to {high}"] = (
            final & (low <= abs(truth[:, 0])) & (abs(truth[:, 0]) < high)
        )
    clean = answers(systems, faces)
    for (part, rows), (name, found) in itertools.product(parts.items(), clean.items()):
        yield part, name, score(found[rows], truth[rows])
    for part, spoil in SPOILERS.items():
        random = np.random.default_rng(0)
        spoilt = (spoil(face, random) for face in itertools.compress(faces, final))
        for name, found in answers(systems, spoilt).items():
            change = score(found, clean[name][final])
            moved = {"mean_change": change["mean"], "geodesic_change": change["geodesic"]}
            yield part, name, score(found, truth[final]) | moved


def on_afw(systems: dict[str, System], faces: list[Face]) -> Iterator[tuple[str, str, Any]]:
    yaws, sides = np.array([(face.label.angles[0], max(face.box[2:])) for face in faces]).T
    parts = {"AFW": sides > 0, "AFW under 150 px": sides < 150, "AFW from 150 px": sides >= 150}
    for name, found in answers(systems, faces).items():
        errors = np.abs(wrap(reorder(found[:, :3], "xyz", "yxz")[:, 0] - yaws))
        for part, rows in parts.items():
            mae, within = errors[rows].mean(), 100 * np.mean(errors[rows] <= 15)
            yield (
                part,
                name,
                {"faces": int(rows.sum()), "yaw": round(mae, 2), "within_15": round(within, 1)},
            )
    for name, found in answers(
        {name: systems[name] for name in WEIGHTS.value}, faceless(faces)
    ).items():
        low, median = np.percentile(found[:, 3], (10, 50)).round(1)
        yield "no face", name, {"boxes": len(found), "uncertainty": median, "lowest_tenth": low}


def main(_: list[str]) -> None:
    logging.set_verbosity(logging.WARNING)
    data, peers = Path(DATA.value), Path(PEERS.value)
    systems = {name: ours(name) for name in WEIGHTS.value}
    systems |= {"opentrack": opentrack(peers), "FSA-Net": fsanet(peers)}
    faces = by_name(fitted.open_aflw2000(data / "aflw2000"))
    result: dict[str, Any] = {"sha256": {name: load_model(name).sha256 for name in WEIGHTS.value}}
    print(json.dumps(result))
    scores = on_aflw2000(systems, faces), on_afw(systems, by_name(afw.open_source(data / "afw")))
    for part, name, values in itertools.chain(*scores):
        print(f"{part:18}{name:12}{json.dumps(values)}", flush=True)
        result.setdefault(part, {})[name] = values
    if OUT.value:
        write_json(Path(OUT.value), result)


if __name__ == "__main__":
    app.run(main)
