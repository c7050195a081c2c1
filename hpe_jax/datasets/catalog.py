"""The facts about data sets that need none of their files."""

from typing import NamedTuple

RECORD_VERSION = "1.0.0"  # raise it when records change, and caches are made anew
PROTOCOLS = ("holdout", "subjects", "series", "kfold", "all")


class Dataset(NamedTuple):
    name: str  # also of the module in this package that reads it
    euler_order: str
    classes: dict[str, tuple[int, ...]]  # what each angle is snapped to for accuracy
    terms: str


def _every_15(limit: int) -> tuple[int, ...]:
    return tuple(range(-limit, limit + 1, 15))


DATASETS = {
    dataset.name: dataset
    for dataset in (
        Dataset(
            "synthetic",
            "yxz",
            {"yaw": _every_15(90), "pitch": _every_15(60), "roll": _every_15(45)},
            "Rendered by hpe-jax. Free for any use.",
        ),
        Dataset(
            "prima",
            "yxz",
            {"yaw": _every_15(90), "pitch": (-90, -60, -30, -15, 0, 15, 30, 60, 90)},
            "Any purpose, citing Gourier, Hall and Crowley 2004, Estimating Face Orientation from "
            "Robust Detection of Salient Facial Features.",
        ),
    )
}
