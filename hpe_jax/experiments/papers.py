"""Each table and figure of the two papers, as a sweep at the paper's own budget."""

from typing import Any, NamedTuple

from hpe_jax.evaluation import published

SIX = ("adadelta", "adagrad", "adam", "rmsprop", "sgd", "momentum")
NETWORKS = ("A", "B", "C", "D")


class Experiment(NamedTuple):
    title: str
    dataset: str
    protocol: str  # or the data set that tests
    settings: dict[str, tuple[Any, ...]]
    published: published.Figures  # by the values of the settings that vary
    note: str = ""


def _prima(**settings: tuple[Any, ...]) -> dict[str, tuple[Any, ...]]:
    return {"recipe": ("paper",), "model": ("A",), "optimizer": ("adam",)} | settings


def _aflw(**settings: tuple[Any, ...]) -> dict[str, tuple[Any, ...]]:
    return {"recipe": ("paper_aflw",), "model": ("B",), "optimizer": ("rmsprop",)} | settings


_RATES = "The paper does not give the rates that its search chose. Add --search=paper to repeat it."
_NO_FIGURES = "The paper gives no figures for this."
EXPERIMENTS = {
    "table1": Experiment(
        "Table 1, figures 5 and 6: six optimisers on Prima",
        "prima", "subjects", _prima(optimizer=SIX), published.TABLE_1, _RATES,
    ),
    "table2": Experiment(
        "Table 2: known subjects of Prima",
        "prima", "series", _prima(), {"": published.SIZES["series"]["A"]},
    ),
    "table2_unknown": Experiment(
        "Table 2, figures 8 to 10: unknown subjects of Prima, with curves and confusion tables",
        "prima", "subjects", _prima(model=("A", "A_small")), published.SIZES["subjects"],
    ),
    "networks": Experiment(
        "Figure 7: networks A to D on Prima",
        "prima", "subjects", _prima(model=NETWORKS), published.NETWORKS,
        "B's published figures are A's plus the differences in the paper's discussion.",
    ),
    "sizes": Experiment(
        "Smaller versions of A on unknown subjects of Prima",
        "prima", "subjects", _prima(model=("A", "A_small", "A_tiny")), published.SIZES["subjects"],
    ),
    "sizes_known": Experiment(
        "Smaller versions of A on known subjects of Prima",
        "prima", "series", _prima(model=("A", "A_small", "A_tiny")), published.SIZES["series"],
    ),
    "dropout": Experiment(
        "Dropout on Prima", "prima", "subjects", _prima(dropout=(0.0, 0.25, 0.5)), {}, _NO_FIGURES
    ),
    "mirroring": Experiment(
        "Augmentation by mirroring, on Prima",
        "prima", "subjects", _prima(mirror=(False, True)), {}, f"{_NO_FIGURES} It saw no gain.",
    ),
    "table3": Experiment(
        "Table 3, figures 12 and 15: six optimisers on AFLW",
        "aflw", "kfold", _aflw(model=("A",), optimizer=SIX, steps=(20_000,)),
        published.TABLE_3, _RATES,
    ),
    "networks_aflw": Experiment(
        "Figures 13 and 14: networks A to D on AFLW, with confusion tables",
        "aflw", "kfold", _aflw(model=NETWORKS), published.NETWORKS_AFLW,
    ),
    "table4": Experiment(
        "Table 4: trained on AFLW and tested on AFW",
        "aflw", "afw", _aflw(angles=(("yaw",),), seed=(0, 1, 2, 3, 4)), published.TABLE_4,
    ),
    "augmentation": Experiment(
        "Augmentation by mirroring and shifting, trained on AFLW and tested on AFW",
        "aflw", "afw", _aflw(angles=(("yaw",),), mirror=(False, True), shift=(0.0, 0.1)), {},
        f"{_NO_FIGURES} Shifts helped with a detector's boxes. It gives no size for them.",
    ),
    "nine_class": Experiment(
        "The nine-class report, scored on its training data as the report does",
        "prima", "all", {"recipe": ("nine_class",)}, {"": published.NINE_CLASS},
    ),
}  # fmt: skip
ALIASES = {
    **dict.fromkeys(("figure5", "figure6"), "table1"),
    **dict.fromkeys(("figure8", "figure9", "figure10", "curves", "confusion"), "table2_unknown"),
    **dict.fromkeys(("figure12", "figure15"), "table3"),
    **dict.fromkeys(("figure13", "figure14"), "networks_aflw"),
    "figure7": "networks",
}
