"""The tables and notes of a sweep, for the terminal, the page, CSV and LaTeX."""

import re
from typing import Any

import numpy as np

from hpe_jax.reports.tables import Table

Record = dict[str, Any]
_METRICS = {"mae": "MAE", "accuracy": "accuracy %", "class_accuracy": "class %"}
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}


def name_of(group: Record) -> str:
    named = ("model", "optimizer", "recipe", "protocol")
    parts = [str(v) if key in named else f"{key} {v}" for key, v in group["settings"].items()]
    return ", ".join(parts) or "ours"


def _table(rows: list[dict[str, str]]) -> Table:
    header = list(dict.fromkeys(column for row in rows for column in row))
    header = [column for column in header if any(row.get(column) for row in rows)]
    return [header, *([row.get(column, "") for column in header] for row in rows)]


def _scores(trials: list[Record], paper: Record) -> dict[str, str]:
    cells, summaries = {}, [row["metrics"] for row in trials if "metrics" in row]
    for metric, title in _METRICS.items():
        for angle in summaries[0].get(metric, ()) if summaries else ():
            cells[f"{angle} {title}"] = f"{np.mean([s[metric][angle] for s in summaries]):.2f}"
            cells[f"paper's {angle} {title}"] = str(paper.get(metric, {}).get(angle, ""))
    return cells


def ranking_table(record: Record) -> Table:
    rows, with_paper = [], "title" in record
    for number, group in enumerate(record["groups"], 1):
        row = {"rank": str(number), "setting": name_of(group), "error": "failed"}
        if group["error"] is not None:
            width = "" if group["interval"] is None else f" ± {group['interval']:.2f}"
            row["error"] = f"{group['error']:.2f}{width}"
        scores = _scores(group["trials"], group.get("published") or {})
        row |= {k: v for k, v in scores.items() if with_paper or "accuracy" not in k}
        row["within noise of"] = ", ".join(map(str, group["ties"]))
        if group["tuning"] and group["trials"]:
            row["rate"] = f"{group['trials'][0]['rate']:.3g}" + " (edge)" * group["at_edge"]
        for unit in ("steps", "seconds") if record["target"] is not None else ():
            value, digits = group[f"{unit}_to_target"], int(unit == "seconds")
            missed = "missed" if group["steps_to_target"] is None else ""
            row[f"{unit} to target"] = missed if value is None else f"{value:.{digits}f}"
        for status in ("diverged", "crashed"):
            count = sum(trial["status"] == status for trial in group["tuning"] + group["trials"])
            row[status] = str(count or "")
        rows.append(row)
    return _table(rows)


def trials_table(record: Record) -> Table:
    rows = []
    for group in record["groups"]:
        for stage in ("tuning", "trials"):
            for trial in group[stage]:
                row = {
                    "folder": trial["folder"],
                    **{k: str(v) for k, v in group["settings"].items()},
                }
                row["stage"] = ("tuning" if stage == "tuning" else "final") * bool(group["tuning"])
                row |= {
                    "rate": f"{trial['rate']:g}",
                    "seed": str(trial["seed"]),
                    "status": trial["status"],
                }
                row["error"] = f"{trial['error']:.3f}" if "error" in trial else ""
                rows.append(row | _scores([trial], {}) | {"message": trial.get("message", "")})
    return _table(rows)


def notes(record: Record) -> list[str]:
    data, seeds, groups = record["data"], record["settings"]["seed"], record["groups"]
    lines = [*record.get("notes", [])]
    faces = "validation" if data["validation"] else "test"
    lines.append(
        f"The error is the mean MAE in degrees on the {faces} faces, or for a classifier the per "
        "cent that is wrong."
    )
    if len(seeds) > 1:
        lines.append(
            f"± is the 95% interval over {len(seeds)} seeds. Two settings are within noise "
            "when that interval of their difference, seed by seed, holds zero."
        )
    elif len(groups) > 1:
        lines.append("With one seed the noise is unknown. Give --seed=0,1,2 to measure it.")
    if record["search"] == "fair":
        lines.append(
            f"Each setting had {len(groups[0]['tuning'])} rates, and the best on validation faces "
            "was run with fresh seeds. Curves are of validation faces. (edge) marks the end of a "
            "range."
        )
    elif record["search"] == "paper":
        lines.append("Each rate is that of 0.1 and its halvings whose training loss fell fastest.")
    elif len(groups) > 1 and not data["validation"] and "title" not in record:
        lines.append("To choose a setting, add --validation, which leaves the test faces unused.")
    if record["target"] is not None:
        lines.append(
            f"The target is an error of {record['target']:g} on the curves. Steps and seconds "
            "to it are medians over seeds, without compiling or scoring."
        )
    return lines


def as_latex(table: Table) -> str:
    def escape(cell: str) -> str:
        return re.sub(r"[\\~^<>|±&%$#_{}]", lambda m: _LATEX.get(m[0], f"\\{m[0]}"), cell)

    header, *rows = (" & ".join(map(escape, row)) + r" \\" for row in table)
    start = rf"\begin{{tabular}}{{rl{'r' * (len(table[0]) - 2)}}}"
    return "\n".join([start, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}", ""])
