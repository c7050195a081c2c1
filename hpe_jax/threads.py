"""Threads that work ahead of their reader, by a bounded amount and in order."""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int, ahead: int
) -> Iterator[Result]:
    """As `Executor.map`, which would take in every item at once."""
    pool, items = ThreadPoolExecutor(threads), iter(items)
    try:
        waiting = collections.deque(
            pool.submit(function, i) for i in itertools.islice(items, ahead)
        )
        while waiting:
            waiting.extend(pool.submit(function, item) for item in itertools.islice(items, 1))
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(items: Iterator[Item], ahead: int) -> Iterator[Item]:
    """Draws from the iterator in another thread. Its error comes after its items."""
    drawn = in_threads(lambda _: list(itertools.islice(items, 1)), itertools.count(), 1, ahead)
    return (item for (item,) in itertools.takewhile(bool, drawn))
