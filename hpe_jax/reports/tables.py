"""The tables of a run, as text cells. The terminal and the page show the same ones."""

from typing import Any

Table = list[list[str]]  # the first row is the header

_ANGLE_METRICS = {
    "mae": "MAE",
    "std": "SD",
    "rmse": "RMSE",
    "accuracy": "accuracy %",
    "within_15": "within 15 %",
    "within_one_class": "within a class %",
}
_COUNTS = {
    "copies_joined": "Faces with a near-copy in another group, kept on one side with it: {:,}.",
    "copies_dropped": "Training faces dropped for a near-copy among the test faces: {:,}.",
    "filtered": "Test faces left out by the recipe's filter: {:,}.",
}
_CLASS_TITLES = {"yaw": "pan (yaw)", "pitch": "tilt (pitch)"}


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def angle_table(metrics: dict[str, Any]) -> Table:
    columns = {title: metrics[name] for name, title in _ANGLE_METRICS.items() if name in metrics}
    if "mae" in (paper := metrics.get("published") or {}):
        columns |= {"paper's MAE": paper["mae"], "paper's accuracy %": paper["accuracy"]}
    rows = [[a, *(_number(column.get(a)) for column in columns.values())] for a in metrics["mae"]]
    return [["angle", *columns], *rows] if rows else []


def class_table(metrics: dict[str, Any]) -> Table:
    rows = []
    for source, suffix in ((metrics, ""), (metrics.get("published") or {}, ", the report's")):
        for name, accuracy in source.get("class_accuracy", {}).items():
            each = [f"{k} {value:.1f}" for k, value in source["per_class_accuracy"][name].items()]
            rows.append(
                [_CLASS_TITLES.get(name, name) + suffix, _number(accuracy), ", ".join(each)]
            )
    return [["classes", "accuracy %", "of each class"], *rows] if rows else []


def breakdown_table(parts: dict[str, dict[str, Any]], title: str) -> Table:
    """A row for each fold or group, where there are several."""
    titles = {"mae": "MAE", "std": "SD", "accuracy": "accuracy %", "class_accuracy": "class %"}
    cells = {
        part: {
            f"{angle} {heading}": _number(value)
            for name, heading in titles.items()
            for angle, value in summary.get(name, {}).items()
        }
        for part, summary in parts.items()
    }
    header = list(dict.fromkeys(column for row in cells.values() for column in row))
    rows = [
        [part, str(parts[part]["count"]), *(row.get(column, "") for column in header)]
        for part, row in cells.items()
    ]
    return [[title, "faces", *header], *rows] if len(rows) > 1 else []


def notes(metrics: dict[str, Any]) -> list[str]:
    lines = [f"{metrics['count']:,} faces scored. Errors are in degrees."]
    if "geodesic" in metrics:
        mean, whole = sum(metrics["mae"].values()) / 3, metrics["geodesic"]
        lines.append(
            f"The mean of the MAEs is {mean:.2f}, and the whole rotation's is {whole:.2f}."
        )
    if "coverage" in metrics:
        radius, share = metrics["uncertainty"], metrics["coverage"]
        lines.append(f"The uncertainty (median {radius:.1f}) holds {share:.1f}% of the true poses.")
    lines += [text.format(metrics[name]) for name, text in _COUNTS.items() if name in metrics]
    for name in metrics.get("overlaps", []):
        lines.append(
            f"The weights were trained on crops of {name}'s photos: this is no test score."
        )
    if seen := metrics.get("seen_in_training"):
        lines.append(f"The weights were trained on {seen:,} of these faces: this is no test score.")
    if paper := metrics.get("published"):
        lines.append(f"Published figures: {paper['source']}.")
    return lines
