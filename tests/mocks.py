"""Rendered heads, written in the layouts of real data sets."""

import contextlib
import sqlite3

import h5py
import numpy as np
import PIL.Image
import scipy.io

from hpe_jax.geometry.landmarks import SKETCH
from hpe_jax.geometry.rotations import to_matrix

AFLW_TABLES = """
CREATE TABLE Faces (face_id INTEGER PRIMARY KEY, file_id TEXT, db_id TEXT);
CREATE TABLE FaceImages (image_id INTEGER PRIMARY KEY, db_id TEXT, file_id TEXT, filepath TEXT,
  bw INTEGER, width INTEGER, height INTEGER);
CREATE TABLE FacePose (face_id INTEGER, roll REAL, pitch REAL, yaw REAL, annot_type_id INTEGER);
CREATE TABLE FaceRect (face_id INTEGER, x INTEGER, y INTEGER, w INTEGER, h INTEGER,
  annot_type_id INTEGER);
CREATE TABLE FeatureCoords (face_id INTEGER, feature_id INTEGER, x REAL, y REAL);
"""


def save(face, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(face.image).save(path)


def landmarks(face):
    return 64 + (SKETCH @ to_matrix(np.array(face.label.angles), "yxz").T)[:, :2] * (64, -64)


def write_csv(path, faces, with_landmarks=False):
    points = [f"{axis}{n}" for n in range(1, 22) for axis in "xy"] * with_landmarks
    lines = [["image,x,y,width,height,yaw,pitch,roll", *points]]
    for face in faces:
        save(face, path.with_name(name := f"{face.label.name}.png"))
        lines.append([name, *face.box, *face.label.angles, *landmarks(face).flat[: len(points)]])
    path.write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
    return path


def write_aflw(folder, faces):
    """With small angles and large boxes, which pass the paper's filter."""
    folder.mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(folder / "aflw.sqlite")) as database:
        database.executescript(AFLW_TABLES)
        for n, face in enumerate(faces):
            save(face, folder / (photo := f"0/image{n:05d}.jpg"))
            yaw, pitch, roll = np.radians(face.label.angles) / 2
            database.executescript(
                f"INSERT INTO Faces VALUES ({n}, '{n}', '');"
                f"INSERT INTO FaceImages VALUES ({n}, '', '{n}', '{photo}', 0, 128, 128);"
                f"INSERT INTO FacePose VALUES ({n}, {-roll}, {pitch}, {yaw}, 1);"
                f"INSERT INTO FaceRect VALUES ({n}, 28, 24, 72, 72, 1);"
                f"INSERT INTO FeatureCoords VALUES ({n}, 15, 64, 64);"
            )
    return folder


def write_aflw2000(folder, faces):
    for n, face in enumerate(faces):
        save(face, folder / f"image{n:05d}.jpg")
        pose = [[*np.radians(face.label.angles)[[1, 0, 2]], 64, 64, 0, 1e-3]]
        fitted = np.linspace((32, 32, 0), (96, 96, 0), 68).T
        arrays = {"Pose_Para": pose, "pt2d": landmarks(face).T, "pt3d_68": fitted}
        scipy.io.savemat(folder / f"image{n:05d}.mat", arrays, do_compression=True)
    return folder


def write_afw(folder, faces):
    folder.mkdir(parents=True)
    with h5py.File(folder / "anno.mat", "w") as mat:

        def cell(values, kind=float):
            return mat.create_dataset(f"refs/{len(mat['refs'])}", data=np.array(values, kind)).ref

        mat.create_group("refs")
        rows = []
        for n, face in enumerate(faces):
            save(face, folder / f"{n}.jpg")
            parts = [[33, 97]] * 2, np.multiply(face.label.angles, (-1, 1, -1)), np.ones((2, 6))
            name = cell(list(f"{n}.jpg".encode()), np.uint16)
            rows.append([name, *(cell([cell(part)], h5py.ref_dtype) for part in parts)])
        mat["anno"] = np.array(rows, h5py.ref_dtype).T
    return folder
