"""Finds the files that a table names, though it was written on another computer."""

import functools
import os
import posixpath
import re
import unicodedata
from pathlib import Path, PureWindowsPath

_DEEPEST = 100


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class Locator:
    """From a path as it is written to the file's own spelling, relative to `folder` or absolute.

    Windows and macOS ignore letter case, and macOS spells accents in its own way.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._root: str | None = None  # the folder's path on that other computer; empty if none
        self._listing, self._parent = functools.cache(self._list), functools.cache(self._find)

    def __call__(self, written: str) -> str | None:
        path = posixpath.normpath(written.replace("\\", "/"))
        if path.count("/") > _DEEPEST:
            return None
        # The first path fixes the root for all, so two files never become one.
        roots = [self._root or ""]
        if self._root is None and PureWindowsPath(path).drive:
            roots += [path[: slash.end()] for slash in re.finditer("/", path)]
        for root in roots:
            start, rest = path[: len(root)], path[len(root) :]
            if _folded(start) == _folded(root) and (found := self._find(rest)):
                self._root = root
                return found
        return None

    def _list(self, folder: str) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        try:
            for name in os.listdir(self._folder / folder):  # noqa: PTH208
                names.setdefault(_folded(name), []).append(name)
        except (OSError, ValueError):
            return {}
        return names

    def _find(self, path: str) -> str | None:
        folder, name = posixpath.split(path)
        if name in ("", ".", "..") or name.endswith(":"):  # a top, which no folder lists
            return path
        if (parent := self._parent(folder)) is None:
            return None
        alike = self._listing(parent).get(_folded(name), [])
        spelt = name if name in alike else alike[0] if len(alike) == 1 else None
        if not alike and os.path.exists(f"{self._folder / parent}/{name}"):  # noqa: PTH110
            spelt = name  # in a folder that may be entered but not listed
        return spelt and posixpath.join(parent, spelt)
