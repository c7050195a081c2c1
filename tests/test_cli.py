import dataclasses
import subprocess
import sys
from pathlib import Path

import pytest
from absl import flags

from hpe_jax.cli import train
from hpe_jax.cli.parsing import given, parse_flags
from hpe_jax.errors import HpeError
from hpe_jax.training.recipes import Recipe


def parse(*arguments):
    values = flags.FlagValues()
    train.define_flags(values)
    parse_flags("train", values, list(arguments))
    return given(values, list(values))


def test_help_shows_one_commands_flags(command):
    training, evaluating = (command(name, "--help")[1] for name in ("train", "evaluate"))
    assert all(f"--{field.name} " in training for field in dataclasses.fields(Recipe))
    assert "--weights" in evaluating and "--steps" not in evaluating


def test_help_loads_no_heavy_library():
    program = (
        "import sys; from hpe_jax import cli; [cli.run([c, '--help']) for c in cli.COMMANDS];"
        "sys.exit(' '.join({'jax', 'numpy', 'cv2'} & sys.modules.keys()) or 0)"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_training_on_arrays_needs_no_tfds():
    program = (
        "import sys, hpe_jax.experiments.train; sys.exit('tensorflow_datasets' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_flags_take_their_fields_types():
    line = "--model=a_TINY --angles=Pitch,yaw --seed=0 --nomirror --learning_rate 1e-3 --folds=2,1"
    assert parse(*line.split()) == {
        "model": "A_tiny",
        "angles": ("pitch", "yaw"),
        "seed": 0,
        "mirror": False,
        "learning_rate": 0.001,
        "folds": (2, 1),
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_flag_files_as_people_save_them(tmp_path, encoding):
    path = tmp_path / "run.flags"
    text = (
        '# Mine\r\n\r\n  --steps = 5  # quick\r\n--out="my runs/é #1" \r\n--seed 1\r\n--model B\r\n'
    )
    path.write_bytes(text.encode(encoding))
    found = parse(f"--flagfile={path}", "--seed=2")
    assert found.pop("out").as_posix() == "my runs/é #1"
    assert found == {"steps": 5, "seed": 2, "model": "B"}


@pytest.mark.parametrize(
    "text",
    [
        "My first run\n\n--Steps=5\n--OUT=runs\\a b",
        "--out=runs/a b --steps=5",
        "hpe-jax train \\\n  --out=runs/a b \\\n  --steps=5",
        "\u2013steps\xa05\n--out=\u201cruns/a b\u201d",
    ],
)
def test_flag_files_as_people_type_them(tmp_path, text):
    (tmp_path / "run.flags").write_text(text, encoding="utf-8")
    assert parse(f"--flagfile={tmp_path}/run.flags") == {"steps": 5, "out": Path("runs/a b")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("steps=5\n--seed=1", "line 1: 'steps=5' is not"),
        ("nomirror\n--seed=1", "line 1: 'nomirror' is not"),
        ("--seed=1\nadam", "line 2: 'adam' is not"),
        ("--seed=1\n\n--step=5", "line 3: Unknown .* 'step'"),
        ("--dropout=0,5", "line 1: .* such as 0.5"),
    ],
)
def test_an_ambiguous_flag_file_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "run.flags").write_text(text)
    with pytest.raises(HpeError, match=f"run.flags, {message}"):
        parse(f"--flagfile={tmp_path}/run.flags")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit", "Unknown command 'fit'. Choose from: predict, train, evaluate"),
        ("train --optimizer=lion", "--optimizer=lion: choose from sgd, momentum"),
        ("train --step=5", "Did you mean: steps"),
        ("train --steps=many", "'many' is not a whole number"),
        ("train --steps=0", "steps is 0"),
        ("train prima", "'prima' is not a flag"),
        ("train --workers=0", "workers is 0"),
        ("train --device=abacus", "no device 'abacus'"),
        ("train --flagfile=nowhere", "no flag file nowhere"),
        ("train --source=PRIMA", "--dataset"),
        ("train --dataset=prima --source=nowhere", "nowhere does not exist. Give --source"),
        ("train --dataset=prima --source=.", "has no Prima images"),
        ("train --dataset=prima --source=PRIMA --angles=roll", "no roll labels. Use --angles=yaw,"),
        ("train --dataset=prima --source=PRIMA --protocol=series --folds=3", "folds 1 to 2"),
        ("bench --device=cpu:7", "no device 'cpu:7'"),
        ("bench --batch_size=0", "batch_size"),
        ("bench --compare=a", "two results"),
        ("train --dataset=aflw", "aflw is not downloaded for you"),
        ("train --dataset=afw --source=.", "has no label files of afw"),
        ("train --dataset=afw,aflw --source=.", "a source for each of afw, aflw"),
        ("train --test_source=PRIMA", "--test_dataset"),
        ("train --test_dataset=prima --protocol=kfold", "Leave out --protocol"),
        ("train --euler_order=xyz", "are for a CSV"),
        ("train --weights=wild --model=A", "These weights have model compact"),
        ("train --turn=10", "--recipe=wild"),
        ("sweep --learning_rate=0,001", "write decimals with a point"),
        ("predict ~nobody_here.jpg", "no file or folder ~nobody_here.jpg"),
        ("calibrate", "Give --out"),
        ("label --source=nowhere --out=new.csv", "no file nowhere"),
        ("evaluate --weights=nowhere", "no saved model at nowhere"),
    ],
)
def test_a_mistake_gets_one_line(command, mock_prima, tmp_path, monkeypatch, line, message):
    monkeypatch.chdir(tmp_path)
    status, output, error = command(*(w.replace("PRIMA", str(mock_prima)) for w in line.split()))
    assert (status, output, error.count("\n")) == (1, "", 1)
    assert message in error
    assert not list(tmp_path.iterdir())
