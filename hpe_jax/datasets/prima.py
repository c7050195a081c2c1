"""Prima (Pointing'04): its file names, its box files and its download."""

import hashlib
import http.client
import logging
import re
import urllib.request
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from hpe_jax.cache import cached
from hpe_jax.datasets.faces import Face, Label, Source
from hpe_jax.datasets.photos import File, distinct, keyed_files, photo_hash, require_fit
from hpe_jax.datasets.sources import LARGEST_MEMBER
from hpe_jax.errors import HpeError
from hpe_jax.files import decode_text, require_size
from hpe_jax.geometry.boxes import Box
from hpe_jax.images import decode_image

URL = "http://crowley-coutaz.fr/HeadPoseDataSet/HeadPoseImageDatabase.tar.gz"
# Of all 2,790 faces, from three mirrors that agree. It verifies a download.
COMPLETE_DIGEST = "914edeb7579be0649853ebae5bba7781668974d94a311b1cb57b6d3ea0431094"
_NAME = re.compile(r"person(?:ne)?((\d\d)([12])\d\d([+-]\d+)([+-]\d+))\.(jpe?g|txt)", re.IGNORECASE)
_log = logging.getLogger(__name__)


class _Entry(NamedTuple):
    name: str
    image: File
    box: Box


def open_source(source: Path | None) -> Source:
    entries = _read(source) if source else cached("downloads/prima.tar.gz", _download, _read_kept)
    if (digest := _digest(entries)) != COMPLETE_DIGEST:
        _log.warning("This copy (%d faces) differs from Prima as published (2790).", len(entries))
    return Source(digest, lambda: ([entry.name for entry in entries], _faces(entries)))


def parse_box(text: str, path: Path) -> Box:
    """From the image's name, the word Face, then centre x, centre y, width and height."""
    lines = [line for line in text.splitlines() if not _NAME.search(line)]
    after_heading = re.split(r"(?i)\bface\b", "\n".join(lines))[-1]
    numbers = re.findall(r"[^\s;,\"']+", after_heading)
    if len(numbers) > 4:  # its commas may be decimal ones
        numbers = re.findall(r"[^\s;,\"']+", re.sub(r"(?<=\d),(?=\d)", ".", after_heading))
    if len(numbers) != 4 or not all(re.fullmatch(r"[+-]?\d{1,6}(\.\d*)?", n) for n in numbers):
        raise HpeError(
            f"{path} should hold the word Face and then four numbers (centre x, centre y, width, "
            f"height), but holds {' '.join(numbers)[:60]!r}. Replace it from the original data set."
        )
    centre_x, centre_y, width, height = map(float, numbers)
    return centre_x - width / 2, centre_y - height / 2, width, height


def _key(path: PurePosixPath) -> str | None:
    # Front/ has no boxes, and its images are copies of others: reading it would leak.
    if not (found := _NAME.fullmatch(path.name)) or path.parent.name.lower() == "front":
        return None
    return f"person{found[1]}.{'txt' if found[6].lower() == 'txt' else 'jpg'}"


def _read(source: Path) -> list[_Entry]:
    images: dict[str, File] = {}
    boxes: dict[str, File] = {}
    for file, _ in distinct(keyed_files([source], _key)):
        name, suffix = file.key.split(".")
        (boxes if suffix == "txt" else images)[name] = file
        if suffix == "txt":
            require_size(file.path, len(file.content), 2**20)
    for present, absent, kind in ((images, boxes, "box file"), (boxes, images, "image")):
        if lone := sorted(present.keys() - absent.keys()):
            path = present[lone[0]].path.with_suffix(".jpg" if kind == "image" else ".txt")
            raise HpeError(f"The {kind} {path} is missing. Restore it from the original data set.")
    if not images:
        raise HpeError(
            f"{source} has no Prima images, such as Person01/person01100-90+0.jpg. "
            "Give --source the folder or archive that holds Person01 to Person15."
        )
    return [
        _Entry(name, images[name], parse_box(decode_text(boxes[name].content), boxes[name].path))
        for name in sorted(images)
    ]


def _digest(entries: list[_Entry]) -> str:
    """Of names, boxes and images alone, so that a folder and its archive agree."""
    digest = hashlib.sha256()
    for name, image, box in entries:
        digest.update(f"{name} {box} {len(image.content)}\n".encode() + image.content)
    return digest.hexdigest()


def _faces(entries: list[_Entry]) -> Iterator[Face]:
    for name, file, box in entries:
        subject, series, tilt, pan = _NAME.sub(r"\2 \3 \4 \5", file.key).split()
        label = Label(name, name, box, (float(pan), float(tilt), np.nan), subject, int(series))
        face = Face(label, decode_image(file.content, file.path), photo_hash(file.content))
        require_fit(f"The box in {file.path.with_suffix('.txt')}", face, file.path, largest=1)
        yield face


def _read_kept(archive: Path) -> list[_Entry]:
    try:
        return _read(archive)
    except HpeError as error:
        raise ValueError(archive) from error  # so the cache downloads it again


def _download(archive: Path) -> None:
    _log.info("Downloading Prima (29 MB) from %s", URL)
    try:
        with urllib.request.urlopen(URL, timeout=30) as response:
            archive.write_bytes(response.read(LARGEST_MEMBER))
        if _digest(_read(archive)) != COMPLETE_DIGEST:
            raise HpeError("its images and boxes are not the published ones")
    except (OSError, http.client.HTTPException, HpeError) as error:
        raise HpeError(
            f"Prima could not be downloaded: {error}\nGet the Pointing'04 Head Pose Image Database "
            f"from {URL} or a mirror, and give its folder or archive as --source."
        ) from error
