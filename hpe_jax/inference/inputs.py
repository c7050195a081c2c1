"""From what the user names to photos, videos and cameras."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from hpe_jax.errors import HpeError
from hpe_jax.files import user_path
from hpe_jax.inference.media import PHOTO_SUFFIXES, VIDEO_SUFFIXES


class Input(NamedTuple):
    source: Path | int  # a file, or a camera's number
    name: Path  # from the named folder down, for a copy of it

    @property
    def is_photo(self) -> bool:
        return isinstance(self.source, Path) and self.source.suffix.lower() not in VIDEO_SUFFIXES


def _as_people_count(name: str) -> list[Any]:
    return [int(p) if n % 2 else p for n, p in enumerate(re.split(r"(\d+)", name.casefold()))]


def _in_folder(folder: Path, skip: Path | None) -> Iterator[Input | HpeError]:
    errors: list[OSError] = []
    for parent, folders, files in os.walk(folder, onerror=errors.append):
        wanted = [f for f in folders if not f.startswith((".", "__MACOSX"))]
        wanted = [f for f in wanted if Path(parent, f).resolve() != skip]
        folders[:] = sorted(wanted, key=_as_people_count)
        for name in sorted(files, key=_as_people_count):
            path = Path(parent, name)
            if path.suffix.lower() in PHOTO_SUFFIXES + VIDEO_SUFFIXES and name[0] != ".":
                yield Input(path, path.relative_to(folder))
    yield from (HpeError(f"{e.filename} cannot be read: {e.strerror}.") for e in errors)


def find_inputs(names: tuple[str, ...], skip: Path | None) -> Iterator[Input | HpeError]:
    """Folders are searched to any depth, but for hidden ones and `skip`."""
    for name in names:
        path = user_path(name)
        if name.isdecimal() and not path.exists():
            yield Input(int(name), Path(f"camera{name}"))
        elif path.is_dir():
            found = list(_in_folder(path, skip and skip.resolve()))
            yield from found or [HpeError(f"{path} holds no photos or videos.")]
        elif path.is_file():
            yield Input(path, Path(path.name))
        else:
            yield HpeError(f"There is no file or folder {name}.")
