"""Flag files, as people type them. absl's reader knows one encoding, and keeps quotes."""

import re
from collections.abc import Container, Iterator
from pathlib import Path

from hpe_jax.errors import HpeError
from hpe_jax.files import decode_text, read_file, user_path

_DEEPEST, _LARGEST = 10, 2**20
# What a word processor makes of quotes, dashes and spaces.
_PLAIN = str.maketrans("\u201c\u201d\u201e\u2212\xa0", '"""- ')
_FLAG = re.compile(
    r"""[-\u2013\u2014]{1,2} (?P<name>\w+)
    (?: (?:\s*=\s*(?!\s|--) | \s+(?![\s\#]|--))
        (?: (?P<quote>["']) (?P<quoted>.+?) (?P=quote) | (?P<bare>\S+ (?:\s+(?![\s\#]|--)\S+)*) )
    )? (?: \s+(?:\#.*)? | $ )""",
    re.VERBOSE,
)


def expand_flag_files(
    arguments: list[str], known: Container[str], place: str = "", depth: int = 0
) -> Iterator[tuple[str, str]]:
    """Each argument, and for one from a file, the start of a message that names its line."""
    remaining = iter(arguments)
    for argument in remaining:
        name, equals, value = argument.partition("=")
        if name not in ("--flagfile", "-flagfile"):
            yield argument, place
            continue
        path = user_path(value if equals else next(remaining, ""))
        if depth == _DEEPEST:
            raise HpeError(f"The flag file {path} includes itself.")
        if not path.is_file():
            raise HpeError(f"{place}There is no flag file {path}.")
        for flag, where in _read_flags(path, known):
            yield from expand_flag_files([flag], known, where, depth + 1)


def _read_flags(path: Path, known: Container[str]) -> list[tuple[str, str]]:
    """Skips blank lines, comments, and a title above the first flag."""
    flags: list[tuple[str, str]] = []
    text = decode_text(read_file(path, _LARGEST)).translate(_PLAIN)
    for number, line in enumerate(text.splitlines(), 1):
        place, rest = f"{path}, line {number}: ", line.strip().removesuffix(" \\").rstrip()
        while found := _FLAG.match(rest):
            name, value = found["name"].lower(), found["quoted"] or found["bare"]
            flags.append((f"--{name}={value}".replace("\\", "/") if value else f"--{name}", place))
            rest = rest[found.end() :]
        if not rest or rest.startswith(("#", "//")):
            continue
        first = re.split(r"[\s:]", rest)[0].lower()
        like_a_flag = "=" in rest or "--" in rest or first in known or first[2:] in known
        if flags or like_a_flag:
            raise HpeError(f"{place}{rest[:40]!r} is not a --name=value or a # comment.")
    if not flags:
        raise HpeError(f"{path} holds no flags. Write one --name=value on each line.")
    return flags
