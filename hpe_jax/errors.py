"""The errors that users can mend."""

from collections.abc import Collection


class HpeError(Exception):
    """Names what is wrong and the remedy. The command prints it without a traceback."""


class DivergedError(HpeError):
    """A loss, weights or outputs are no longer finite."""


class OutOfMemoryError(HpeError):
    """The device could not hold a batch."""


class NewerFormatError(HpeError):
    """A file is sound, but a later release wrote it."""


def require_choice(setting: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise HpeError(f"Unknown {setting} {value!r}. Choose from: {', '.join(choices)}.")


def require_within(setting: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise HpeError(f"{setting} is {value}. Give a value from {low} to {high}.")


def require_one_or_more(setting: str, value: int) -> None:
    if value < 1:
        raise HpeError(f"{setting} is {value}. Give 1 or more.")
