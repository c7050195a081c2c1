"""Input past a limit is refused, and files are only ever data."""

import gzip
import hashlib
import io
import json
import pickle
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

from hpe_jax.datasets import prima, tables
from hpe_jax.datasets.labels_csv import read_labels
from hpe_jax.datasets.loading import load_faces
from hpe_jax.errors import HpeError
from hpe_jax.models.saved import BUNDLE, load_model

NAME = "person01100+0+0.jpg"


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [("other", 2**40, "unpacks to over 512 MiB"), (NAME, 2**28 + 1, "is over 256 MiB")],
)
def test_an_archive_is_refused_by_its_headers(tmp_path, name, size, message):
    member = tarfile.TarInfo(name)
    member.size = size
    (tmp_path / "a.tgz").write_bytes(gzip.compress(member.tobuf() + bytes(1024)))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(name, b"")
        archive.getinfo(name).file_size = size
    for path in tmp_path.iterdir():
        with pytest.raises(HpeError, match=message):
            prima.open_source(path)


def test_an_archive_writes_nothing_and_follows_no_link(mock_prima, tmp_path, monkeypatch):
    monkeypatch.chdir(work := Path(shutil.copytree(mock_prima, tmp_path / "work")))
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(mock_prima, "../../outside")
        link = tarfile.TarInfo(NAME)
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "a.tar")
        archive.addfile(link)
    (work / "Person01/loop").symlink_to(work)
    before = sorted(tmp_path.parent.glob("*")), sorted(tmp_path.glob("*"))
    assert load_faces("prima", tmp_path / "a.tar").digest == load_faces("prima", work).digest
    assert (sorted(tmp_path.parent.glob("*")), sorted(tmp_path.glob("*"))) == before


def test_a_changed_byte_in_a_compressed_tar_is_noticed(mock_prima, tmp_path):
    with tarfile.open(path := tmp_path / "a.tgz", "w:gz", compresslevel=0) as archive:
        archive.add(mock_prima, "prima")
    path.write_bytes(path.read_bytes().replace(b"Face\n80", b"Face\n70", 1))
    with pytest.raises(HpeError, match="CRC"):
        prima.open_source(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"image,yaw\n" + b"a,1\n" * tables.MOST_LINES, "over 2,000,000 lines"),
        (b"image,yaw\n" + b"," * 2**21, "line of over 1 MiB"),
        (b"image," + b",".join(b"c%d" % n for n in range(2000)), "over 2,000 columns"),
        (None, "over 512 MiB"),
    ],
    ids=["lines", "length", "columns", "bytes"],
)
def test_a_table_past_a_limit_is_refused(tmp_path, content, message):
    with (tmp_path / "a.csv").open("wb") as file:
        file.write(content) if content else file.truncate(tables.LARGEST_TABLE + 1)
    with pytest.raises(HpeError, match=message):
        read_labels(tmp_path / "a.csv")


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_loading_a_model_runs_no_code_from_it(tmp_path):
    model, trap = shutil.copytree(BUNDLE / "prima", tmp_path / "model"), Trap(tmp_path / "ran")
    np.save(model / "trained_photos.npy", np.array([trap]))
    with pytest.raises(HpeError, match="trained_photos"):
        load_model(model)
    (model / "weights.safetensors").write_bytes(content := pickle.dumps(trap))
    description = json.loads((model / "model.json").read_text())
    description["sha256"] = hashlib.sha256(content).hexdigest()
    (model / "model.json").write_text(json.dumps(description))
    with pytest.raises(HpeError, match="not a safetensors file"):
        load_model(model)
    assert not trap.path.exists()
    pickle.load(io.BytesIO(content))
    assert trap.path.exists()  # so it would have shown


def test_names_and_groups_stay_text(command, mock_csv, tmp_path):
    names = ["=1+1<img src=x>.png", '@$a^_$".png']
    for name, image in zip(names, mock_csv.parent.glob("*.png"), strict=False):
        shutil.copy(image, tmp_path / name)
    (tmp_path / "a.csv").write_text(f"image,yaw,group\n{names[0]},30,<script>\n{names[1]},9,-2+3")
    command("evaluate", "--dataset=csv", f"--source={tmp_path}", f"--out={tmp_path}/run")
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page and "&lt;img src=x&gt;" in page
    assert "<script" not in page and "<img src=x" not in page
    rows = (tmp_path / "run/predictions.csv").read_text().splitlines()
    assert rows[1].startswith("'=1+1") and rows[2].startswith('"\'@$a^_$"".png",\'-2+3,')


WATCHED = """
import sys
from hpe_jax import cli

def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        print("NETWORK", event, arguments, flush=True)
        raise OSError(event)

sys.addaudithook(watch)
sys.exit(any([cli.run(line.split("|")) for line in sys.argv[1:]]))
"""


def test_no_command_reaches_for_the_network(mock_csv, tmp_path, monkeypatch):
    monkeypatch.setenv("HPE_JAX_CACHE", str(tmp_path))
    lines = (
        f"evaluate|--dataset=csv|--source={mock_csv}",
        f"predict|{next(mock_csv.parent.glob('*.png'))}|--detector=haar",
        "export",
    )
    line = [sys.executable, "-c", WATCHED, *lines]
    result = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "NETWORK" not in result.stdout and "Wrote model.onnx" in result.stdout
