"""report.html: one file with no scripts or outside pictures."""

from pathlib import Path
from typing import Any

import jinja2
from etils.epy import lazy_imports

from hpe_jax.files import read_json, write_file
from hpe_jax.geometry.angles import ANGLES
from hpe_jax.reports import bench_tables, tables

with lazy_imports():  # Matplotlib is slow to import, and only the end of a run needs it
    from hpe_jax.reports import plots

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("hpe_jax.reports", "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def _listed(setting: Any) -> str:
    return ", ".join(map(_listed, setting)) if isinstance(setting, list) else str(setting)


_TEMPLATES.filters["listed"] = _listed


def write_report(folder: Path) -> None:
    config, metrics = read_json(folder / "config.json"), read_json(folder / "metrics.json")
    trained = config["command"] == "train"
    write_page(
        folder / "report.html",
        "run.html",
        config=config,
        network=config["recipe"]["model"] if trained else config["weights"]["network"],
        angles=ANGLES,
        notes=tables.notes(metrics),
        scores=[tables.angle_table(metrics), tables.class_table(metrics)],
        folds=tables.breakdown_table(metrics["folds"], "fold"),
        groups=tables.breakdown_table(metrics["groups"], "group"),
        curves=plots.curve_plots(read_json(folder / "curves.json")) if trained else [],
        confusion=plots.confusion_plots(metrics["confusion"]),
        grid=plots.grid_plots(metrics["pose_grid"]),
        worst=read_json(folder / "worst_faces.json"),
    )


def write_bench_report(path: Path, record: dict[str, Any]) -> None:
    write_page(
        path,
        "bench.html",
        machine=bench_tables.describe_machine(record),
        plots=plots.throughput_plots(record["cases"]),
        speeds=bench_tables.speed_table(record),
        layers=bench_tables.layer_tables(record),
    )


def write_page(path: Path, template: str, **values: Any) -> None:
    write_file(path, _TEMPLATES.get_template(template).render(**values))
