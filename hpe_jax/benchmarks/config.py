"""What to measure. This module imports nothing heavy."""

from dataclasses import dataclass

from hpe_jax.errors import HpeError, require_one_or_more, require_within
from hpe_jax.models.architectures import ARCHITECTURES

MODES = ("train", "inference")
_USUAL_BATCHES = {"train": (64,), "inference": (1, 64)}


@dataclass(frozen=True)
class Bench:
    """Every combination of the listed values is a case."""

    model: tuple[str, ...] = tuple(ARCHITECTURES)
    mode: tuple[str, ...] = MODES
    batch_size: tuple[int, ...] = ()  # by default the mode's usual ones
    precision: tuple[str, ...] = ("float32",)
    device: tuple[str, ...] = ()  # by default one of each kind present
    repeats: int = 3
    seconds: float = 0.1  # the least time that a case runs in each repeat
    profile: bool = False

    def __post_init__(self) -> None:
        if not all(1 <= size <= 65536 for size in self.batch_size):
            raise HpeError("Give batch_size values from 1 to 65536.")
        require_one_or_more("repeats", self.repeats)
        require_within("seconds", self.seconds, 0, 3600)

    def batch_sizes(self, mode: str) -> tuple[int, ...]:
        return tuple(sorted(set(self.batch_size))) or _USUAL_BATCHES[mode]
