"""Time and peak memory of each job at its usual size, and at ten times that.

    uv run python benchmarks/scale.py --data=DATA --peers=MODELS --out=scale.json

DATA holds aflw_crops/labels.csv and afw/. MODELS holds YuNet's file. It needs 15 GB of disk.
"""

import os
import tempfile
import time
from pathlib import Path

import av
import clips
import cv2
from absl import app, flags
from processes import measure

from hpe_jax.datasets import afw
from hpe_jax.datasets.tables import Table
from hpe_jax.files import read_json, write_csv, write_json
from hpe_jax.inference import yunet

DATA = flags.DEFINE_string("data", None, "The folder of the data sets.", required=True)
PEERS = flags.DEFINE_string("peers", None, "The folder of YuNet's file.", required=True)
SIZES = flags.DEFINE_list("sizes", "1,10", "Multiples of 16,152 faces, and of 6 minutes of video.")
VIDEO = flags.DEFINE_bool("video", True, "Without it, the video's figures stay as they are.")
OUT = flags.DEFINE_string("out", None, "A JSON file for the result.")
CLIP_FRAMES, USUAL_FRAMES = 450, 6 * 60 * clips.FPS
LOAD = """import sys
from hpe_jax.experiments.splits import Data, split_data
split_data(Data("csv", sys.argv[1], protocol=sys.argv[2]), "standard")"""


def write_faces(crops: Path, folder: Path, size: int) -> Path:
    """Each crop turned in `size` ways, so that none is a copy. The labels are left as they were."""
    table, rows = Table(crops, "image"), []
    for number, (image, *cells) in enumerate(zip(*table.columns.values(), strict=True)):
        pixels = cv2.imread(str(crops.parent / image))
        for turn in range(size):
            warp = cv2.getRotationMatrix2D((60, 60), 360 * turn / size, 1)
            turned = cv2.warpAffine(pixels, warp, (120, 120), borderMode=cv2.BORDER_REFLECT)
            cv2.imwrite(str(folder / (name := f"{number}_{turn}.jpg")), turned)
            rows.append([name, *(cell and float(cell) for cell in cells)])
    write_csv(folder / "labels.csv", [table.columns, *rows])
    return folder / "labels.csv"


def write_video(clip: Path, path: Path, frames: int) -> Path:
    """The clip over and over, without encoding it again."""
    with av.open(clip) as source, av.open(path, "w") as file:
        stream = file.add_stream_from_template(original := source.streams.video[0])
        length = round(CLIP_FRAMES / clips.FPS / original.time_base)
        for loop in range(frames // CLIP_FRAMES):
            source.seek(0)
            for packet in (each for each in source.demux() if each.size):
                packet.pts, packet.dts = packet.pts + loop * length, packet.dts + loop * length
                packet.stream = stream
                file.mux(packet)
    return path


def main(_: list[str]) -> None:
    data, result = Path(DATA.value), {}
    if OUT.value and Path(OUT.value).exists():
        result = read_json(Path(OUT.value))
    face = next(afw.open_source(data / "afw").read()[1])
    for size in SIZES.value:
        with tempfile.TemporaryDirectory() as name:
            work, os.environ["HPE_JAX_CACHE"] = Path(name), f"{name}/cache"
            labels = write_faces(data / "aflw_crops/labels.csv", work, int(size))
            frames = clips.with_noise(clips.swaying([face], CLIP_FRAMES), 2)
            clip = clips.write_clip(work / "clip.mp4", frames)
            video = write_video(clip, work / "long.mp4", int(size) * USUAL_FRAMES)
            time.sleep(5)  # files that were only just written would be read again
            command, faces = ("-m", "hpe_jax"), ("--dataset=csv", f"--source={labels}")
            detector = f"--detector={Path(PEERS.value, yunet.FILE)}"
            jobs = {
                "prepare": ("-c", LOAD, labels, "all"),
                "load again": ("-c", LOAD, labels, "all"),
                "near-copies": ("-c", LOAD, labels, "holdout"),
                "train": (*command, "train", *faces, "--steps=300", f"--out={work}/train"),
                "evaluate": (*command, "evaluate", *faces, f"--out={work}/evaluate"),
                "predict": (*command, "predict", video, detector, f"--out={work}/poses.csv"),
            }
            for job, arguments in list(jobs.items())[: None if VIDEO.value else -1]:
                result.setdefault(job, {})[size] = measure(*arguments)
                print(size, job, result[job][size], flush=True)
            result["train"][size] |= read_json(work / "train/timing.json")
            if VIDEO.value:
                result["predict"][size]["rows"] = (work / "poses.csv").read_bytes().count(b"\n") - 1
        if OUT.value:
            write_json(Path(OUT.value), result)


if __name__ == "__main__":
    app.run(main)
