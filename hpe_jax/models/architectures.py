"""Each network's sizes, by name. Saved models refer to these names, so an entry never changes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

PRECISIONS = ("float32", "bfloat16")  # that every network can run in
CHOICES = {  # of a model's description
    "predicts": ("angles", "classes", "both", "rotation"),
    "activation": ("linear", "sigmoid", "tanh"),
    "framing": ("standard", "box", "centre"),
    "colour": ("grey", "bgr"),
}
BOUNDS = {
    "ranges": (1, 180),
    "bins": (0, 1000),
    "class_edges": (-180, 180),
    "margin": (0.5, 2),
    "pixel_scale": (1e-4, 1),
}
BUNDLED = ("wild", "wild_large", "prima")  # the trained models in hpe_jax/weights


@dataclass(frozen=True)
class Pooled:
    channels: tuple[int, ...]
    hidden: tuple[int, ...]
    response_norm: bool = True


@dataclass(frozen=True)
class Residual:
    channels: tuple[int, ...]
    depths: tuple[int, ...]  # residual convolutions in each stage
    hidden: tuple[int]


@dataclass(frozen=True)
class Custom:
    build: Callable[[int], Any]  # a plugin's Flax module, from its count of outputs


ARCHITECTURES: dict[str, Pooled | Residual | Custom] = {
    "compact": Residual((32, 64, 96), (1, 2, 2), (128,)),
    "large": Residual((64, 128, 256), (3, 4, 4), (256,)),
    # B is from the authors' checkpoint. A, C and D are inferred from the paper's parameter counts.
    "A": Pooled((64, 128), (128,)),
    "B": Pooled((64, 128, 256), (256,)),
    "C": Pooled((64, 128), (256, 256)),
    "D": Pooled((64, 128, 256), (512, 512)),
    "A_small": Pooled((32, 64), (128,)),
    "A_tiny": Pooled((16, 32), (64,)),
    "nine_class": Pooled((64, 128, 256), (256,), response_norm=False),
}


def kernel_shapes(
    layout: Pooled | Residual, side: int, channels: int, outputs: int
) -> dict[str, tuple[int, ...]]:
    """Each layer's kernel, first to last. Its bias is as long as its last axis."""
    shapes: dict[str, tuple[int, ...]] = {}
    if isinstance(layout, Pooled):
        for number, width in enumerate(layout.channels, 1):
            shapes[f"conv{number}"], channels, side = (3, 3, channels, width), width, side // 2
    else:
        shapes["stem"] = (16 * channels, layout.channels[0])
        channels, side = layout.channels[0], side >> (len(layout.channels) + 1)
        for stage, (width, depth) in enumerate(zip(layout.channels, layout.depths, strict=True), 1):
            names = [f"conv{stage}_{number}" for number in range(1, depth + 1)]
            for name in [f"down{stage}"] * (stage > 1) + names:
                shapes[name], channels = (3, 3, channels, width), width
    inputs = side * side * channels
    for number, width in enumerate(layout.hidden, 1):
        shapes[f"dense{number}"], inputs = (inputs, width), width
    return shapes | {"output": (inputs, outputs)}
