"""`hpe-jax calibrate`."""

from absl import flags

from hpe_jax.cli import common
from hpe_jax.cli.parsing import define
from hpe_jax.errors import HpeError
from hpe_jax.files import user_path


def define_flags(values: flags.FlagValues) -> None:
    common.define_weights(values, "by default wild")
    common.define_data_flags(values, "all")
    define(values, "out", "A new folder for the calibrated model.", user_path)


def run(values: flags.FlagValues) -> None:
    if values.out is None:
        raise HpeError("Give --out a new folder for the calibrated model.")
    data = common.data(values, protocol="all")
    common.keep_compilations()
    from hpe_jax.experiments.calibrate import calibrate

    factor = calibrate(values.weights or "wild", data, values.out, values.device or "auto")
    print(f"The uncertainty is now {factor:.2f} times what it was, in {values.out}.")
