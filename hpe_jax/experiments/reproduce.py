"""Runs one of the papers' experiments, and says how its budget and data differ from theirs."""

import dataclasses
from pathlib import Path
from typing import Any

from hpe_jax.datasets import prima
from hpe_jax.errors import HpeError
from hpe_jax.experiments.batches import Planner
from hpe_jax.experiments.configs import Data, Placement, Sweep
from hpe_jax.experiments.papers import EXPERIMENTS, Experiment
from hpe_jax.experiments.run_folder import claim
from hpe_jax.experiments.sweep import SweepPlan, SweepResult, plan_sweep, run_sweep, write_sweep

_HOW_TO_GET = {
    "aflw": "AFLW as aflw/ (its authors at TU Graz give it on request), or 3DDFA's crops of it as "
    "aflw_crops/labels.csv",
    "afw": "AFW as afw/ (Zhu and Ramanan's AFW.zip)",
}
_CROPS = (
    "The data are 3DDFA's crops of AFLW, not AFLW itself: about 16,000 faces and not 20,869, 120 "
    "pixels wide, with other boxes, and mostly without pitch and roll for the paper's filter."
)


def _missing(name: str, source: Path | None) -> HpeError:
    where = f"{source} does not hold it" if source else "Give --source a folder that holds it"
    return HpeError(f"This needs {_HOW_TO_GET[name]}. {where}. See datasets/{name}.md.")


def find_data(experiment: Experiment, source: Path | None) -> Data:
    """`source` holds a folder for each data set. For Prima alone it may be Prima, or None."""
    if source and not source.exists():
        raise HpeError(f"There is no {source}.")
    inside = {p.name.lower(): p for p in source.iterdir()} if source and source.is_dir() else {}
    if experiment.dataset == "prima":
        return Data("prima", inside.get("prima", source), protocol=experiment.protocol)
    if "aflw" in inside:
        data = Data("aflw", inside["aflw"])
    elif "aflw_crops" in inside:
        data = Data("csv", inside["aflw_crops"] / "labels.csv", euler_order="yxz")
    else:
        raise _missing("aflw", source)
    if experiment.protocol != "afw":
        return dataclasses.replace(data, protocol=experiment.protocol)
    if "afw" not in inside:
        raise _missing("afw", source)
    return dataclasses.replace(data, test_dataset="afw", test_source=inside["afw"])


def _differences(experiment: Experiment, plan: SweepPlan, paper: SweepPlan) -> list[str]:
    ours, theirs = plan.finals[0][0].run, paper.finals[0][0].run
    counts = {
        "steps": (ours.steps, theirs.steps),
        "folds": (len(ours.split.folds), len(theirs.split.folds)),
        "seeds": (len(plan.seeds), len(paper.seeds)),
        "angles": (len(ours.recipe.angles), len(theirs.recipe.angles)),
    }
    found = [f"{a:,} of its {b:,} {name}" for name, (a, b) in counts.items() if a != b]
    for name, values in plan.config.settings.items():
        counted = name in ("steps", "passes", "seed", "angles")
        if not counted and values != experiment.settings.get(name):
            found.append(f"{name} {', '.join(map(str, values))}")
    if experiment.dataset == "prima" and ours.split.training.digest != prima.COMPLETE_DIGEST:
        found.append("other files than the whole of Prima")
    found += ["validation faces"] * ours.data.validation
    return found + ["the crops"] * (ours.data.dataset == "csv")


def reproduce(
    name: str,
    source: Path | None,
    placement: Placement,
    changes: dict[str, tuple[Any, ...]],
    search: str = "none",
    **split: Any,
) -> SweepResult:
    """`changes` to the settings, and `folds` or `validation`, make a smaller or another run."""
    experiment, folder = EXPERIMENTS[name], placement.out or Path("runs/reproduce")
    data, planner = find_data(experiment, source), Planner(folder / "trials", placement.device)
    config = Sweep(dataclasses.replace(data, **split), experiment.settings | changes, search)
    plan, paper = plan_sweep(config, planner), plan_sweep(Sweep(data, experiment.settings), planner)
    differences = _differences(experiment, plan, paper)
    budget = "This is the paper's protocol, at its full budget."
    if differences:
        budget = f"This is not the paper's protocol. It has {'; '.join(differences)}."
    with claim(folder, {"command": "reproduce"}, ""):
        record = run_sweep(plan, planner, placement)
        record["title"] = experiment.title
        record["notes"] = [
            budget,
            *filter(None, [_CROPS * (data.dataset == "csv"), experiment.note]),
        ]
        varied = [n for n, values in experiment.settings.items() if len(values) > 1 and n != "seed"]
        for group in record["groups"]:
            settings = {n: values[0] for n, values in config.settings.items()} | group["settings"]
            own = experiment.settings
            fixed = {"model", "optimizer"} & own.keys() - set(varied)
            if all(settings[name] in own[name] for name in fixed):
                key = ",".join(str(settings[name]) for name in varied)
                group["published"] = experiment.published.get(key)
        write_sweep(folder / name, record, folder / "trials")
    return SweepResult(folder / name, record)
