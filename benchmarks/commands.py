"""Times each command with an empty cache and then again, and each call of the Python interface.

    uv run python benchmarks/commands.py --data=DATA --peers=MODELS --out=commands.json

DATA holds prima/, afw/, aflw2000/ and aflw_crops/. MODELS holds YuNet's file.
"""

import os
import tempfile
import time
from pathlib import Path

from absl import app, flags
from processes import measure

import hpe_jax
from hpe_jax.files import write_json

DATA = flags.DEFINE_string("data", None, "The folder of the data sets.", required=True)
PEERS = flags.DEFINE_string("peers", None, "The folder of YuNet's file.", required=True)
OUT = flags.DEFINE_string("out", None, "A JSON file for the result.")
PHOTO, YUNET = (
    "{data}/aflw2000/AFLW2000/image00002.jpg",
    "{peers}/face_detection_yunet_2023mar.onnx",
)
COMMANDS = (
    "train --help",
    f"predict {PHOTO} --detector={YUNET} --out={{out}}.csv",
    "export --out={out}.onnx",
    "evaluate --dataset=afw --source={data}/afw --out={out}",
    "calibrate --dataset=aflw2000 --source={data}/aflw2000 --out={out}",
    "train --steps=10 --out={out}",
    "sweep --dataset=prima --source={data}/prima --seed=0,1 --steps=10 --out={out}",
    "reproduce table2 --source={data} --steps=10 --out={out}",
    "label --source={data}/aflw_crops/labels.csv --euler_order=yxz --out={out}.csv",
    "bench --model=compact --out={out}",
)


def calls(photo: str, detector: str) -> dict[str, list[float]]:
    """Milliseconds of the first call, and of the second."""
    made = []
    work = {
        "import": lambda: hpe_jax.HeadPoseEstimator,
        "HeadPoseEstimator()": lambda: made.append(hpe_jax.HeadPoseEstimator("wild", detector)),
        "a photo and a box": lambda: made[-1](photo, [[120, 180, 200, 200]]),
        "a photo": lambda: made[-1](photo),
        "100 photos": lambda: made[-1]([photo] * 100),
        "track 100 photos": lambda: list(made[-1].track([photo] * 100)),
        "quaternion": lambda: made[-1](photo, [[120, 180, 200, 200]]).quaternion,
    }
    times: dict[str, list[float]] = {}
    for name, call in work.items():
        for _ in range(2):
            started = time.perf_counter()
            call()
            times.setdefault(name, []).append(round(1e3 * (time.perf_counter() - started), 1))
    return times


def main(_: list[str]) -> None:
    places = {"data": DATA.value, "peers": PEERS.value}
    result = {"calls": calls(PHOTO.format(**places), YUNET.format(**places))}
    print(result)
    for line in COMMANDS:
        with tempfile.TemporaryDirectory() as work:
            os.environ["HPE_JAX_CACHE"], result[line] = f"{work}/cache", {}
            for state in ("cold", "warm"):
                words = (word.format(**places, out=f"{work}/{state}") for word in line.split())
                result[line][state] = measure("-m", "hpe_jax", *words)
        print(line, result[line], flush=True)
    if OUT.value:
        write_json(Path(OUT.value), result)


if __name__ == "__main__":
    app.run(main)
