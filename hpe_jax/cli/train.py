"""`hpe-jax train`."""

import dataclasses
import typing

from absl import flags

from hpe_jax.cli import common
from hpe_jax.cli.parsing import define
from hpe_jax.experiments.configs import Data
from hpe_jax.training.recipes import RECIPES, Recipe, make_recipe


def define_flags(values: flags.FlagValues) -> None:
    common.define_run_flags(values, Data.protocol)
    define(
        values, "workers", "Networks trained at once; by default one a core, or 16 on a GPU.", int
    )
    about = "The defaults of all the flags below; by default the model's own."
    define(values, "recipe", about, choices=RECIPES)
    for field in dataclasses.fields(Recipe):
        kind: typing.Any = next(iter(typing.get_args(field.type)), field.type)
        many = typing.get_origin(field.type) is tuple
        choices = field.metadata["choices"] or ()
        define(values, field.name, field.metadata["help"], kind, choices, many)


def run(values: flags.FlagValues) -> None:
    data, placement = Data(**common.settings(values, Data)), common.placement(values)
    recipe = make_recipe(values.recipe, data.dataset, **common.settings(values, Recipe))
    common.keep_compilations()
    from hpe_jax.experiments.train import train

    common.print_summary(*train(recipe, data, placement))
