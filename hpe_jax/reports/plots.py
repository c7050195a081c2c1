"""The plots of runs and benchmarks, each as a PNG in a data address."""

import base64
import io
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

Picture = dict[str, str]  # a title and an address
_SCORE_TITLES = {"rmse": "RMSE, degrees", "class_accuracy": "class accuracy, %"}
_SIDES = {"train": ("training faces", "tab:blue"), "test": ("test faces", "tab:orange")}


def new_axes(title: str, across: str, up: str = "") -> Axes:
    axes = Figure(figsize=(5, 3.7)).add_axes((0.15, 0.14, 0.83, 0.77))
    axes.set(title=title, xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    axes.locator_params("x", nbins=6)  # more would crowd step numbers of five digits
    return axes


def picture(axes: Axes) -> Picture:
    buffer = io.BytesIO()
    axes.figure.savefig(buffer, format="png", dpi=130)  # type: ignore[union-attr]
    address = "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
    return {"title": axes.get_title(), "address": address}


def _lines(axes: Axes, series: dict[tuple[str, str], list[list[Any]]]) -> Picture:
    """Each (label, colour) has a line of (step, value) points for every fold."""
    for (label, colour), folds in series.items():
        for number, points in enumerate(folds):
            name = label if number == 0 else None
            marker = "." if len(points) <= 10 else None
            alpha = max(len(folds) ** -0.5, 0.3)
            axes.plot(*np.transpose(points), color=colour, label=name, marker=marker, alpha=alpha)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    return picture(axes)


def curve_plots(curves: list[dict[str, Any]]) -> list[Picture]:
    losses: dict[tuple[str, str], list[list[Any]]] = {}
    scores: dict[str, dict[tuple[str, str], list[list[Any]]]] = {}
    networks = list(dict.fromkeys(curve["network"] for curve in curves))
    for curve in curves:
        style = curve["network"], f"C{2 + networks.index(curve['network'])}"
        losses.setdefault(style, []).append(curve["loss"])
        for side, style in _SIDES.items():
            for metric, values in curve["scores"][0][side].items():
                for angle in values if metric in _SCORE_TITLES else ():
                    points = [(at["step"], at[side][metric][angle]) for at in curve["scores"]]
                    title = f"{angle} {_SCORE_TITLES[metric]}"
                    scores.setdefault(title, {}).setdefault(style, []).append(points)
    plots = {"training loss": losses, **scores} if curves else {}
    return [_lines(new_axes(title, "step"), series) for title, series in plots.items()]


def _heat_map(
    axes: Axes, values: np.ndarray, columns: list[Any], rows: list[Any], colours: str, top: float
) -> Picture:
    axes.imshow(values, cmap=colours, vmin=0, vmax=top, aspect="auto")
    axes.set_xticks(range(len(columns)), map(str, columns), fontsize=8)
    axes.set_yticks(range(len(rows)), map(str, rows), fontsize=8)
    for row, column in np.argwhere(values >= 0.5).tolist():
        value = values[row, column]
        ink = "white" if value > 0.6 * top else "black"
        axes.text(column, row, f"{value:.0f}", ha="center", va="center", color=ink, fontsize=8)
    return picture(axes)


def confusion_plots(tables: dict[str, Any]) -> list[Picture]:
    plots = []
    for name, table in tables.items():
        counts, classes = np.array(table["counts"]), table["classes"]
        shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        axes = new_axes(f"{name}, % of each true class", "predicted", "true")
        plots.append(_heat_map(axes, shares, classes, classes, "Blues", 100))
    return plots


def grid_plots(grid: dict[str, Any]) -> list[Picture]:
    """Laid out as the heads look in a picture: up at the top, and +yaw at the left."""
    plots = []
    for name, cells in grid["errors"].items():
        values = np.array(cells, float)[::-1, ::-1]
        axes, top = new_axes(name, "true yaw", "true pitch"), max(np.nanmax(values), 1)
        plots.append(
            _heat_map(axes, values, grid["yaw"][::-1], grid["pitch"][::-1], "Oranges", top)
        )
    return plots


def throughput_plots(cases: list[dict[str, Any]]) -> list[Picture]:
    """A line over batch sizes for each network, or a bar where there is one size."""
    panels: dict[str, dict[str, dict[int, float]]] = {}
    for case in cases:
        if "error" not in case:
            panel = panels.setdefault("{mode}, {precision}, {device}".format(**case), {})
            panel.setdefault(case["model"], {})[case["batch_size"]] = case["frames_per_second"]
    colours = {name: f"C{n}" for n, name in enumerate(dict.fromkeys(c["model"] for c in cases))}
    plots = []
    for title, speeds in panels.items():
        sizes = sorted(set().union(*speeds.values()))
        if len(sizes) == 1:
            axes = new_axes(f"{title}, batch {sizes[0]}", "frames a second")
            widths = [each[sizes[0]] for each in speeds.values()]
            axes.bar_label(
                axes.barh(list(speeds), widths, color=[colours[n] for n in speeds]),
                fmt="%.0f",
                padding=2,
            )
            axes.set(position=(0.2, 0.14, 0.72, 0.77), ylim=(len(speeds) - 0.5, -0.5))
        else:
            axes = new_axes(title, "batch size", "frames a second")
            for name, each in speeds.items():
                axes.loglog(list(each), list(each.values()), ".-", color=colours[name], label=name)
            axes.set_xticks(sizes, map(str, sizes))
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
            axes.yaxis.set_major_formatter("{x:,.0f}")
            axes.minorticks_off()
            axes.set_position((0.18, 0.14, 0.58, 0.77))
            axes.legend(frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
        plots.append(picture(axes))
    return plots
