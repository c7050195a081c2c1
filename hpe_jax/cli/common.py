"""The flags, set-up and summary that commands share."""

import dataclasses
import typing
from pathlib import Path
from typing import Any

from absl import flags

from hpe_jax.cli.parsing import define, given
from hpe_jax.datasets.catalog import DATASETS, EULER_ORDERS, PROTOCOLS
from hpe_jax.errors import HpeError
from hpe_jax.experiments.configs import Data, Placement
from hpe_jax.files import user_path
from hpe_jax.models.architectures import BUNDLED
from hpe_jax.reports import tables
from hpe_jax.training.recipe import Recipe
from hpe_jax.training.recipes import RECIPES


def define_csv_flags(values: flags.FlagValues) -> None:
    define(values, "euler_order", "Of a CSV's angles; by default xyz.", choices=EULER_ORDERS)
    define(values, "angle_unit", "Of a CSV; by default degrees.", choices=("degrees", "radians"))


def define_data_flags(values: flags.FlagValues, default_protocol: str, many: bool = False) -> None:
    define(values, "dataset", f"The data; by default {Data.dataset}.", choices=DATASETS, many=True)
    about = "Its folder, archive or CSV; for several, in order with commas. Prima needs none."
    define(values, "source", about)
    define_csv_flags(values)
    define(
        values,
        "protocol",
        f"The split; by default {default_protocol}.",
        choices=PROTOCOLS,
        many=many,
    )
    define(values, "folds", "Which folds to run, such as 1,3; by default all.", int, many=True)
    define(values, "fold_count", f"How many folds kfold has; by default {Data.fold_count}.", int)
    define(values, "check_copies", "Keep near-copies from crossing a split, as by default.", bool)
    define_device(values)


def define_device(values: flags.FlagValues) -> None:
    define(values, "device", "auto (the default), cpu, gpu, or a numbered one such as gpu:1.")


def define_run_flags(values: flags.FlagValues, default_protocol: str, many: bool = False) -> None:
    define_data_flags(values, default_protocol, many)
    define(values, "out", "The run folder; by default under runs/, named by the config.", user_path)


def define_weights(values: flags.FlagValues, default: str, many: bool = False) -> None:
    about = f"A saved model's folder, such as runs/NAME/model, or {', '.join(BUNDLED)}; {default}."
    define(values, "weights", about, many=many)
    define_plugin(values)


def define_plugin(values: flags.FlagValues) -> None:
    define(values, "plugin", "Your Python file of OPTIMIZERS or NETWORKS.", user_path, many=True)


def define_training_flags(values: flags.FlagValues, many: bool) -> None:
    """Those of `train`. With `many`, each single-valued setting takes a list."""
    define_run_flags(values, Data.protocol, many)
    about = "Train on all of the data, and test on this."
    define(values, "test_dataset", about, choices=DATASETS, many=True)
    define(values, "test_source", "Its folder, archive or CSV.")
    define_weights(values, "by default none: training starts from scratch", many)
    define_recipe_flags(values, many)


def define_recipe_flags(values: flags.FlagValues, many: bool) -> None:
    about = "Score a fifth of the training groups, and leave the test faces unused."
    define(values, "validation", about, bool)
    define(values, "workers", "Networks trained at once; by default one a core or a GPU.", int)
    about = "A Dask scheduler's address, or `local` for a process a worker on this computer."
    define(values, "scheduler", about)
    about = "The defaults of all the flags below; by default the model's own."
    define(values, "recipe", about, choices=RECIPES, many=many)
    for field in dataclasses.fields(Recipe):
        kind: Any = next(iter(typing.get_args(field.type)), field.type)
        listed = many or typing.get_origin(field.type) is tuple
        define(
            values,
            field.name,
            field.metadata["help"],
            kind,
            field.metadata["choices"] or (),
            listed,
        )


def data(values: flags.FlagValues, **defaults: Any) -> Data:
    chosen = settings(values, Data)
    if "test_dataset" in chosen and (clash := chosen.keys() & {"protocol", "folds", "fold_count"}):
        raise HpeError(f"With --test_dataset all the data trains. Leave out --{min(clash)}.")
    if isinstance(chosen.get("protocol"), tuple):  # a sweep's list
        chosen["protocol"] = chosen["protocol"][0]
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
    from hpe_jax import compiling  # only now, when the flags are good, is JAX imported

    compiling.keep_compilations()


def format_table(table: tables.Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)


def print_summary(folder: Path, metrics: dict[str, Any]) -> None:
    for table in filter(None, (tables.angle_table(metrics), tables.class_table(metrics))):
        print(format_table(table))
    print(*tables.notes(metrics), f"Report: {folder / 'report.html'}", sep="\n")
