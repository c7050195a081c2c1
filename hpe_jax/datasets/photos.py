"""What the data sets of photo files share: their digest, and joining labels to photos."""

import collections
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from hpe_jax.datasets.faces import Face, Label, Source
from hpe_jax.datasets.sources import files_on_disk, read_files
from hpe_jax.datasets.stamps import remembered
from hpe_jax.errors import HpeError
from hpe_jax.images import decode_image

KeyOf = Callable[[PurePosixPath], str | None]  # a wanted file's name in the data set, else None


class File(NamedTuple):
    key: str
    path: Path
    content: bytes


def keyed_files(sources: Iterable[Path], key_of: KeyOf) -> Iterator[File]:
    for source in sources:
        for inner, content in read_files(source, lambda path: key_of(path) is not None):
            yield File(key_of(inner) or "", source / inner, content)


def distinct(files: Iterable[File]) -> Iterator[tuple[File, bytes]]:
    """Each key once, with its content's SHA-256."""
    seen: dict[str, tuple[bytes, str]] = {}
    for file in files:
        digest = hashlib.sha256(file.content).digest()
        if file.key not in seen:
            seen[file.key] = digest, str(file.path)
            yield file, digest
        elif seen[file.key][0] != digest:
            raise HpeError(f"{seen[file.key][1]} and {file.path} differ. Remove one of them.")


def digest_files(files: Iterable[File]) -> str:
    """Of keys and content alone, so that a folder and its archive agree."""
    pairs = sorted((file.key, digest) for file, digest in distinct(files))
    return hashlib.sha256(b"".join(os.fsencode(key) + digest for key, digest in pairs)).hexdigest()


def photo_hash(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], signed=True)


def join(
    labels: list[Label], photos: Iterable[File], where: Path, **decoding: bool
) -> Iterator[Face]:
    """The labelled faces, in the order that their photos come."""
    waiting = collections.defaultdict(list)
    for label in labels:
        waiting[label.photo].append(label)
    for key, path, content in photos:
        if key in waiting:
            image, identity = decode_image(content, path, **decoding), photo_hash(content)
            for label in waiting.pop(key):
                face = Face(label, image, identity)
                require_fit(f"The box of {label.name}", face, path)
                yield face
    if waiting:
        raise HpeError(
            f"{where} lacks {len(waiting):,} of the photos that it labels, such as "
            f"{min(waiting)}. Restore them from the original data set."
        )


def require_fit(what: str, face: Face, path: Path, largest: int = 3) -> None:
    """`largest` is a box's longest side, in those of its photo."""
    (x, y, width, height), (rows, columns) = face.box, face.image.shape[:2]
    centred_inside = 0 <= x + width / 2 <= columns and 0 <= y + height / 2 <= rows
    sized = 1 <= min(width, height) <= max(width, height) <= largest * max(rows, columns)
    if not (centred_inside and sized):
        raise HpeError(
            f"{what} ({x:g}, {y:g}, {width:g} by {height:g}) does not fit {path}, which "
            f"is {columns}x{rows}. That is its top left corner and its size, in pixels."
        )


def open_photos(
    name: str,
    sources: list[Path],
    photo_key: KeyOf,
    label_key: KeyOf,
    read_labels: Callable[[dict[str, File]], list[Label]],
    **decoding: bool,
) -> Source:
    """A data set whose labels are in files among its photos, and refer to pixels as stored."""

    def read() -> tuple[list[str], Iterator[Face]]:
        files = {file.key: file for file in keyed_files(sources, label_key)}
        if not files:
            raise HpeError(f"{sources[0]} has no label files of {name}. See datasets/{name}.md.")
        if not (labels := sorted(read_labels(files), key=lambda label: label.name)):
            raise HpeError(f"{sources[0]} has no usable face.")
        photos = keyed_files(sources, photo_key)
        faces = join(labels, photos, sources[0], upright=False, **decoding)
        return [label.name for label in labels], faces

    def key_of(path: PurePosixPath) -> str | None:
        return photo_key(path) or label_key(path)

    files = (f for s in sources for f in files_on_disk(s, lambda path: bool(key_of(path))))
    return Source(remembered(name, files, lambda: digest_files(keyed_files(sources, key_of))), read)


def require_source(name: str, source: Path | None) -> Path:
    if source is None:
        raise HpeError(f"{name} is not downloaded for you. Give its files as a source.")
    return source
