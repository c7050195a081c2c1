"""`hpe-jax label`."""

from absl import flags

from hpe_jax.cli import common
from hpe_jax.cli.parsing import define, given
from hpe_jax.errors import HpeError
from hpe_jax.files import user_path


def define_flags(values: flags.FlagValues) -> None:
    define(values, "source", "A CSV with AFLW's 21 landmarks.", user_path)
    common.define_csv_flags(values)
    define(values, "teacher", "The ONNX file of an opentrack network; by default none.", user_path)
    define(values, "out", "A new CSV, with whole rotations and standard boxes.", user_path)


def run(values: flags.FlagValues) -> None:
    if values.source is None or values.out is None:
        raise HpeError("Give --source the CSV with landmarks, and --out a new CSV.")
    from hpe_jax.labelling.label import label

    options = given(values, ("teacher", "euler_order", "angle_unit"))
    labelled, left_out = label(values.source, values.out, **options)
    print(f"{labelled:,} model-labelled faces are in {values.out}, in xyz order.")
    if left_out:
        print(f"Faces left out because their landmarks are too few or fit no face: {left_out:,}.")
