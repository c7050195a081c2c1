"""Rebuilds a bundled model: labels, training, calibration, and a copy into the package.

    uv run python scripts/build_weights.py --name=wild --data=DATA --teacher=OPENTRACK.onnx

DATA holds aflw2000/ and afw/, and aflw_crops/labels.csv or prima/. The same command resumes.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import jax
from absl import app, flags

from hpe_jax.datasets.catalog import AFLW_TERMS
from hpe_jax.models.architectures import BUNDLED
from hpe_jax.models.saved import BUNDLE, load_model, save_model
from hpe_jax.models.spec import Model

NAME = flags.DEFINE_enum("name", None, BUNDLED, "The model.", required=True)
DATA = flags.DEFINE_string("data", None, "The folder of the data sets.", required=True)
TEACHER = flags.DEFINE_string("teacher", None, "opentrack's ONNX file; without it, no teacher.")
STEPS = flags.DEFINE_integer("steps", None, "In place of the bundled model's own count.")
WORK = flags.DEFINE_string("work", None, "For labels and the run; by default runs/weights-NAME.")
INSTALL = flags.DEFINE_bool("install", True, "Replace the model in hpe_jax/weights.")
_WILD = "--batch_size=512 --precision=bfloat16 --weight_decay=0.05 --consistency=0.2"
TRAINING = {
    "wild": f"{_WILD} --steps=56000 --tilt=6",
    "wild_large": f"{_WILD} --model=large --steps=34000 --tilt=12 --ghost=0.25",
    "prima": "--steps=6000 --margin=1.5 --shift=0.18 --zoom=0.3 --gamma=1 --shading=0.5",
}


def run(*arguments: str) -> None:
    if status := subprocess.call([sys.executable, "-m", "hpe_jax", *arguments]):
        sys.exit(status)


def wild_data(data: Path, work: Path) -> list[str]:
    if not (labels := work / "labels.csv").exists():
        teacher = [f"--teacher={TEACHER.value}"] if TEACHER.value else []
        source = data / "aflw_crops/labels.csv"
        run("label", f"--source={source}", "--euler_order=yxz", f"--out={labels}", *teacher)
    # Naming the test sets drops their near-copies from training. Their scores decide nothing.
    tests = ["--test_dataset=aflw2000,afw", f"--test_source={data / 'aflw2000'},{data / 'afw'}"]
    return ["--dataset=csv", f"--source={labels}", *tests]


def finish(name: str, trained: Path, data: Path, out: Path) -> None:
    shutil.rmtree(out, ignore_errors=True)
    validation = "--dataset=aflw2000", f"--source={data / 'aflw2000'}", "--protocol=fifths"
    run("calibrate", f"--weights={trained}", *validation, "--folds=1", f"--out={out}")
    model, trained_on, _, photos = load_model(out)
    if name != "prima":  # a CSV does not say where its faces come from
        teacher = Path(TEACHER.value).name if TEACHER.value else None
        trained_on |= {"terms": AFLW_TERMS, "overlaps": ["aflw"], "teacher": teacher}
    if name == "wild_large":  # at half the size, so that the wheel stays small
        halved = jax.tree.map(lambda a: a.astype("float16") if a.ndim > 1 else a, model.params)
        model = Model(model.spec, halved)
    shutil.rmtree(out)
    save_model(out, model, trained_on, photos)
    if INSTALL.value:
        shutil.copytree(out, BUNDLE / name, dirs_exist_ok=True)


def main(_: list[str]) -> None:
    name, data = NAME.value, Path(DATA.value)
    work = Path(WORK.value or f"runs/weights-{name}")
    if name == "prima":
        faces = ["--dataset=prima,synthetic", f"--source={data / 'prima'}", "--protocol=all"]
    else:
        faces = wild_data(data, work)
    steps = [f"--steps={STEPS.value}"] if STEPS.value else []
    run("train", "--recipe=wild", *faces, *TRAINING[name].split(), *steps, f"--out={work / 'run'}")
    finish(name, work / "run/model", data, work / "model")


if __name__ == "__main__":
    app.run(main)
