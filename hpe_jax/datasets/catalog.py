"""The facts about data sets that need none of their files."""

from typing import NamedTuple

RECORD_VERSION = "2.1.0"  # raise it when records change, and caches are made anew
PROTOCOLS = ("holdout", "subjects", "series", "kfold", "fifths", "all")
EULER_ORDERS = ("xyz", "yxz")
AFLW_TERMS = "Non-commercial research only, derived data included (AFLW, Koestinger et al. 2011)."


def _every_15(yaw: int, pitch: int, roll: int) -> dict[str, tuple[int, ...]]:
    limits = {"yaw": yaw, "pitch": pitch, "roll": roll}
    return {angle: tuple(range(-limit, limit + 1, 15)) for angle, limit in limits.items()}


class Dataset(NamedTuple):
    name: str
    opener: str  # the module in this package, and its function that gives a Source
    euler_order: str
    terms: str
    classes: dict[str, tuple[int, ...]] = _every_15(90, 60, 45)  # snapped to, for accuracy
    studio: bool = False  # few subjects, and no photo twice; the others are photos from anywhere
    # The standard box in sides of the set's own: its side, and how far its centre lies lower.
    box_style: tuple[float, float] = (1.0, 0.0)


DATASETS = {
    dataset.name: dataset
    for dataset in (
        Dataset(
            "synthetic",
            "synthetic.open_source",
            "yxz",
            "Rendered by hpe-jax. Free for any use.",
            studio=True,
        ),
        Dataset(
            "prima",
            "prima.open_source",
            "yxz",
            "Any purpose, citing Gourier, Hall and Crowley 2004, Estimating Face Orientation from "
            "Robust Detection of Salient Facial Features.",
            _every_15(90, 0, 45) | {"pitch": (-90, -60, -30, -15, 0, 15, 30, 60, 90)},
            studio=True,
            box_style=(1.12, 0.125),  # the median of a wild model's own boxes
        ),
        # Its eyes lie 30% down the box and 39% apart. In the standard box that is 20% and 44%.
        Dataset(
            "aflw",
            "aflw.open_source",
            "yxz",
            AFLW_TERMS,
            _every_15(90, 60, 15),
            box_style=(0.89, 0.065),
        ),
        Dataset(
            "afw",
            "afw.open_source",
            "yxz",
            "Flickr photos with no stated licence (Zhu and Ramanan 2012).",
            _every_15(90, 60, 15),
        ),
        Dataset("aflw2000", "fitted.open_aflw2000", "xyz", AFLW_TERMS),
        Dataset("300w_lp", "fitted.open_300w_lp", "xyz", "Research only (Zhu et al. 2016)."),
        Dataset("csv", "labels_csv.open_source", "xyz", "Those of the CSV's images and labels."),
    )
}
