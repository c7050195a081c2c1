"""The clocks. Work is waited for, and repeated in turns so that drift hits all cases alike."""

import time
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, TypeVar

import numpy as np

Key = TypeVar("Key", bound=Hashable)
Figure = TypeVar("Figure")
Work = tuple[Callable[[], Any], int]  # a blocking call, and the steps that it takes


def seconds_of(call: Callable[[], Any]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def one_turn(call: Callable[[], Any], steps: int, seconds: float) -> list[float]:
    """Seconds a step of each call. A turn is at least one call, and `seconds` long."""
    turn: list[float] = []
    deadline = time.perf_counter() + seconds
    while not turn or time.perf_counter() < deadline:
        turn.append(seconds_of(call) / steps)
    return turn


def in_turns(
    runs: dict[Key, Callable[[], Figure]], repeats: int, rest: float = 0
) -> dict[Key, list[Figure]]:
    """What each run gives, by repeat. A rest lets the last one's threads stop spinning."""
    figures: dict[Key, list[Figure]] = {key: [] for key in runs}
    for _ in range(repeats):
        for key, run in runs.items():
            time.sleep(rest)
            figures[key].append(run())
    return figures


def time_in_turns(
    work: dict[Key, Work], repeats: int, seconds: float
) -> dict[Key, list[list[float]]]:
    """Seconds a step of every call, by repeat."""
    return in_turns({key: partial(one_turn, *each, seconds) for key, each in work.items()}, repeats)


def latency(turns: list[list[float]]) -> dict[str, Any]:
    """In milliseconds: over all calls, and each repeat's own median, which shows the spread."""
    calls = 1e3 * np.concatenate(turns)
    return {
        "median_ms": float(np.median(calls)),
        "p95_ms": float(np.percentile(calls, 95, method="higher")),
        "repeats_ms": [float(1e3 * np.median(turn)) for turn in turns],
        "calls": len(calls),
    }
