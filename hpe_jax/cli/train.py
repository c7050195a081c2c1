"""`hpe-jax train`."""

import dataclasses
import typing

from absl import flags

from hpe_jax.cli import common
from hpe_jax.cli.parsing import define
from hpe_jax.datasets.catalog import DATASETS
from hpe_jax.experiments.configs import Data
from hpe_jax.training.recipe import Recipe
from hpe_jax.training.recipes import RECIPES, make_recipe, recipe_for_weights


def define_flags(values: flags.FlagValues) -> None:
    common.define_run_flags(values, Data.protocol)
    define(
        values,
        "test_dataset",
        "Train on all of the data, and test on this.",
        choices=DATASETS,
        many=True,
    )
    define(values, "test_source", "Its folder, archive or CSV.")
    common.define_weights(values, "by default none: training starts from scratch")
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
    data, placement = common.data(values), common.placement(values)
    changes, start = common.settings(values, Recipe), None
    if values.weights is None:
        recipe = make_recipe(values.recipe, data.dataset, **changes)
    else:
        from hpe_jax.models.saved import load_model

        start = load_model(values.weights)
        spec = dataclasses.asdict(start.model.spec)
        recipe = recipe_for_weights(spec, values.recipe, data.dataset, **changes)
    common.keep_compilations()
    from hpe_jax.experiments.train import train

    common.print_summary(*train(recipe, data, placement, start))
