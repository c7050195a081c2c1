"""The frozen config of a training. Every field is also a flag of `train`."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

from hpe_jax.errors import HpeError, require_choice, require_within
from hpe_jax.geometry.angles import ANGLES
from hpe_jax.models.architectures import ARCHITECTURES, BOUNDS, CHOICES, PRECISIONS
from hpe_jax.training.optimizers import OPTIMIZERS

_ROTATION_ONLY = ("turn", "tilt", "faceless", "consistency")


def _setting(default: Any, text: str, *, choices: Any = None, within: Any = None) -> Any:
    """A field with its help text, and the choices or inclusive bounds of its values."""
    about = {"help": text, "choices": choices, "within": within}
    return dataclasses.field(default=default, metadata=about)


@dataclass(frozen=True)
class Recipe:
    """The defaults are the `compact` recipe."""

    # The network and its outputs
    model: str = _setting("compact", "The network, which brings its recipe.", choices=ARCHITECTURES)
    angles: tuple[str, ...] = _setting(
        (), "The angles to learn; by default all that the data has.", choices=ANGLES
    )
    per_angle: bool = _setting(False, "Train a network for each angle, not one for all.")
    predicts: str = _setting(
        "angles",
        "Degrees, three classes an angle, both, or a rotation with a box and an uncertainty.",
        choices=CHOICES["predicts"],
    )
    activation: str = _setting(
        "linear", "Applied to the last layer.", choices=CHOICES["activation"]
    )
    ranges: tuple[float, ...] = _setting(
        (100.0, 100.0, 100.0),
        "Degrees of yaw, pitch and roll at an output of 1, or in the last bin.",
        within=BOUNDS["ranges"],
    )
    bins: int = _setting(
        41,
        "Give each angle as the median of this many bins; with 0, as one output.",
        within=BOUNDS["bins"],
    )
    class_edges: tuple[float, ...] = _setting(
        (-15.0, 15.0), "The centre class's lowest and highest angle.", within=BOUNDS["class_edges"]
    )
    mirror_average: bool = _setting(True, "Predict the mean of a face and its mirror image.")

    # The input
    framing: str = _setting(
        "standard",
        "Crop about the face's standard box, the data set's own box, or the image's centre.",
        choices=CHOICES["framing"],
    )
    margin: float = _setting(1.6, "The crop's side, in sides of the box.", within=BOUNDS["margin"])
    colour: str = _setting("grey", "The input's channels.", choices=CHOICES["colour"])
    pixel_scale: float = _setting(
        1 / 128, "Multiplies pixels less 127.", within=BOUNDS["pixel_scale"]
    )

    # The paper's filter
    min_box: float = _setting(
        0.0, "Leave out faces whose box has fewer pixels a side.", within=(0, 1e4)
    )
    within_ranges: bool = _setting(False, "Leave out faces with an angle beyond its range.")

    # Augmentation: each is drawn anew for every face, up to its setting
    mirror: bool = _setting(True, "Mirror half of the training faces.")
    zoom: float = _setting(0.3, "Largest change in the log of the crop's side.", within=(0, 1))
    shift: float = _setting(0.14, "Largest shift, in sides of the crop.", within=(0, 0.5))
    gamma: float = _setting(1.0, "Largest change in the log of gamma.", within=(0, 2))
    shading: float = _setting(0.5, "Largest change in brightness at an edge.", within=(0, 0.5))
    cutout: float = _setting(1.0, "Largest hidden rectangle, in sides of the crop.", within=(0, 1))
    turn: float = _setting(0.0, "Largest turn in the image's plane, in degrees.", within=(0, 180))
    tilt: float = _setting(
        0.0, "Largest turn out of that plane, by bending the picture, in degrees.", within=(0, 30)
    )
    ghost: float = _setting(0.0, "Largest share of another picture blended in.", within=(0, 0.5))
    blur: float = _setting(0.0, "Largest blur's sigma, in the crop's pixels.", within=(0, 16))
    darkness: float = _setting(0.0, "Largest fall in the log of brightness.", within=(0, 4))
    noise: float = _setting(0.0, "Largest noise's sigma, in grey levels.", within=(0, 128))
    backgrounds: bool = _setting(False, "Fill what lies outside the photo with other pictures.")
    faceless: float = _setting(0.0, "The share of pictures that show no face.", within=(0, 0.5))

    # The loss
    loss: str = _setting(
        "l1",
        "On angles: the mean absolute error, or half the sum of squares.",
        choices=("l1", "squares"),
    )
    bin_weight: float = _setting(0.15, "Of the bins' cross-entropy in the loss.", within=(0, 1e3))
    bin_blur: float = _setting(0.7, "Sigma, in bins, of the bell about a label.", within=(0.1, 100))
    class_weight: float = _setting(1.0, "Of the classes' cross-entropy.", within=(0, 1e3))
    centre_weight: float = _setting(
        1.0, "Of a face in the centre class, against one in another.", within=(0, 1e3)
    )
    box_weight: float = _setting(0.5, "Of a rotation network's box error.", within=(0, 1e3))
    landmark_weight: float = _setting(3.0, "Of its landmarks' error.", within=(0, 1e3))
    consistency: float = _setting(
        0.0, "Of the gap between two views of a face, which then fill a batch.", within=(0, 1e3)
    )
    l2: float = _setting(0.0, "Adds this times half the kernels' sum of squares.", within=(0, 1e3))
    dropout: float = _setting(0.0, "The share of values dropped.", within=(0, 0.99))

    # Optimisation
    optimizer: str = _setting("muon", "The optimiser.", choices=OPTIMIZERS)
    learning_rate: float | None = _setting(
        None, "The peak rate; by default the optimiser's own.", within=(0, 1e38)
    )
    weight_decay: float = _setting(0.25, "Decoupled decay, for adamw and muon.", within=(0, 1e3))
    schedule: str = _setting(
        "triangle",
        "The rate stays constant, or rises for 5% of the steps and then falls to zero.",
        choices=("constant", "triangle"),
    )
    steps: int | None = _setting(3000, "Batches to train each network on.", within=(1, 10**8))
    passes: int | None = _setting(
        None, "Passes over the training faces, in place of steps.", within=(1, 10**6)
    )
    batch_size: int = _setting(64, "Faces a step.", within=(1, 65536))
    init: str = _setting(
        "fan_in",
        "Kernels start normal with variance 1/inputs, normal, or cut at two sigma with the "
        "paper's random biases.",
        choices=("fan_in", "normal", "paper"),
    )
    init_scale: float = _setting(1.0, "Multiplies the initial kernels.", within=(0, 1e3))
    precision: str = _setting(
        "float32", "Of the factors in training's matrix products.", choices=PRECISIONS
    )
    seed: int = _setting(
        0, "Decides initial weights, batches and augmentation.", within=(0, 2**31 - 1)
    )

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            for item in value if isinstance(value, tuple) else [value]:
                _check(field, item)
        if len(self.ranges) != len(ANGLES):
            raise HpeError("ranges takes three numbers: yaw, pitch and roll.")
        if len(self.class_edges) != 2 or self.class_edges[0] > self.class_edges[1]:
            raise HpeError("class_edges takes two numbers, the lower first, such as -15,15.")
        low, high = self.class_edges
        if self.predicts in ("classes", "both") and self.mirror_average and low != -high:
            raise HpeError("Uneven class_edges have no mirror image. Add --nomirror_average.")
        if self.bins == 1 or (self.bins and self.activation != "linear"):
            raise HpeError(
                "Bins need --activation=linear and two or more of them. Or use --bins=0."
            )
        if self.predicts == "rotation" and (self.per_angle or self.activation != "linear"):
            raise HpeError("A rotation needs --noper_angle and --activation=linear.")
        if self.predicts != "rotation" and (
            named := [n for n in _ROTATION_ONLY if getattr(self, n)]
        ):
            raise HpeError(f"{named[0]} needs --predicts=rotation, as in --recipe=wild.")
        if self.consistency and self.batch_size % 2:
            raise HpeError("consistency pairs views of a face. Give an even --batch_size.")
        if (self.steps is None) == (self.passes is None):
            raise HpeError("Give either steps or passes.")

    @property
    def rate(self) -> float:
        default = OPTIMIZERS[self.optimizer].default_rate
        return default if self.learning_rate is None else self.learning_rate

    def step_count(self, training_faces: int) -> int:
        return self.steps or (self.passes or 0) * math.ceil(training_faces / self.batch_size)


def _check(field: dataclasses.Field[Any], value: Any) -> None:
    choices, within = field.metadata["choices"], field.metadata["within"]
    if choices:
        require_choice(field.name, value, choices)
    if within and value is not None:
        require_within(field.name, value, *within)
