"""`hpe-jax evaluate`."""

from absl import flags

from hpe_jax.cli import common
from hpe_jax.cli.parsing import define, given
from hpe_jax.geometry.angles import ANGLES


def define_flags(values: flags.FlagValues) -> None:
    common.define_weights(values, "by default wild")
    common.define_run_flags(values, "all: every face is scored")
    about = "The angles to score; by default all that both the model and the data have."
    define(values, "angles", about, choices=ANGLES, many=True)
    define(values, "batch_size", "Faces at a time; by default 64. It changes no score.", int)


def run(values: flags.FlagValues) -> None:
    weights, data = values.weights or "wild", common.data(values, protocol="all")
    common.keep_compilations()
    from hpe_jax.experiments.evaluate import evaluate

    options = given(values, ("angles", "batch_size"))
    common.print_summary(*evaluate(weights, data, common.placement(values), **options))
