import json

import cv2
import numpy as np
import pytest

from hpe_jax.datasets.copies import copies_of, join_copies
from hpe_jax.datasets.labels_csv import read_faces, read_labels
from hpe_jax.datasets.loading import load_faces
from hpe_jax.errors import HpeError
from hpe_jax.experiments.configs import Data
from hpe_jax.experiments.splits import split_data


def write_copies(source, folder, count):
    """The first faces again: resized, dimmed, compressed, boxed anew, and every other mirrored."""
    random, lines = np.random.default_rng(0), ["image,x,y,width,height,yaw"]
    for number, face in enumerate(read_faces(source, read_labels(source)[:count])):
        scale = random.uniform(0.8, 1.6)
        image = 0.8 * cv2.resize(face.image[..., ::-1], None, fx=scale, fy=scale)
        x, y, side, _ = scale * (face.box + face.box[2] * random.uniform(-0.05, 0.05, 4))
        if number % 2:
            image, x = image[:, ::-1], image.shape[1] - x - side
        path = folder / f"copy{number}.jpg"
        cv2.imwrite(str(path), image.astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 70])
        lines.append(f"{path},{x},{y},{side},{side},20")
    (folder / "copies.csv").write_text("\n".join(lines))
    return folder / "copies.csv"


def test_real_copies_are_found_and_other_faces_are_not(real_crops, tmp_path):
    faces = load_faces("csv", real_crops)
    marked = copies_of(load_faces("csv", write_copies(real_crops, tmp_path, 100)), faces)
    assert marked[:100].sum() >= 95 and marked[100:].sum() <= 2


def test_no_split_divides_copies(mock_csv, tmp_path):
    both = f"{mock_csv},{write_copies(mock_csv, tmp_path, 10)}"
    split = split_data(Data("csv,csv", both, protocol="kfold"), "box")
    assert 20 <= split.counts["copies_joined"] <= 30
    for fold in split.folds:
        assert (np.isin(range(10), fold.test) == np.isin(range(60, 70), fold.test)).all()
    assert not split_data(Data("csv,csv", both, check_copies=False), "box").counts


def test_one_file_under_two_groups_is_joined(mock_csv):
    faces = load_faces("csv", mock_csv)
    hashes = np.r_[faces.photo_hash[:-1], faces.photo_hash[0]]
    joined, _ = join_copies(faces._replace(photo_hash=hashes))
    assert joined.group[0] == joined.group[-1]


def test_copies_of_test_faces_do_not_train(command, mock_csv, tmp_path):
    test = "--test_dataset=csv", f"--test_source={write_copies(mock_csv, tmp_path, 10)}"
    flags = "--model=A_tiny", "--angles=yaw", "--steps=1", "--batch_size=4", f"--out={tmp_path}/run"
    _, output, _ = command("train", "--dataset=csv", f"--source={mock_csv}", *test, *flags)
    metrics = json.loads((tmp_path / "run/metrics.json").read_text())
    assert metrics["count"] == 10 <= metrics["copies_dropped"] <= 15
    assert f"near-copy among the test faces: {metrics['copies_dropped']}" in output
    trained = np.load(tmp_path / "run/model/trained_photos.npy")
    assert not np.isin(load_faces("csv", mock_csv).photo_hash[:10], trained).any()
    with pytest.raises(HpeError, match="Every training face has a copy"):
        split_data(Data("csv", mock_csv, "csv", mock_csv), "box")
