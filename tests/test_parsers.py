"""Spoilt copies of each kind of file give a result or a message, and never another exception.

`--fuzz=N` tries N copies of each.
"""

import contextlib
import re
import shutil
from pathlib import Path
from random import Random

import mocks
import numpy as np
import pytest
from absl import flags

from hpe_jax import HeadPoseEstimator
from hpe_jax.cli import train
from hpe_jax.cli.parsing import parse_flags
from hpe_jax.datasets import aflw, afw, fitted, labels_csv, prima, synthetic
from hpe_jax.datasets.photos import File
from hpe_jax.errors import HpeError
from hpe_jax.geometry.boxes import cut_patch, to_patch
from hpe_jax.models.saved import BUNDLE

PIECES = (
    *b'" , ; \n \r \0 \xff # = - -- ~ ../ \\ C:\\ . 0 1e999 1e29 nan NaN -1 [] {} null true'.split(
        b" "
    ),
    *(b" ", b"9" * 400, b"\xef\xbb\xbf", b"image", b'"yaw"', b'""', b"0.5", "\u0663".encode()),
)
WORD = re.compile(rb'"[\w/ ]*"|[\w.+-]+')


def spoil(content, random):
    for _ in range(random.randint(1, 3)):
        start = random.randrange(min(len(content), random.choice([300, 10**9])) + 1)
        end, piece = start + random.choice([0, 1, 1, 4, 40, 10**9]), random.choice(PIECES)
        if (kind := random.random()) < 0.4 and (word := WORD.search(content, start)):
            start, end = word.span()
        elif kind < 0.8:  # of the same length, which a binary file survives
            piece = random.randbytes(end := random.choice([1, 1, 2]))
            end += start
        content = content[:start] + piece + content[end:]
    return content


def read_all(source):
    for face in source.read()[1]:
        assert np.shape(face.label.angles) == (3,) and not np.isinf(face.label.angles).any()
        to_patch(face.label.landmarks, cut_patch(face.image, face.box)[1])


def read_flags(path):
    train.define_flags(values := flags.FlagValues())
    parse_flags("train", values, [f"--flagfile={path}"])


def use_model(folder):
    assert HeadPoseEstimator(folder, "none")(np.zeros((9, 9), np.uint8)).angles.shape == (1, 3)


@pytest.fixture(scope="module")
def samples(tmp_path_factory, mock_prima):
    """By kind: the file to spoil, and how to read it."""
    root, faces = tmp_path_factory.mktemp("samples"), list(synthetic.render_faces(3, 1, 24))[:2]
    table = mocks.write_csv(root / "csv/labels.csv", faces, with_landmarks=True)
    (few := root / "prima").mkdir()
    image, box = (Path(shutil.copy(path, few)) for path in sorted(mock_prima.glob("*/*"))[:2])
    (typed := root / "run.flags").write_text(
        '# A\n--steps=5\n--out="a b"\n--angles yaw --nomirror\n'
    )
    model = shutil.copytree(BUNDLE / "prima", root / "model")

    def source(opener, path):
        return lambda: read_all(opener(path))

    def written(write, opener, name):
        folder = write(root / write.__name__, faces)
        return folder / name, source(opener, folder)

    def packed(kind):
        path = Path(shutil.make_archive(root / kind, kind, few))
        return path, source(prima.open_source, path)

    return {
        "csv": (table, source(labels_csv.open_source, table)),
        "png": (min(table.parent.glob("*.png")), source(labels_csv.open_source, table)),
        "jpeg": (image, source(prima.open_source, few)),
        "box": (box, source(prima.open_source, few)),
        "flags": (typed, lambda: read_flags(typed)),
        "aflw": written(mocks.write_aflw, aflw.open_source, "aflw.sqlite"),
        "afw": written(mocks.write_afw, afw.open_source, "anno.mat"),
        "mat": written(mocks.write_aflw2000, fitted.open_aflw2000, "image00000.mat"),
        "model": (model / "model.json", lambda: use_model(model)),
        "photos": (model / "trained_photos.npy", lambda: use_model(model)),
        **{kind: packed(kind) for kind in ("zip", "tar", "gztar")},
    }


KINDS = "csv png jpeg box flags aflw afw mat model photos zip tar gztar"
FOUND = {"aflw": [255], "afw": [122], "tar": [119]}  # seeds that once gave a traceback


@pytest.mark.parametrize("kind", KINDS.split())
def test_a_spoilt_file_gives_a_result_or_a_message(samples, kind, request):
    path, read = samples[kind]
    clean, refused = path.read_bytes(), 0
    read()
    with contextlib.ExitStack() as stack:
        stack.callback(path.write_bytes, clean)
        for seed in (*FOUND.get(kind, ()), *range(request.config.option.fuzz)):
            path.write_bytes(spoil(clean, Random(seed)))
            try:
                read()
            except HpeError:
                refused += 1
            except Exception as error:
                error.add_note(f"The seed is {seed}.")
                raise
    assert refused


def test_no_byte_of_a_mat_file_changes_a_label_unnoticed(samples):
    path, _ = samples["mat"]
    clean = path.read_bytes()

    def labels(content):
        arrays = fitted._arrays(File("", path, content), "Pose_Para", "pt2d", "pt3d_68")
        return [array.tobytes() for array in arrays]

    for place in range(len(clean)):
        with contextlib.suppress(HpeError):
            assert labels(clean[:place] + bytes([clean[place] ^ 4]) + clean[place + 1 :]) == labels(
                clean
            )
