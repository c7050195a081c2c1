"""The learning rates that a search tries for one setting, and how it chooses among them."""

import math
from typing import Any

import numpy as np

from hpe_jax.evaluation.ranking import Row
from hpe_jax.experiments.configs import Sweep

TUNING_SEED = 1000  # far from the seeds that a choice is then run with
FRESH_SEEDS = (0, 1, 2, 3, 4)
_WATCHED_STEPS, _HALVINGS = 1000, 12
_SPAN = 30.0  # a fair search reaches this factor above and below an optimiser's default rate


def rate_count(sweep: Sweep) -> int:
    return {"none": 0, "paper": _HALVINGS + 1, "fair": sweep.trials}[sweep.search]


def tuning_settings(sweep: Sweep, default_rate: float, steps: int) -> list[dict[str, Any]]:
    if sweep.search == "paper":
        watched = {"seed": TUNING_SEED, "steps": min(steps, _WATCHED_STEPS), "passes": None}
        return [watched | {"learning_rate": 0.1 / 2**n} for n in range(rate_count(sweep))]
    from scipy.stats import qmc

    # The same points for every optimiser, and more trials keep the earlier ones. The first is
    # the middle of the range, which is the default rate.
    points = qmc.Sobol(1, scramble=False).random_base2(math.ceil(math.log2(sweep.trials)))[:, 0]
    factors = _SPAN ** (1 - 2 * ((points[: sweep.trials] + 0.5) % 1))
    rates = (float(f"{default_rate * factor:.3g}") for factor in factors)
    return [{"seed": TUNING_SEED, "learning_rate": rate} for rate in rates]


def choose(sweep: Sweep, rows: list[Row]) -> Row | None:
    """By the lowest validation error; in the paper's search, by the fastest fall of the loss."""
    finished = [row for row in rows if row["status"] == "finished"]
    if sweep.search == "paper":
        return min(finished, key=lambda row: np.mean(row["curves"]["loss"], 0)[1], default=None)
    return min(finished, key=lambda row: row["error"], default=None)
