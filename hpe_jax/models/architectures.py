"""Each network's sizes, by name. Saved models refer to these names, so an entry never changes."""

from dataclasses import dataclass

PRECISIONS = ("float32", "bfloat16")  # that every network can run in
BUNDLED = ("wild", "prima")  # the trained models in hpe_jax/weights


@dataclass(frozen=True)
class Pooled:
    channels: tuple[int, ...]
    hidden: tuple[int, ...]
    response_norm: bool = True


@dataclass(frozen=True)
class Residual:
    channels: tuple[int, ...]
    depths: tuple[int, ...]  # residual convolutions in each stage
    hidden: int


ARCHITECTURES: dict[str, Pooled | Residual] = {
    "compact": Residual((32, 64, 96), (1, 2, 2), 128),
    # B is from the authors' checkpoint. A, C and D are inferred from the paper's parameter counts.
    "A": Pooled((64, 128), (128,)),
    "B": Pooled((64, 128, 256), (256,)),
    "C": Pooled((64, 128), (256, 256)),
    "D": Pooled((64, 128, 256), (512, 512)),
    "A_small": Pooled((32, 64), (128,)),
    "A_tiny": Pooled((16, 32), (64,)),
    "nine_class": Pooled((64, 128, 256), (256,), response_norm=False),
}
