"""Parses and describes one command's absl flags."""

import re
import textwrap
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from absl import flags

from hpe_jax import plugins
from hpe_jax.errors import HpeError
from hpe_jax.files import decode_text

_DEEPEST_FLAG_FILE = 10
_FLAG_LINE = re.compile(
    r"""(?P<name>--?\w+) (?:(?:\s*=\s*|\s+(?![\s\#]))
        (?:(?P<quote>["'])(?P<quoted>.+?)(?P=quote) | (?P<bare>.+?)))? (?:\s+\#.*)?""",
    re.VERBOSE,
)
_EXPECTED: dict[Any, str] = {int: "a whole number", float: "a number"}


class _Parser(flags.ArgumentParser[Any]):
    def __init__(self, convert: Callable[[str], Any], choices: Collection[str], many: bool) -> None:
        self._convert, self._many, self._choices = convert, many, choices  # a plugin adds some

    def parse(self, argument: str) -> Any:
        if self._many:
            return tuple(self._one(item) for item in argument.split(","))
        return self._one(argument)

    def _one(self, text: str) -> Any:
        if not (text := text.strip()):
            raise ValueError("a value is missing.")
        if choices := {choice.lower(): choice for choice in self._choices}:
            if text.lower() not in choices:
                raise ValueError(f"choose from {', '.join(self._choices)}.")
            return choices[text.lower()]
        try:
            return self._convert(text)
        except ValueError:
            raise ValueError(
                f"{text!r} is not {_EXPECTED.get(self._convert, 'true or false')}."
            ) from None


def user_path(text: str) -> Path:
    return Path(text).expanduser()  # a shell leaves ~ alone after an equals sign


def define(
    values: flags.FlagValues,
    name: str,
    text: str,
    convert: Callable[[str], Any] = str,
    choices: Collection[str] = (),
    many: bool = False,
) -> None:
    """A flag that is None until given, so that its default stays with the config that owns it."""
    if convert is bool and many:
        parser = _Parser(flags.BooleanParser().parse, (), many)
        about = f"{text} --no{name} turns it off, and --{name}=true,false tries both."
        flags.DEFINE_flag(flags.Flag(parser, None, name, None, about, boolean=True), values)
        return
    if convert is bool:
        flags.DEFINE_boolean(name, None, f"{text} --no{name} turns it off.", flag_values=values)
        return
    if choices:
        text += f" {'Any' if many else 'One'} of: {', '.join(choices)}."
    flags.DEFINE(_Parser(convert, choices, many), name, None, text, flag_values=values)


def given(values: flags.FlagValues, names: Collection[str]) -> dict[str, Any]:
    return {name: values[name].value for name in names if values[name].value is not None}


def parse_flags(
    command: str, values: flags.FlagValues, arguments: list[str], operands: bool = False
) -> list[str]:
    """Gives the arguments that are not flags, where the command takes such operands."""
    advice = f"See hpe-jax {command} --help."
    line = [command, *_expand_flag_files(arguments, 0)]
    try:
        if "plugin" in values:  # first, since it adds to the choices of other flags
            early = flags.FlagValues()
            define(early, "plugin", "", user_path, many=True)
            early(line, known_only=True)
            for path in early.plugin or ():
                plugins.load(path)
        _, *stray = values(line)
    except flags.Error as error:
        raise HpeError(f"{str(error).rstrip('.')}. {advice}") from error
    if stray and not operands:
        raise HpeError(f"{stray[0]!r} is not a flag. Write flags as --name=value. {advice}")
    return stray


def _expand_flag_files(arguments: list[str], depth: int) -> Iterator[str]:
    """absl reads flag files itself, but only in the locale's encoding, and keeps quotes."""
    remaining = iter(arguments)
    for argument in remaining:
        name, equals, value = argument.partition("=")
        if name not in ("--flagfile", "-flagfile"):
            yield argument
            continue
        path = user_path(value if equals else next(remaining, ""))
        if depth == _DEEPEST_FLAG_FILE:
            raise HpeError(f"The flag file {path} includes itself.")
        if not path.is_file():
            raise HpeError(f"There is no flag file {path}.")
        yield from _expand_flag_files(_flag_lines(path), depth + 1)


def _flag_lines(path: Path) -> list[str]:
    """A flag a line. Blank lines and comments are skipped, and quotes about a value removed."""
    lines = []
    for number, line in enumerate(map(str.strip, decode_text(path.read_bytes()).splitlines()), 1):
        if found := _FLAG_LINE.fullmatch(line):
            value = found["quoted"] or found["bare"]
            lines.append(f"{found['name']}={value}" if value else found["name"])
        elif line and not line.startswith(("#", "//")):
            raise HpeError(f"{path}, line {number}: {line[:40]!r} is not a flag or a # comment.")
    if not lines:
        raise HpeError(f"{path} holds no flags. Write one --name=value on each line.")
    return lines


def describe_flags(values: flags.FlagValues) -> str:
    texts = {name: values[name].help for name in values}
    texts["flagfile"] = "A file of further flags, one on each line."
    return "\n".join(
        textwrap.fill(f"  --{name:16}{text}", 100, subsequent_indent=" " * 20)
        for name, text in texts.items()
    )
