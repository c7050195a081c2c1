"""`hpe-jax train`."""

import dataclasses

from absl import flags

from hpe_jax.cli import common
from hpe_jax.cli.parsing import define
from hpe_jax.training.recipe import Recipe
from hpe_jax.training.recipes import make_recipe, recipe_for_weights


def define_flags(values: flags.FlagValues) -> None:
    common.define_training_flags(values, many=False)
    define(values, "data_parallel", "Split each batch among all the devices.", bool)
    define(values, "coordinator", "And among processes: HOST:PORT, where the first one listens.")
    define(values, "processes", "How many of them there are.", int)
    define(values, "process_id", "Which of them this is, from 0.", int)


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

    if result := train(recipe, data, placement, start):
        common.print_summary(*result)
