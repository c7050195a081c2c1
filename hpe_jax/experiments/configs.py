"""What a run is a function of. This module imports nothing heavy."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hpe_jax.datasets.catalog import DATASETS
from hpe_jax.errors import HpeError, require_choice, require_one_or_more, require_within
from hpe_jax.files import user_path


@dataclass(frozen=True)
class Data:
    """The faces, and how they are split."""

    dataset: str = "synthetic"  # one, or several with commas between them
    source: str | Path | None = None  # likewise, for those that have files
    test_dataset: str | None = None  # in place of a protocol
    test_source: str | Path | None = None
    euler_order: str | None = None  # of a CSV
    angle_unit: str | None = None  # of a CSV
    check_copies: bool = True
    protocol: str = "holdout"
    folds: tuple[int, ...] = ()  # which to run, from 1; by default all
    fold_count: int = 5  # of protocol kfold
    validation: bool = False  # score a fifth of the training groups, and not the test faces

    def __post_init__(self) -> None:
        pairs = pair_sources(self.dataset, self.source)
        if self.test_dataset:
            pairs += pair_sources(self.test_dataset, self.test_source)
        elif self.test_source:
            raise HpeError("Name the data in --test_source with --test_dataset.")
        if (self.euler_order or self.angle_unit) and "csv" not in dict(pairs):
            raise HpeError("euler_order and angle_unit are for a CSV. Other data sets have theirs.")

    def absolute(self) -> "Data":
        """For a process with another working folder."""

        def whole(datasets: str | None, sources: str | Path | None) -> str | None:
            if not (datasets and sources):
                return None
            pairs = (
                pair for pair in pair_sources(datasets, sources) if pair != ("synthetic", None)
            )
            return ",".join(str(path.absolute()) if path else "" for _, path in pairs)

        test_source = whole(self.test_dataset, self.test_source)
        return replace(self, source=whole(self.dataset, self.source), test_source=test_source)


def pair_sources(datasets: str, sources: str | Path | None) -> list[tuple[str, Path | None]]:
    """Each data set with its source. The path of a lone one may hold commas."""
    names = datasets.split(",")
    for name in names:
        require_choice("dataset", name, DATASETS)
    with_files = [name for name in names if name != "synthetic"] or names[:1]
    paths = str(sources).split(",") if len(with_files) > 1 else [str(sources)]
    if sources is None:
        return [(name, None) for name in names]
    if len(paths) != len(with_files):
        raise HpeError(f"Give a source for each of {', '.join(with_files)}, with commas between.")
    places = iter(user_path(path) if path else None for path in paths)
    return [(name, next(places, None) if name in with_files else None) for name in names]


@dataclass(frozen=True)
class Placement:
    """Where a run happens. It is no part of the run's identity."""

    out: Path | None = None  # by default under runs/, named after the config
    device: str = "auto"
    workers: int | None = None  # networks trained at once
    scheduler: str | None = None  # Dask's address, or `local`
    data_parallel: bool = False  # split each batch among all devices
    coordinator: str | None = None  # HOST:PORT of the first of several data-parallel processes
    processes: int = 1
    process_id: int = 0

    def __post_init__(self) -> None:
        if self.workers is not None:
            require_one_or_more("workers", self.workers)
        if (self.processes > 1) != bool(self.coordinator):
            raise HpeError("Give --coordinator=HOST:PORT, --processes and --process_id together.")
        require_within("process_id", self.process_id, 0, self.processes - 1)
        if self.scheduler and (self.data_parallel or self.coordinator):
            raise HpeError("A run is either data-parallel or on a --scheduler. Choose one.")


SEARCHES = ("none", "paper", "fair")


@dataclass(frozen=True)
class Sweep:
    """The product of some lists of settings. The flags of `sweep` explain the rest."""

    data: Data
    settings: dict[str, tuple[Any, ...]]  # by a recipe's field, `recipe`, `weights` or `protocol`
    search: str = "none"
    trials: int = 8
    target: float | None = None

    def __post_init__(self) -> None:
        require_choice("search", self.search, SEARCHES)
        require_within("trials", self.trials, 2, 1000)
        if self.search != "none" and "learning_rate" in self.settings:
            raise HpeError("A search chooses the rate. Leave out --learning_rate or --search.")
