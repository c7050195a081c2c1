import functools
import http.server
import shutil
import threading

import numpy as np
import pytest

from hpe_jax.datasets import prima
from hpe_jax.datasets.loading import load_faces
from hpe_jax.datasets.protocols import make_folds
from hpe_jax.errors import HpeError
from hpe_jax.files import decode_text

BOX_FILE = "person01100-90+0.jpg\n\nFace\n192\n237\n126\n94\n"


def digest(source):
    return prima.open_source(source).digest


def first(source, suffix):
    return min(source.rglob(f"*{suffix}"))


def test_real_prima(real_prima):
    faces = load_faces("prima", real_prima)
    assert faces.digest == prima.COMPLETE_DIGEST
    assert faces.patch[:].shape == (2790, 128, 128, 3)
    assert np.abs(faces.angles[:, :2]).mean(axis=0) == pytest.approx([47.42, 31.29], abs=0.005)
    assert faces.labelled_angles == ("yaw", "pitch")
    assert (faces.name[0], *faces.box[0]) == ("person01100-90+0", 129, 174, 126, 126)
    assert [len(fold.test) for fold in make_folds(faces, "subjects")] == [186] * 15
    assert [len(fold.test) for fold in make_folds(faces, "series")] == [1395] * 2
    assert set(faces.group[make_folds(faces, "kfold")[0].test]) == {"01", "02", "03"}
    # A head that turns to the image's left takes its face box that way, and up when it looks up.
    assert np.corrcoef(faces.angles[:, 0], faces.box[:, 0])[0, 1] < -0.7
    assert np.corrcoef(faces.angles[:, 1], faces.box[:, 1])[0, 1] < -0.7


def test_records_hold_what_the_files_say(mock_prima):
    faces = load_faces("prima", mock_prima)
    assert len(faces.name) == 72
    for name, group, series, (yaw, pitch, _) in zip(
        faces.name, faces.group, faces.series, faces.angles, strict=True
    ):
        assert name == f"person{group}{series}{name[9:11]}{pitch:+.0f}{yaw:+.0f}"
    assert (faces.box == [48, 32, 64, 64]).all()
    assert (faces.photo_size == [160, 128]).all()
    assert (load_faces("prima", mock_prima, "centre").box == [16, 0, 128, 128]).all()


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_is_its_folder(mock_prima, tmp_path, kind):
    archive = tmp_path / shutil.make_archive(tmp_path / "a", kind, mock_prima.parent, "prima")
    assert digest(archive) == digest(mock_prima)
    archive.write_bytes(archive.read_bytes()[:20_000])
    with pytest.raises(HpeError, match=archive.name):
        digest(archive)


def test_other_spellings_and_clutter_change_nothing(prima_copy, mock_prima):
    image = first(prima_copy, ".jpg")
    for clutter in ("Front/personne01146+0+0.jpg", f"__MACOSX/Person01/._{image.name}"):
        (prima_copy / clutter).parent.mkdir(parents=True)
        shutil.copy(image, prima_copy / clutter)
    for path in list(prima_copy.glob("Person02/*")):
        path.rename(path.with_name(path.name.replace("person", "personne").upper()))
    assert digest(prima_copy) == digest(mock_prima)


def test_a_changed_source_is_prepared_again(prima_copy):
    assert load_faces("prima", prima_copy).box[0, 0] == 48
    box = first(prima_copy, ".txt")
    box.write_text(box.read_text().replace("\n80\n", "\n70\n"))
    assert load_faces("prima", prima_copy).box[0, 0] == 38


@pytest.mark.parametrize(
    "content",
    [
        BOX_FILE.encode(),
        BOX_FILE.replace("\n", "\r\n").encode("utf-16"),
        BOX_FILE.upper().encode("utf-8-sig"),
        ("Boxes of 2004\n" + BOX_FILE.replace("\n", " ;\n\n")).encode(),
        b"Face 192 237 126.0 94",
        b"Face;192,0;237;126,00;94",
    ],
)
def test_box_files_as_people_save_them(content):
    assert prima.parse_box(decode_text(content), "box.txt") == (129, 190, 126, 94)


@pytest.mark.parametrize(
    ("suffix", "change", "message"),
    [
        (".txt", None, "box file .* is missing"),
        (".jpg", None, "image .* is missing"),
        (".jpg", lambda content: content[: len(content) // 2], "damaged"),
        (".jpg", lambda content: content[:2000] + content[3000:], "damaged"),
        (".jpg", lambda content: b"", "damaged"),
        (".txt", lambda content: content[:-3], "four numbers"),
        (".txt", lambda content: content.replace(b"56", b"nan"), "four numbers"),
        (".txt", lambda content: content.replace(b"\n80", b"\n800"), "does not fit"),
        (".txt", lambda content: content.replace(b"56", b"200"), "does not fit"),
        (".txt", lambda content: content.replace(b"56", b"0"), "does not fit"),
    ],
)
def test_a_bad_file_is_named(prima_copy, suffix, change, message):
    path = first(prima_copy, suffix)
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    with pytest.raises(HpeError, match=message) as caught:
        load_faces("prima", prima_copy)
    assert str(path) in str(caught.value)


def test_two_versions_of_a_face_are_refused(prima_copy):
    (prima_copy / first(prima_copy, ".txt").name).write_text("Face 1 2 3 4")
    with pytest.raises(HpeError, match="differ"):
        digest(prima_copy)


@pytest.fixture
def served(mock_prima, tmp_path, monkeypatch):
    """The mock's archive, on a loopback server that stands in for the download."""
    archive = tmp_path / shutil.make_archive(tmp_path / "prima", "gztar", mock_prima)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(prima, "URL", f"http://127.0.0.1:{server.server_port}/{archive.name}")
        monkeypatch.setenv("HPE_JAX_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield archive
        server.shutdown()


def test_a_download_is_verified_and_kept(served, mock_prima, monkeypatch):
    with pytest.raises(HpeError, match="not the published ones"):
        digest(None)
    monkeypatch.setattr(prima, "COMPLETE_DIGEST", digest(mock_prima))
    assert digest(None) == digest(mock_prima)
    served.unlink()
    assert digest(None) == digest(mock_prima)


def test_a_failed_download_says_where_to_get_it(served):
    served.unlink()
    with pytest.raises(HpeError, match=r"(?s)404.*prima\.tar\.gz.*--source"):
        digest(None)
