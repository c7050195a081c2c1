import io
import os
from unittest.mock import patch

import numpy as np
import PIL.Image
import pytest

from hpe_jax.datasets.labels_csv import open_source, read_labels
from hpe_jax.datasets.loading import load_faces
from hpe_jax.errors import HpeError
from hpe_jax.files import as_text
from hpe_jax.images import decode_image

CLEAN = (
    "image,x,y,width,height,yaw,pitch,group,x1,y1\n"
    "in/a.png,10,5,20,30.5,-12.5,,Zoë,11,6\n"
    "in/a.png,,,,,40,7,,,\n"
    "in/é b.png,1,2,3,4,350,0.25,Zoë,2.5,3\n"
)
PICTURE = np.kron(
    np.uint8([[[250, 20, 20], [20, 250, 20]], [[20, 20, 250], [99] * 3]]),
    np.ones((24, 32, 1), np.uint8),
)


@pytest.fixture
def table(tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("a.png", "é b.png"):
        PIL.Image.fromarray(PICTURE).save(tmp_path / "in" / name)

    def write(text, encoding="utf-8"):
        (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        return tmp_path / "labels.csv"

    return write


def test_a_clean_file(table):
    faces = load_faces("csv", table(CLEAN), euler_order="yxz")
    assert list(faces.name) == ["in/a.png", "in/a.png#2", "in/é b.png"]
    assert list(faces.group) == ["Zoë", "in/a.png", "Zoë"]
    np.testing.assert_array_equal(faces.angles[:, :2], [[-12.5, np.nan], [40, 7], [-10, 0.25]])
    assert faces.labelled_angles == ("yaw", "pitch") and faces.dataset.euler_order == "yxz"
    np.testing.assert_allclose(faces.box[:2], [[4.75, 5, 30.5, 30.5], [0, -8, 64, 64]], atol=0.5)
    assert (faces.patch[1][50, 40] == (250, 20, 20)).all()


def german(text):
    return text.replace(",", ";").replace(".5", ",5").replace(".25", ",25")


@pytest.mark.parametrize(
    ("change", "encoding"),
    [
        (german, "utf-8-sig"),
        (lambda text: german(text).replace("12,5", "12,500"), "utf-8"),
        (lambda text: text.replace("12.5", "12.500").replace("25,Zoë", "25,ZOË"), "utf-8"),
        (lambda text: "sep=;\r\n" + german(text).replace("\n", "\r\n"), "utf-8"),
        (lambda text: text.replace(",", "\t"), "utf-16"),
        (lambda text: text.replace("\n", "\r"), "utf-8"),
        (lambda text: "My faces, by image,,\n\n" + text + ",,,,,,,,,\n\n# the end\n", "utf-8"),
        (lambda text: text.replace("image,x,y", "IMAGE, X ,Y").replace(",40,", ", 40° ,"), "utf-8"),
        (
            lambda text: text.replace("in/", ".\\in\\").replace("-12.5,", '"\u221212,5",NaN'),
            "utf-8",
        ),
        (lambda text: text.replace("in/a.png", "IN/A.PNG", 1).replace("é", "e\u0301"), "utf-8"),
        (lambda text: text.replace("in/", "C:\\Users\\me\\in\\"), "utf-8"),
        (lambda text: text.replace("in/", "in//../in/").replace("group", "Subject"), "utf-8"),
        (lambda text: text.replace("\n", ",\n") + text.splitlines()[0] + ",\n", "utf-8"),
    ],
)
def test_a_file_as_people_save_it(table, change, encoding):
    clean = open_source(table(CLEAN)).digest
    assert open_source(table(change(CLEAN), encoding)).digest == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header line"),
        ("file,yaw\nin/a.png,30", "column named image"),
        ("image,yaw\n", "no rows"),
        ("image,pose\nin/a.png,30", "no angles"),
        ("image,yaw,yaw\nin/a.png,30,20", "two columns named yaw"),
        ("image,yaw,pitch_deg\nin/a.png,30,20", "Name it pitch"),
        ("image,yaw,x1,y1,x2,y2\nin/a.png,30,1,2,30,40", "Give them as x, y, width and height"),
        ("image,yaw\nin/a.png,30,5", "line 2: it has 3 cells"),
        ("image,yaw,pitch\n\nin/a.png,30", "line 3: it has 2 cells"),
        ("image,yaw\nin/a.png,left", "line 2: yaw is 'left'"),
        ("image,yaw\nin/a.png,-999", "line 2: yaw is -999 degrees"),
        ('image,yaw,x1,y1\nin/a.png,30.5,"1,210",3', "x1 is '1,210'. Write numbers without"),
        ("image;yaw;x1;y1\nin/a.png;30,5;1.210;3", "x1 is '1.210'. Write numbers without"),
        ("image,yaw\n,30", "line 2: image is empty"),
        ("image,yaw\nin/a.png,0.52\nin/a.png,-1.2", "look like radians"),
        ("image,yaw\nin/a.png,99" + "".join(f"\nin/a.png,0.{n}" for n in range(20)), "radians"),
        ("image,yaw,roll" + "".join(f"\nin/a.png,{n},0.{n}" for n in range(20)), "values of roll"),
        ("image,yaw,pitch\nin/a.png,30,1\nimage,pitch,yaw", "line 3: a second header"),
        ("image,yaw\nC:/one/in/a.png,30\nC:/two/in/a.png,9", "line 3: there is no file C:/two"),
        ("image,yaw\nin/a.png,30\nC:/two/in/a.png,9", "line 3: there is no file C:/two"),
        ("image,yaw\n/unmounted/in/a.png,30", "line 2: there is no file /unmounted"),
        ("PK\3\4", "Save it as CSV"),
        ("image,yaw,x,y\nin/a.png,30,1,2", "line 2: a box needs all"),
        ("image,yaw,x,y,width,height\nin/a.png,30,.1,.2,.5,.5", "does not fit .* 64x48"),
        ("image,yaw\nin/c.png,30", "no file .*c.png"),
        ("image,yaw\nlabels.csv,30", "labels.csv is damaged or is not an image"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_cause(table, text, message):
    with pytest.raises(HpeError, match=message):
        load_faces("csv", table(text))


def test_the_unit_can_be_given(table):
    path = table("image,yaw\nin/a.png,0.5")
    assert read_labels(path, "radians")[0].angles[0] == pytest.approx(28.648, abs=1e-3)
    assert read_labels(path, "degrees")[0].angles[0] == 0.5


def test_images_are_read_again_only_once_they_change(table, monkeypatch):
    monkeypatch.setattr("hpe_jax.datasets.stamps._SETTLED_SECONDS", 0)
    path = table(CLEAN)
    PIL.Image.fromarray(PICTURE).save(image := path.parent / "in/a.png", "BMP")
    before, stamp = load_faces("csv", path), image.stat()
    with patch("hpe_jax.datasets.labels_csv.read_file", side_effect=AssertionError):
        assert load_faces("csv", path).digest == before.digest
    while image.stat().st_ctime_ns == stamp.st_ctime_ns:  # with its old size and time, as `cp -p`
        PIL.Image.fromarray(255 - PICTURE).save(image, "BMP")
        os.utime(image, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert (load_faces("csv", path).patch[1] == 255 - before.patch[1]).mean() > 0.9


def saved(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def test_images_as_they_come(tmp_path):
    plain, exif = PIL.Image.fromarray(PICTURE), PIL.Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    sideways = saved(plain.rotate(90, expand=True), "JPEG", exif=exif, quality=95)
    others = saved(plain.convert("RGBA"), "PNG"), saved(plain.convert("CMYK"), "JPEG", quality=95)
    for content in (sideways, *others, saved(plain, "WEBP", quality=95)):
        assert np.abs(decode_image(content, tmp_path).astype(int) - PICTURE).mean() < 4
    assert decode_image(sideways, tmp_path, upright=False).shape == (64, 48, 3)
    deep = saved(PIL.Image.fromarray(PICTURE[..., 0].astype(np.uint16) * 257), "PNG")
    assert (decode_image(deep, tmp_path) == PICTURE[..., :1]).all()
    with pytest.raises(HpeError, match="megapixels"):
        decode_image(saved(PIL.Image.new("1", (13000, 13000)), "PNG"), tmp_path)


def test_names_stay_text_in_a_spreadsheet():
    assert list(map(as_text, ["=1+1.png", "a=b", -3.5])) == ["'=1+1.png", "a=b", -3.5]
