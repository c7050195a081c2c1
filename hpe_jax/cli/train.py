"""`hpe-jax train`."""

from absl import flags

from hpe_jax.cli import common
from hpe_jax.cli.parsing import define
from hpe_jax.training.recipe import Recipe
from hpe_jax.training.recipes import make_recipe


def define_flags(values: flags.FlagValues) -> None:
    common.define_training_flags(values, many=False)
    define(values, "data_parallel", "Split each batch among all the devices.", bool)
    define(values, "coordinator", "And among processes: HOST:PORT, where the first one listens.")
    define(values, "processes", "How many of them there are.", int)
    define(values, "process_id", "Which of them this is, from 0.", int)


def run(values: flags.FlagValues) -> None:
    data, placement = common.data(values), common.placement(values)
    start = None
    if values.weights is not None:
        from hpe_jax.models.saved import load_model

        start = load_model(values.weights)
    changes = common.settings(values, Recipe)
    recipe = make_recipe(values.recipe, data.dataset, start and start.model.spec, **changes)
    common.keep_compilations()
    from hpe_jax.experiments.train import train

    if result := train(recipe, data, placement, start):
        common.print_summary(*result)
