"""`hpe-jax sweep`."""

import dataclasses
import typing
from pathlib import Path
from typing import Any

from absl import flags

from hpe_jax.cli import common
from hpe_jax.cli.parsing import define, given
from hpe_jax.experiments.configs import SEARCHES, Sweep
from hpe_jax.training.recipe import Recipe


def define_search(values: flags.FlagValues) -> None:
    about = "How each setting's rate is chosen, on validation faces; by default none."
    define(values, "search", about, choices=SEARCHES)


def define_flags(values: flags.FlagValues) -> None:
    define_search(values)
    define(values, "trials", f"Rates in a fair search; by default {Sweep.trials}.", int)
    define(values, "target", "Report the steps and seconds to this error.", float)
    common.define_training_flags(values, many=True)


def listed_settings(values: flags.FlagValues) -> dict[str, tuple[Any, ...]]:
    """A setting that is itself a list, such as --angles, is one value."""
    whole = [f.name for f in dataclasses.fields(Recipe) if typing.get_origin(f.type) is tuple]
    others = given(values, [name for name in ("protocol", "weights", "recipe") if name in values])
    lists = others | common.settings(values, Recipe)
    return {name: (value,) if name in whole else value for name, value in lists.items()}


def print_ranking(folder: Path, record: dict[str, Any]) -> int:
    """Gives the exit status: divergence is a result, but a crash is not."""
    from hpe_jax.reports import sweep_tables

    print(common.format_table(sweep_tables.ranking_table(record)))
    print(*sweep_tables.notes(record), f"Report: {folder / 'report.html'}", sep="\n")
    rows = (row for group in record["groups"] for row in group["tuning"] + group["trials"])
    return int(any(row["status"] == "crashed" for row in rows))


def run(values: flags.FlagValues) -> int:
    options = given(values, ("search", "trials", "target"))
    config = Sweep(common.data(values), listed_settings(values), **options)
    placement = common.placement(values)
    common.keep_compilations()
    from hpe_jax.experiments.sweep import sweep

    return print_ranking(*sweep(config, placement))
