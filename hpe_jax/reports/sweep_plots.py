"""The plots of a sweep. A setting has one colour in all of them."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hpe_jax.reports.plots import Picture, new_axes, picture
from hpe_jax.reports.sweep_tables import Record, name_of

_MOST_LINES, _MOST_RANKS = 10, 30
_CURVES = {
    "held_out": "error on held-out faces",
    "train": "error on training faces",
    "loss": "training loss",
}


def _finished(rows: list[Record]) -> list[Record]:
    return [row for row in rows if row["status"] == "finished"]


def _label(group: Record) -> str:
    return name_of(group)[-40:].replace("$", r"\$")


def _with_legend(axes: Axes) -> Picture:
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    if high < 8 * low:  # a log axis could have no tick in much of so short a range
        axes.set_yscale("linear")
    else:
        shown = "25" if high < 300 * low else ""
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(lambda y, _: f"{y:g}" if f"{y:e}"[0] in shown else "")
    axes.grid(alpha=0.25, which="both")
    axes.legend(
        fontsize=8, framealpha=0.6, ncols=1 + (len(axes.get_legend_handles_labels()[0]) > 5)
    )
    return picture(axes)


def ranking_plots(record: Record) -> list[Picture]:
    groups = [group for group in record["groups"] if group["error"] is not None][:_MOST_RANKS]
    if len(groups) < 2:
        return []
    axes = new_axes("ranking", "error: each seed, their mean and its interval")
    for number, group in enumerate(groups):
        errors, colour = [row["error"] for row in _finished(group["trials"])], f"C{number}"
        axes.plot(errors, [number] * len(errors), ".", color=colour, alpha=0.4)
        axes.errorbar(
            group["error"], number, xerr=group["interval"], fmt="D", color=colour, capsize=4
        )
    axes.set_yticks(range(len(groups)), map(_label, groups), fontsize=8)
    left = min(0.06 + 0.014 * max(len(_label(group)) for group in groups), 0.55)
    axes.set(position=(left, 0.14, 0.97 - left, 0.77), ylim=(len(groups) - 0.5, -0.5))
    axes.grid(alpha=0.25)
    return [picture(axes)]


def curve_plots(record: Record) -> list[Picture]:
    plots, groups = [], [g for g in record["groups"] if g["error"] is not None][:_MOST_LINES]
    for kind, title in _CURVES.items() if groups else ():
        axes = new_axes(title, "step")
        for number, group in enumerate(groups):
            lines = np.array([row["curves"][kind] for row in _finished(group["trials"])])
            steps, values, colour = lines[0, :, 0], lines[..., 1], f"C{number}"
            axes.plot(steps, values.mean(axis=0), color=colour, label=_label(group))
            axes.fill_between(steps, values.min(0), values.max(0), color=colour, alpha=0.2, lw=0)
        if kind == "held_out" and record["target"] is not None:
            axes.axhline(record["target"], color="black", linestyle=":")
        plots.append(_with_legend(axes))
    return plots


def rate_plots(record: Record) -> list[Picture]:
    """Of a search's trials, or of a sweep that lists rates."""
    lines: dict[str, dict[float, list[Any]]] = {}
    for group in record["groups"]:
        others = {key: value for key, value in group["settings"].items() if key != "learning_rate"}
        for row in group["tuning"] or group["trials"]:
            line = lines.setdefault(_label({"settings": others}), {})
            line.setdefault(row["rate"], []).append(row.get("error", np.nan))
    lines = {name: line for name, line in lines.items() if len(line) > 1}
    if not any(np.isfinite(e).any() for line in lines.values() for e in line.values()):
        return []
    axes = new_axes("sensitivity to the rate", "learning rate", "error")
    for number, (name, line) in enumerate(list(lines.items())[:_MOST_LINES]):
        rates, errors = np.array([(rate, np.mean(line[rate])) for rate in sorted(line)]).T
        axes.semilogx(rates, errors, ".-", color=f"C{number}", label=name)
        failed, top = rates[np.isnan(errors)], axes.get_xaxis_transform()
        axes.plot(failed, [0.98] * len(failed), "x", color=f"C{number}", transform=top)
        if len(failed):
            axes.set_xlabel("learning rate; a cross marks one that failed")
    return [_with_legend(axes)]
