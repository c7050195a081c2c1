"""The optimisers. To add one, add an entry to OPTIMIZERS.

The paper's six follow TensorFlow 1, which its authors ran, and not Optax's defaults.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from etils.epy import lazy_imports

with lazy_imports():  # so that --help can list the table without loading JAX
    import jax
    import optax


class Optimizer(NamedTuple):
    default_rate: float
    # From the step's rate, a traced scalar, and the recipe's weight decay.
    build: Callable[[Any, float], optax.GradientTransformation]


def _tensorflow_adam(rate: Any, _: float) -> optax.GradientTransformation:
    """TensorFlow adds epsilon before the second moment's bias correction; Optax adds it after."""
    scale = optax.inject_hyperparams(optax.scale_by_adam, ("b1", "b2", "eps_root"))
    return optax.chain(
        scale(b1=0.9, b2=0.999, eps=lambda done: 1e-8 / (1 - 0.999 ** (done + 1)) ** 0.5),
        optax.scale_by_learning_rate(rate),
    )


def _hidden_kernels(params: Any) -> Any:
    """Marks the kernels that Muon treats as matrices. First and last layers are left to Adam."""

    def dimensions(path: tuple[Any, ...], leaf: jax.Array) -> Any:
        if leaf.ndim < 2 or path[0].key in ("stem", "conv1", "output"):
            return None
        return optax.contrib.MuonDimensionNumbers(tuple(range(leaf.ndim - 1)), leaf.ndim - 1)

    return jax.tree.map_with_path(dimensions, params)


def _kernels(params: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf.ndim > 1, params)


OPTIMIZERS: dict[str, Optimizer] = {
    "sgd": Optimizer(0.01, lambda rate, _: optax.sgd(rate)),
    "momentum": Optimizer(0.001, lambda rate, _: optax.sgd(rate, momentum=0.95)),
    "adagrad": Optimizer(0.01, lambda rate, _: optax.adagrad(rate, 0.1, eps=0)),
    "adadelta": Optimizer(1.0, lambda rate, _: optax.adadelta(rate, rho=0.95, eps=1e-8)),
    "rmsprop": Optimizer(
        0.001, lambda rate, _: optax.rmsprop(rate, decay=0.9, eps=1e-10, initial_scale=1)
    ),
    "adam": Optimizer(0.001, _tensorflow_adam),
    "adamw": Optimizer(
        0.002, lambda rate, decay: optax.adamw(rate, weight_decay=decay, mask=_kernels)
    ),
    "muon": Optimizer(
        0.006,
        lambda rate, decay: optax.contrib.muon(
            rate,
            weight_decay=decay,
            muon_weight_dimension_numbers=_hidden_kernels,
            consistent_rms=0.2,  # updates as large as Adam's, so that one rate serves both
        ),
    ),
}
