"""AFLW, AFW, AFLW2000 and 300W-LP: on files made to their layouts, and on the real ones."""

import contextlib
import shutil
import sqlite3
import tarfile
from pathlib import Path

import mocks
import numpy as np
import PIL.Image
import pytest
import scipy.io

from hpe_jax.datasets.loading import load_faces
from hpe_jax.datasets.mixing import mix
from hpe_jax.errors import HpeError
from hpe_jax.geometry.rotations import to_matrix

AFLW = """
INSERT INTO FaceImages VALUES (1, 'flickr', 'image00035.jpg', '3/image00035.jpg', 0, 500, 500),
  (2, 'flickr', 'image00007.png', '0/image00007.png', 1, 500, 500),
  (3, 'flickr', 'image09437.jpg', '2/image09437.jpg', 0, 500, 500);
INSERT INTO Faces VALUES (39341, 'image00035.jpg', 'flickr'), (39342, 'image00035.jpg', 'flickr'),
  (40000, 'image00007.png', 'flickr'), (40001, 'image00007.png', 'flickr'),
  (47825, 'image09437.jpg', 'flickr');
INSERT INTO FacePose VALUES (39341, -0.246392950, -0.545341134, -0.466466039, 1),
  (39342, -6.283185307, 0, 1, 1), (40000, 0.6, 0, 0, 1), (40001, 0, 0, 0, 1), (47825, 0, 0, 0, 1);
INSERT INTO FaceRect VALUES (39341, 62, 64, 348, 348, 1), (39341, 0, 0, 99, 99, 2),
  (39342, -10, 400, 50, 50, 1), (40000, 100, 100, 200, 200, 0), (47825, 1, 1, 99, 99, 1);
INSERT INTO FeatureCoords VALUES (39341, 15, 236, 260.6), (1, 1, 0, 0);
"""


@pytest.fixture
def aflw(tmp_path):
    data = tmp_path / "unpacked/aflw/data"
    for name in ("3/image00035.jpg", "0/image00007.png", "2/image09437.jpg"):
        (path := data / "flickr" / name).parent.mkdir(parents=True)
        PIL.Image.new("L", (500, 500), 77).save(path)
    path.write_bytes(b"unreadable, as it is shipped")
    with contextlib.closing(sqlite3.connect(data / "aflw.sqlite")) as database:
        database.executescript(mocks.AFLW_TABLES + AFLW)
    return data


def test_aflw(aflw):
    faces = load_faces("aflw", aflw.parents[1], "standard")
    assert list(faces.name) == ["face39341", "face39342", "face40000"]
    assert faces.group[0] == faces.group[1] != faces.group[2]
    np.testing.assert_allclose(faces.angles[0], [-26.727, -31.246, 14.117], atol=1e-3)
    assert np.isnan(faces.angles[1, 2])
    np.testing.assert_allclose(faces.box[0], [81.1, 105.8, 309.7, 309.7], atol=1)
    np.testing.assert_allclose(faces.landmarks[0, 14], [64, 64], atol=0.2)
    assert load_faces("aflw", aflw).box[0].tolist() == [62, 64, 348, 348]
    assert np.isfinite(faces.landmarks).sum() == 2 and (faces.patch[:] == 77).all()


def test_aflw_as_archives_or_by_its_database(aflw, tmp_path):
    (packed := tmp_path / "packed").mkdir()
    for name, part in {
        "db": "aflw.sqlite",
        **{f"images-{n}": f"flickr/{n}" for n in "023"},
    }.items():
        with tarfile.open(packed / f"aflw-{name}.tar.gz", "w:gz") as archive:
            archive.add(aflw / part, f"aflw/data/{part}")
    assert load_faces("aflw", packed).digest == load_faces("aflw", aflw / "aflw.sqlite").digest
    (packed / "aflw-images-3.tar.gz").unlink()
    with pytest.raises(HpeError, match=r"lacks 1 of the photos .* 3/image00035.jpg"):
        load_faces("aflw", packed)
    (aflw / "aflw.sqlite").write_bytes(b"")
    with pytest.raises(HpeError, match=r"aflw\.sqlite is damaged"):
        load_faces("aflw", aflw)


def write_pair(path, degrees, **arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.new("RGB", (450, 450)).save(f"{path}.jpg")
    pose = [[*np.radians(degrees), 225, 225, 0, 1e-3]]
    scipy.io.savemat(f"{path}.mat", {"Pose_Para": pose, **arrays})


def test_aflw2000_and_its_traps(tmp_path):
    visible = np.full((2, 23), 200, np.int16)
    visible[:, 3] = -1, 452
    fitted = np.linspace((100, 150, 0), (300, 250, 0), 68).T
    for name, pitch in (("image00002", -20), ("image00032", 99.5)):
        write_pair(tmp_path / "AFLW2000" / name, (pitch, 10, 5), pt2d=visible, pt3d_68=fitted)
    write_pair(tmp_path / "Code/Model_Exp", (0, 0, 0))
    write_pair(tmp_path / "__MACOSX/AFLW2000/._image00002", (0, 0, 0))
    faces = load_faces("aflw2000", Path(shutil.make_archive(f"{tmp_path}-packed", "zip", tmp_path)))
    np.testing.assert_allclose(faces.angles, [[10, -20, 5]], atol=1e-4)
    assert faces.box.tolist() == [[100, 100, 200, 200]]
    assert np.flatnonzero(np.isnan(faces.landmarks[0, :, 1])).tolist() == [3]
    (tmp_path / "AFLW2000/image00002.mat").write_bytes(b"cut")
    with pytest.raises(HpeError, match=r"image00002\.mat is damaged"):
        load_faces("aflw2000", tmp_path)


def test_300w_lp_groups_turns_and_flips_by_photo(tmp_path):
    photos = {
        "AFW_134212": ["AFW/AFW_134212_1_0", "AFW/AFW_134212_2_7", "AFW_Flip/AFW_134212_1_0"],
        "IBUG_image_003": ["IBUG/IBUG_image_003_1_0", "IBUG_Flip/IBUG_Flip_image_003_1_0"],
        "LFPW_image_train_0001": ["LFPW/LFPW_image_train_0001_3"],
        "LFPW_image_train_0002": ["LFPW/LFPW_image_train_0002_3"],
    }
    expected = {name: photo for photo, names in photos.items() for name in names}
    for name in [*expected, "landmarks/AFW/AFW_134212_1_0_pts"]:
        write_pair(tmp_path / name, (0, 0, 0))
    faces = load_faces("300w_lp", tmp_path)
    assert dict(zip(faces.name, faces.group, strict=True)) == expected


def test_a_mix_keeps_rotations_and_gaps(mock_prima, mock_csv):
    prima, users = load_faces("prima", mock_prima), load_faces("csv", mock_csv)
    mixed = mix([users, prima])
    assert (mixed.dataset.euler_order, mixed.name[60]) == ("yxz", f"prima/{prima.name[0]}")
    np.testing.assert_array_equal(mixed.angles[60:], prima.angles)
    assert (mixed.patch[np.array([61, 2])] == [prima.patch[1], users.patch[2]]).all()
    turns = to_matrix(mixed.angles[:60], "yxz"), to_matrix(users.angles, "xyz")
    np.testing.assert_allclose(*turns, atol=1e-4)
    with pytest.raises(HpeError, match="differ in Euler order"):
        mix([users.only(("yaw",)), prima])


def test_the_real_aflw2000(real_data):
    faces = load_faces("aflw2000", real_data / "aflw2000")
    assert (len(faces.name), faces.name[0]) == (1969, "image00002")
    np.testing.assert_allclose(faces.angles[0], [1.044, -22.874, 4.909], atol=1e-3)
    np.testing.assert_allclose(np.abs(faces.angles).mean(axis=0), [26.17, 13.95, 13.5], atol=0.01)


def test_the_real_afw(real_data):
    faces = load_faces("afw", real_data / "afw")
    assert (len(faces.name), len(set(faces.group)), faces.name[0]) == (468, 205, "1004109301_1")
    assert faces.angles[0].tolist() == [-45, 0, -15]
    assert faces.box[0].tolist() == [195, 284, 276, 276]
