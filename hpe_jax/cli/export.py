"""`hpe-jax export`."""

from pathlib import Path

from absl import flags

from hpe_jax.cli import common
from hpe_jax.cli.parsing import define
from hpe_jax.files import user_path


def define_flags(values: flags.FlagValues) -> None:
    common.define_weights(values, "by default wild")
    define(values, "out", "The ONNX file; by default model.onnx.", user_path)


def run(values: flags.FlagValues) -> None:
    from hpe_jax.inference.export import export

    out = values.out or Path("model.onnx")
    terms = export(values.weights or "wild", out)
    print(f"Wrote {out}. Its metadata describes its input and outputs.\nTerms: {terms}")
