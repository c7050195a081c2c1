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
