"""A sweep's report.html, and its tables as CSV and LaTeX, all from sweep.json and its trials."""

import os
from pathlib import Path
from urllib.parse import quote

from etils.epy import lazy_imports

from hpe_jax.files import read_json, write_csv, write_file
from hpe_jax.reports import sweep_tables
from hpe_jax.reports.page import write_page

with lazy_imports():
    from hpe_jax.reports import plots, sweep_plots


def write_sweep_report(folder: Path, trials: Path) -> None:
    record = read_json(folder / "sweep.json")
    tables = {
        "ranking": sweep_tables.ranking_table(record),
        "trials": sweep_tables.trials_table(record),
    }
    for name, table in tables.items():
        write_csv(folder / f"{name}.csv", table)
    write_file(folder / "ranking.tex", sweep_tables.as_latex(tables["ranking"]))
    best = [row for row in record["groups"][0]["trials"] if row["status"] == "finished"][:1]
    confusion = (read_json(trials / row["folder"] / "metrics.json")["confusion"] for row in best)
    write_page(
        folder / "report.html",
        "sweep.html",
        record=record,
        notes=sweep_tables.notes(record),
        overview=sweep_plots.ranking_plots(record) + sweep_plots.rate_plots(record),
        curves=sweep_plots.curve_plots(record),
        confusion=plots.confusion_plots(next(confusion, {})),
        trials_folder=quote(Path(os.path.relpath(trials, folder)).as_posix()),
        **tables,
    )
