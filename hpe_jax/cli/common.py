"""The flags, set-up and summary that commands share."""

import dataclasses
from pathlib import Path
from typing import Any

from absl import flags

from hpe_jax.cli.parsing import define, given, user_path
from hpe_jax.datasets.catalog import DATASETS, EULER_ORDERS, PROTOCOLS
from hpe_jax.errors import HpeError
from hpe_jax.experiments.configs import Data, Placement
from hpe_jax.files import cache_folder
from hpe_jax.models.architectures import BUNDLED
from hpe_jax.reports import tables


def define_csv_flags(values: flags.FlagValues) -> None:
    define(values, "euler_order", "Of a CSV's angles; by default xyz.", choices=EULER_ORDERS)
    define(values, "angle_unit", "Of a CSV; by default degrees.", choices=("degrees", "radians"))


def define_data_flags(values: flags.FlagValues, default_protocol: str) -> None:
    define(values, "dataset", f"The data; by default {Data.dataset}.", choices=DATASETS, many=True)
    about = "Its folder, archive or CSV; for several, in order with commas. Prima needs none."
    define(values, "source", about)
    define_csv_flags(values)
    define(values, "protocol", f"The split; by default {default_protocol}.", choices=PROTOCOLS)
    define(values, "folds", "Which folds to run, such as 1,3; by default all.", int, many=True)
    define(values, "fold_count", f"How many folds kfold has; by default {Data.fold_count}.", int)
    define(values, "check_copies", "Keep near-copies from crossing a split, as by default.", bool)
    define(values, "device", "auto (the default), cpu, gpu, or a numbered one such as gpu:1.")


def define_run_flags(values: flags.FlagValues, default_protocol: str) -> None:
    define_data_flags(values, default_protocol)
    define(values, "out", "The run folder; by default under runs/, named by the config.", user_path)


def define_weights(values: flags.FlagValues, default: str) -> None:
    about = f"A saved model's folder, such as runs/NAME/model, or {', '.join(BUNDLED)}; {default}."
    define(values, "weights", about)


def data(values: flags.FlagValues, **defaults: Any) -> Data:
    chosen = settings(values, Data)
    if "test_dataset" in chosen and (clash := chosen.keys() & {"protocol", "folds", "fold_count"}):
        raise HpeError(f"With --test_dataset all the data trains. Leave out --{min(clash)}.")
    names: dict[str, Any] = {
        key: ",".join(chosen[key]) for key in chosen.keys() & {"dataset", "test_dataset"}
    }
    return Data(**defaults | chosen | names)


def settings(values: flags.FlagValues, config: type) -> dict[str, Any]:
    """The flags that were given for the fields of a config."""
    return given(
        values, [field.name for field in dataclasses.fields(config) if field.name in values]
    )


def placement(values: flags.FlagValues) -> Placement:
    return Placement(**settings(values, Placement))


def keep_compilations() -> None:
    """Later runs skip compiling, in the cache folder unless the user has chosen a place."""
    import jax

    if not jax.config.jax_compilation_cache_dir:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def format_table(table: tables.Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)


def print_summary(folder: Path, metrics: dict[str, Any]) -> None:
    for table in filter(None, (tables.angle_table(metrics), tables.class_table(metrics))):
        print(format_table(table))
    print(*tables.notes(metrics), f"Report: {folder / 'report.html'}", sep="\n")
