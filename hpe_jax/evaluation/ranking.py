"""Ranks settings over their seeds, and says which differences are within noise."""

import itertools
from typing import Any

import numpy as np

Row = dict[str, Any]  # one trial, as in sweep.json
Group = dict[str, Any]  # one setting: its `trials`, a seed each, and its `tuning` trials
CONFIDENCE = 0.95


def error_of(summary: dict[str, Any]) -> float:
    """The mean MAE; of a classifier alone, the per cent that it gets wrong."""
    if summary.get("mae"):
        return float(np.mean(list(summary["mae"].values())))
    return 100 - float(
        np.mean([v for k, v in summary["class_accuracy"].items() if k != "direction"])
    )


def interval(values: list[float]) -> float | None:
    """Half the width of Student's interval for the mean."""
    from scipy import stats

    if len(values) < 2:
        return None
    return float(stats.t.ppf((1 + CONFIDENCE) / 2, len(values) - 1) * stats.sem(values))


def steps_to(target: float, curve: list[list[float]]) -> float:
    """Where a curve of steps and errors first reaches the target; infinite if it never does."""
    if curve[0][1] <= target:
        return curve[0][0]
    for (step, error), (later, less) in itertools.pairwise(curve):
        if less <= target:
            return step + (later - step) * (error - target) / (error - less)
    return np.inf


def _finite_median(values: list[float]) -> float | None:
    return float(median) if values and np.isfinite(median := np.median(values)) else None


def _summarise(group: Group, target: float | None) -> Group:
    finished = [row for row in group["trials"] if row["status"] == "finished"]
    errors = [row["error"] for row in finished]
    summary: Group = {
        "error": float(np.mean(errors)) if errors else None,
        "interval": interval(errors),
    }
    summary["failed"] = len(group["trials"]) - len(finished)
    if target is not None:  # a failed trial is a miss
        steps = [steps_to(target, row["curves"]["held_out"]) for row in finished]
        seconds = [
            n * (row["step_seconds"] or np.nan) for n, row in zip(steps, finished, strict=True)
        ]
        misses = [np.inf] * summary["failed"]
        summary["steps_to_target"] = _finite_median(steps + misses)
        summary["seconds_to_target"] = _finite_median(seconds + misses)
    if group["tuning"] and group["trials"]:
        rates = [row["rate"] for row in group["tuning"]]
        summary["at_edge"] = group["trials"][0]["rate"] in (min(rates), max(rates))
    return group | summary


def _within_noise(one: Group, other: Group) -> bool | None:
    """Paired by seed, which fixes the initial weights and the batches. None with too few seeds."""
    errors = [{r["seed"]: r["error"] for r in g["trials"] if "error" in r} for g in (one, other)]
    gaps = [
        errors[0][seed] - errors[1][seed] for seed in sorted(errors[0].keys() & errors[1].keys())
    ]
    return None if (width := interval(gaps)) is None else bool(abs(np.mean(gaps)) <= width)


def rank(groups: list[Group], target: float | None) -> list[Group]:
    """Best first, and those with a failed seed after those with none. `ties` are ranks."""
    ranked = sorted(
        (_summarise(group, target) for group in groups),
        key=lambda group: (group["error"] is None, group["failed"] > 0, group["error"] or 0),
    )
    for group in ranked:
        others = ((n, other) for n, other in enumerate(ranked, 1) if other is not group)
        group["ties"] = [number for number, other in others if _within_noise(group, other)]
    return ranked
