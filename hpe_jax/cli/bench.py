"""`hpe-jax bench`."""

from pathlib import Path

from absl import flags

from hpe_jax.benchmarks.config import MODES, Bench
from hpe_jax.benchmarks.records import load_record
from hpe_jax.cli import common
from hpe_jax.cli.parsing import define
from hpe_jax.errors import HpeError
from hpe_jax.files import user_path
from hpe_jax.models.architectures import ARCHITECTURES, PRECISIONS
from hpe_jax.reports import bench_tables


def define_flags(values: flags.FlagValues) -> None:
    define(values, "model", "The networks; by default all.", choices=ARCHITECTURES, many=True)
    define(values, "mode", "What to time; by default both.", choices=MODES, many=True)
    about = "Such as 1,16,256,1024; by default 64, and for inference 1 too."
    define(values, "batch_size", about, int, many=True)
    define(values, "precision", "By default float32.", choices=PRECISIONS, many=True)
    define(values, "device", "Such as cpu,gpu:1; by default one of each kind present.", many=True)
    define(values, "repeats", f"Turns that each case takes; by default {Bench.repeats}.", int)
    define(values, "seconds", f"The least length of a turn; by default {Bench.seconds}.", float)
    define(values, "profile", "Also time each layer, and save traces.", bool)
    define(values, "out", "A new folder for the result; by default under runs/.", user_path)
    about = "Two saved results, such as runs/before,runs/after, to compare in place of timing."
    define(values, "compare", about, user_path, many=True)


def run(values: flags.FlagValues) -> None:
    if values.compare:
        _compare(values.compare)
        return
    bench = Bench(**common.settings(values, Bench))
    import jax

    from hpe_jax.benchmarks.suite import run_bench

    jax.config.update("jax_enable_compilation_cache", False)  # or compile times would be false
    folder, record = run_bench(bench, values.out)
    for table in (bench_tables.speed_table(record), *bench_tables.layer_tables(record)):
        print(common.format_table(table), end="\n\n")
    print(bench_tables.describe_machine(record), f"Report: {folder / 'report.html'}", sep="\n")


def _compare(paths: tuple[Path, ...]) -> None:
    if len(paths) != 2:
        raise HpeError("--compare takes two results, such as runs/before,runs/after.")
    records = [load_record(path) for path in paths]
    if not (table := bench_tables.comparison_table(*records)):
        raise HpeError(f"{paths[0]} and {paths[1]} have no case in common.")
    print(common.format_table(table), end="\n\n")
    for path, record in zip(paths, records, strict=True):
        print(f"{path}: {bench_tables.describe_machine(record)}")
