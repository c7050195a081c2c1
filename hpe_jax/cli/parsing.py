"""Parses and describes one command's absl flags."""

import re
import textwrap
from collections.abc import Callable, Collection
from typing import Any

from absl import flags

from hpe_jax import plugins
from hpe_jax.cli.flag_files import expand_flag_files
from hpe_jax.errors import HpeError
from hpe_jax.files import user_path

_DECIMAL_COMMA = re.compile(r"\d,0\d")  # or a sweep would read 0,001 as 0 and 1
_EXPECTED: dict[Any, str] = {int: "a whole number", float: "a number, such as 0.5"}


class _Parser(flags.ArgumentParser[Any]):
    def __init__(self, convert: Callable[[str], Any], choices: Collection[str], many: bool) -> None:
        self._convert, self._many, self._choices = convert, many, choices  # a plugin adds some

    def parse(self, argument: str) -> Any:
        if self._convert is float and _DECIMAL_COMMA.search(argument):
            raise ValueError("write decimals with a point. Commas part the values of a list.")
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
            expected = _EXPECTED.get(self._convert, "true or false")
            raise ValueError(f"{text!r} is not {expected}.") from None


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
    expanded = list(expand_flag_files(arguments, set(values)))
    line = [command, *(argument for argument, _ in expanded)]

    def parse(into: flags.FlagValues, line: list[str], place: str = "", **how: bool) -> list[str]:
        try:
            return into(line, **how)[1:]
        except flags.Error as error:
            raise HpeError(f"{place}{str(error).rstrip('.')}. {advice}") from error

    if "plugin" in values:  # first, since it adds to the choices of other flags
        early = flags.FlagValues()
        define(early, "plugin", "", user_path, many=True)
        parse(early, line, known_only=True)
        for path in early.plugin or ():
            plugins.load(path)
    for argument, place in expanded:
        if place:  # alone, so that its error names its line
            parse(values, [command, argument], place)
    stray = parse(values, line)
    if stray and not operands:
        raise HpeError(f"{stray[0]!r} is not a flag. Write flags as --name=value. {advice}")
    return stray


def describe_flags(values: flags.FlagValues) -> str:
    texts = {name: values[name].help for name in values}
    texts["flagfile"] = "A file of further flags, one on each line."
    return "\n".join(
        textwrap.fill(f"  --{name:16}{text}", 100, subsequent_indent=" " * 20)
        for name, text in texts.items()
    )
