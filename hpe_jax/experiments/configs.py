"""What a run is a function of. This module imports nothing heavy."""

from dataclasses import dataclass
from pathlib import Path

from hpe_jax.errors import require_one_or_more


@dataclass(frozen=True)
class Data:
    """The faces, and how they are split."""

    dataset: str = "synthetic"
    source: Path | None = None
    protocol: str = "holdout"
    folds: tuple[int, ...] = ()  # which to run, from 1; by default all
    fold_count: int = 5  # of protocol kfold


@dataclass(frozen=True)
class Placement:
    """Where a run happens. It is no part of the run's identity."""

    out: Path | None = None  # by default under runs/, named after the config
    device: str = "auto"
    workers: int | None = None  # networks trained at once

    def __post_init__(self) -> None:
        if self.workers is not None:
            require_one_or_more("workers", self.workers)
