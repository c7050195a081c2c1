"""The named recipes, and which one a model, a data set or a saved model brings."""

import dataclasses
from typing import Any

from hpe_jax.errors import HpeError, require_choice
from hpe_jax.models.architectures import ARCHITECTURES, Pooled
from hpe_jax.training.recipe import Recipe

_AS_PUBLISHED = Recipe(
    per_angle=True,
    bins=0,
    mirror_average=False,
    margin=1.0,
    mirror=False,
    zoom=0.0,
    shift=0.0,
    gamma=0.0,
    shading=0.0,
    cutout=0.0,
    optimizer="adam",
    weight_decay=0.0,
    schedule="constant",
)

_PAPER = dataclasses.replace(
    _AS_PUBLISHED,
    model="A",
    framing="box",
    activation="sigmoid",
    ranges=(90.0, 90.0, 90.0),
    colour="bgr",
    pixel_scale=1.0,
    loss="squares",
    l2=5e-4,
    dropout=0.5,
    steps=20_000,
    init="paper",
    init_scale=0.1,
)

_WILD = Recipe(
    predicts="rotation",
    bins=0,
    margin=1.15,
    zoom=0.2,
    shift=0.135,
    gamma=0.7,
    shading=0.3,
    cutout=0.5,
    turn=50.0,
    blur=1.5,
    darkness=1.0,
    noise=8.0,
    backgrounds=True,
    faceless=0.03,
    steps=8000,
    weight_decay=0.1,
)

RECIPES = {
    "compact": Recipe(),
    "wild": _WILD,
    "fine_tune": dataclasses.replace(_WILD, steps=600, learning_rate=0.002),
    "paper": _PAPER,
    "paper_aflw": dataclasses.replace(
        _PAPER,
        framing="standard",
        activation="tanh",
        ranges=(100.0, 45.0, 25.0),
        min_box=64.0,
        within_ranges=True,
        optimizer="rmsprop",
        steps=30_000,
    ),
    # The report gives no crop size, pixel scale, kernel size or rate: those are our choices.
    "nine_class": dataclasses.replace(
        _AS_PUBLISHED,
        model="nine_class",
        angles=("yaw", "pitch"),
        predicts="classes",
        activation="tanh",
        framing="centre",
        steps=None,
        passes=100,
        batch_size=256,
        init="normal",
        init_scale=0.5,
    ),
    "nine_class_compact": Recipe(
        angles=("yaw", "pitch"), predicts="both", class_weight=0.4, centre_weight=3.0
    ),
}

# Where a recipe differs on one data set.
_ON_DATASET: dict[tuple[str, str], dict[str, Any]] = {
    # The heads are many and their labels exact, so little augmentation and few steps will do.
    ("compact", "synthetic"): {
        "steps": 1000,
        "zoom": 0.1,
        "shift": 0.06,
        "cutout": 0.4,
        "gamma": 0.6,
        "shading": 0.3,
        "margin": 1.5,
    },
    # Prima's labels lie on a grid, which a sharp bell lets the network learn.
    ("compact", "prima"): {"bin_blur": 0.3, "framing": "box"},
    ("nine_class_compact", "prima"): {"bin_blur": 0.3, "framing": "box"},
}

# Where an optimiser's own rate does not converge. Tanh is four times as steep as a sigmoid.
_RATES = {("paper_aflw", "sgd"): 0.0008, ("paper_aflw", "momentum"): 0.00005}


def make_recipe(
    name: str | None = None, dataset: str = "", start: Any = None, **changes: Any
) -> Recipe:
    """The named recipe, or else the one that `model` brings, with some fields changed.

    `start` is the ModelSpec of weights to fine-tune.
    """
    if start is not None:
        name, changes = _for_weights(dataclasses.asdict(start), name, changes)
    if name is None:
        model, paper = changes.get("model", "compact"), "paper" + "_aflw" * (dataset == "aflw")
        usual = paper if isinstance(ARCHITECTURES.get(model), Pooled) else "compact"
        name = str(model) if model in RECIPES else usual
    require_choice("recipe", name, RECIPES)
    optimizer = changes.get("optimizer", RECIPES[name].optimizer)
    if optimizer != RECIPES[name].optimizer:  # a recipe's rate is for its own optimiser
        changes = {"learning_rate": _RATES.get((name, optimizer))} | changes
    if changes.keys() & {"steps", "passes"}:
        changes = {"steps": None, "passes": None} | changes
    return dataclasses.replace(RECIPES[name], **_ON_DATASET.get((name, dataset), {}) | changes)


def _for_weights(
    spec: dict[str, Any], name: str | None, changes: dict[str, Any]
) -> tuple[str | None, dict[str, Any]]:
    """A saved model's spec decides the network, its input and its outputs."""
    fixed = {key: value for key, value in (spec | spec["crop"]).items() if hasattr(Recipe, key)}
    fixed["model"], free = spec["network"], ("angles", "mirror_average")
    for key in sorted(changes.keys() & fixed.keys() - set(free)):
        if changes[key] != fixed[key]:
            raise HpeError(f"These weights have {key} {fixed[key]}. Leave out --{key}.")
    if spec["predicts"] == "rotation":  # it learns from whichever angles the data has
        name, fixed["angles"] = name or "fine_tune", ()
    elif name is None and spec["activation"] == "tanh" and spec["predicts"] == "angles":
        name = "paper_aflw"
    return name, fixed | changes
