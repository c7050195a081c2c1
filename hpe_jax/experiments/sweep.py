"""Compares settings: their product, with or without a search for each one's rate."""

import dataclasses
import itertools
import logging
import math
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hpe_jax.errors import HpeError
from hpe_jax.evaluation.ranking import Row, rank
from hpe_jax.experiments import searches, trials
from hpe_jax.experiments.batches import Planned, Planner, Settings, run_batch
from hpe_jax.experiments.cluster import Workers, open_workers
from hpe_jax.experiments.configs import Placement, Sweep
from hpe_jax.experiments.progress import duration
from hpe_jax.experiments.run_folder import FORMAT, claim
from hpe_jax.files import write_json
from hpe_jax.reports.sweeps import write_sweep_report

MOST_TRIALS = 10_000
_REPORT_SECONDS = 5  # roughly, to score a trial and draw its report
_log = logging.getLogger(__name__)


class SweepResult(NamedTuple):
    folder: Path
    record: dict[str, Any]


def sweep(config: Sweep, placement: Placement) -> SweepResult:
    """The same call resumes, and a wider one in the same folder runs only what is new."""
    data = config.data
    folder = placement.out or Path("runs", f"sweep-{data.dataset.replace(',', '+')}")
    planner = Planner(folder / "trials", placement.device)
    plan = plan_sweep(config, planner)
    with claim(folder, {"command": "sweep"}, ""):
        record = run_sweep(plan, planner, placement)
        write_sweep(folder, record, folder / "trials")
    return SweepResult(folder, record)


def write_sweep(folder: Path, record: dict[str, Any], trials: Path) -> None:
    write_json(folder / "sweep.json", {"format": FORMAT, **record})
    write_sweep_report(folder, trials)


class SweepPlan(NamedTuple):
    config: Sweep
    seeds: tuple[int, ...]
    finals: list[list[Planned]]  # for each setting, a run a seed; a search will change their rate
    tuning: list[list[Planned]]  # for each setting, a run a rate


def plan_sweep(config: Sweep, planner: Planner) -> SweepPlan:
    """Checks every combination before any of them trains."""
    lists = {name: tuple(dict.fromkeys(values)) for name, values in config.settings.items()}
    seeds = lists.pop("seed", searches.FRESH_SEEDS if config.search == "fair" else (0,))
    searched = searches.rate_count(config)
    if (size := math.prod(map(len, lists.values())) * (len(seeds) + searched)) > MOST_TRIALS:
        raise HpeError(f"That is {size:,} trials, and a sweep has up to {MOST_TRIALS:,}.")
    if searched and searches.TUNING_SEED in seeds:
        raise HpeError(f"Seed {searches.TUNING_SEED} is the search's own. Give other seeds.")
    validation = dataclasses.replace(config.data, validation=True)
    data = validation if config.search == "fair" else config.data
    plan = SweepPlan(config, seeds, [], [])
    for values in itertools.product(*lists.values()):
        settings: Settings = dict(zip(lists, values, strict=True))
        plan.finals.append([planner(data, settings | {"seed": seed}) for seed in seeds])
        if searched:
            run = plan.finals[-1][0].run
            tried = searches.tuning_settings(config, run.recipe.rate, run.steps)
            plan.tuning.append([planner(validation, settings | each) for each in tried])
    return plan


def _announce(batch: list[Planned], workers: Workers) -> None:
    left, folds = [], []
    for each in batch:
        if unfinished := each.folds_left:
            left.append(each)
            folds += [(each, each.run.steps_left(each.trial.folder, fold)) for fold in unfinished]
    total = f"{sum(steps for _, steps in folds):,}"
    _log.info("Trials: %d. Still to train: %d, with %s steps.", len(batch), len(left), total)

    def kind(each: Planned) -> tuple[Any, ...]:
        return each.run.recipe.model, each.run.recipe.batch_size, each.run.recipe.precision

    samples = {kind(each): each.trial for each in reversed(left)}
    paces, busy = {}, min(workers.size, len(folds))
    for key, trial in samples.items():  # on all the workers at once, as they slow each other
        probes = [workers.pool.submit(trials.step_seconds, trial) for _ in range(busy)]
        if not any(probe.exception() for probe in probes):
            paces[key] = max(probe.result() for probe in probes)
    if paces:  # a trial that crashes will say so itself
        seconds = [steps * paces.get(kind(each), 0) for each, steps in folds]
        shared = (sum(seconds) + len(left) * _REPORT_SECONDS) / busy
        _log.info(
            "That is about %s, %d at a time, and any compiling. Ctrl-C stops it, and the same "
            "command resumes.",
            *(duration(max(shared, *seconds)), busy),
        )


def run_sweep(plan: SweepPlan, planner: Planner, placement: Placement) -> dict[str, Any]:
    config, started = plan.config, time.monotonic()
    everything = list(itertools.chain(*plan.tuning, *plan.finals))
    tasks, finals = sum(len(each.run.split.folds) for each in everything), plan.finals
    tuning: list[list[Row]] = [[] for _ in finals]
    with open_workers(placement, tasks) as workers:
        _announce(everything, workers)
        if plan.tuning:
            tuning = _run_groups(plan.tuning, workers, test=False)
            winners = [searches.choose(config, rows) for rows in tuning]
            finals = [
                [planner(e.run.data, e.settings | {"learning_rate": best["rate"]}) for e in group]
                if best
                else []
                for group, best in zip(finals, winners, strict=True)
            ]
        fair = config.search == "fair"
        results = _run_groups(finals, workers, test=fair and not config.data.validation)
    target = config.target
    if target is None and fair and any(winners):  # fixed before the fresh seeds are looked at
        ends = [best["curves"]["held_out"][-1][1] for best in winners if best]
        target = round(float(np.median(ends)), 2)
    varied = [n for n, values in config.settings.items() if len(set(values)) > 1 and n != "seed"]
    groups = [
        {
            "settings": {name: group[0].settings[name] for name in varied},
            "trials": rows,
            "tuning": tried,
        }
        for group, rows, tried in zip(plan.finals, results, tuning, strict=True)
    ]
    return {
        "data": everything[-1].run.split.described | {"validation": config.data.validation},
        "settings": config.settings | {"seed": plan.seeds},
        "search": config.search,
        "target": target,
        "workers": workers.size,
        "seconds": round(time.monotonic() - started, 1),
        "groups": rank(groups, target),
    }


def _run_groups(groups: list[list[Planned]], workers: Workers, test: bool) -> list[list[Row]]:
    rows = iter(run_batch(list(itertools.chain(*groups)), workers, test))
    return [list(itertools.islice(rows, len(group))) for group in groups]
