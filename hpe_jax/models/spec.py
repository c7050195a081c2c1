"""A model: what it takes in, which networks it has, and what kind of outputs they give."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hpe_jax.geometry.angles import columns
from hpe_jax.geometry.crop import Crop
from hpe_jax.models.pose import POSE_OUTPUTS

Params = Any  # a Flax tree of arrays


@dataclass(frozen=True)
class ModelSpec:
    """Everything but the weights. The recipe's fields of these names explain them."""

    network: str
    crop: Crop
    angles: tuple[str, ...]
    euler_order: str
    per_angle: bool
    predicts: str
    activation: str
    ranges: tuple[float, ...]
    bins: int
    class_edges: tuple[float, ...]
    mirror_average: bool

    @property
    def networks(self) -> dict[str, tuple[str, ...]]:
        """Each network's name, and the angles that it gives."""
        if self.per_angle:
            return {angle: (angle,) for angle in self.angles}
        return {"joint": self.angles}

    @property
    def gives_angles(self) -> bool:
        return self.predicts != "classes"

    @property
    def gives_classes(self) -> bool:
        return self.predicts in ("classes", "both")

    @property
    def gives_pose(self) -> bool:
        return self.predicts == "rotation"

    @property
    def answer_order(self) -> str:
        """Of the angles that users get. Another order would spill them into a missing angle."""
        return "xyz" if len(self.angles) == 3 else self.euler_order

    def output_count(self, angles: tuple[str, ...]) -> int:
        if self.gives_pose:
            return POSE_OUTPUTS
        return len(angles) * (max(self.bins, 1) * self.gives_angles + 3 * self.gives_classes)

    def output_scale(self, angles: tuple[str, ...]) -> tuple[np.ndarray, float]:
        """Degrees per unit of activated output, and the output that means zero degrees."""
        ranges = np.array(self.ranges, np.float32)[columns(angles)]
        return (2 * ranges, 0.5) if self.activation == "sigmoid" else (ranges, 0.0)


@dataclass(frozen=True)
class Model:
    spec: ModelSpec
    params: dict[str, Params]  # by network name
