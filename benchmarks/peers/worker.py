"""Serves one peer to speed.py, from its own environment. Requests and replies are JSON lines.

A peer module has VERSION, `variants(case)`, and `build(case, **variant)`, which gives a Built.
"""

import importlib
import json
import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hpe_jax.benchmarks.timing import one_turn

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Muon's coefficients


class Case(NamedTuple):
    """A network with its weights, a batch, and the part of its recipe that costs time."""

    layers: dict[str, tuple[np.ndarray, np.ndarray]]  # kernel (HWIO) and bias, first to last
    images: np.ndarray  # NHWC, already cropped and scaled
    training: bool
    platform: str
    precisions: list[str]
    residual: bool
    response_norm: bool
    dropout: float
    l2: float
    optimizer: str
    mirror_average: bool


class Built(NamedTuple):
    outputs: np.ndarray  # the raw outputs before any training, without dropout
    run: Callable[[int], Any]  # so many steps, waited for


def band(channels: int) -> np.ndarray:
    """Sums the squares in the response normalisation."""
    channel = np.arange(channels)
    return (np.abs(channel[:, None] - channel) <= 4) * np.float32(0.001 / 9)


def uses_muon(case: Case, layer: str) -> bool:
    return case.optimizer == "muon" and layer not in ("stem", "conv1", "output")


def orthogonalise(matrix: Any, transpose: Callable[[Any], Any]) -> Any:
    """Muon's update from a wide matrix of unit norm."""
    a, b, c = NEWTON_SCHULZ
    for _ in range(5):
        gram = matrix @ transpose(matrix)
        matrix = a * matrix + (b * gram + c * gram @ gram) @ matrix
    return matrix


def serve(peer_name: str) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever the peer prints stays out of the replies
    peer, built = importlib.import_module(peer_name), {}
    for request in map(json.loads, sys.stdin):
        if "arrays" in request:
            arrays = np.load(request.pop("arrays"))
            layers = {n: (arrays[f"{n}/kernel"], arrays[f"{n}/bias"]) for n in arrays["layers"]}
            case = Case({str(n): pair for n, pair in layers.items()}, arrays["images"], **request)
            built = {
                " ".join([peer.VERSION, *variant.values()]): peer.build(case, **variant)
                for variant in peer.variants(case)
            }
            for each in built.values():
                each.run(2)  # compiles
            reply = {name: each.outputs.tolist() for name, each in built.items()}
        else:
            run, steps = built[request["variant"]].run, request["steps"]
            reply = one_turn(lambda: run(steps), steps, request["seconds"])  # noqa: B023
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
