"""Which faces each step trains on, and where on the device they are."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from hpe_jax.threads import in_threads
from hpe_jax.training.augment import Block
from hpe_jax.training.blocks import Stream

MOST_STEPS_A_DISPATCH = 256

RowsOf = Callable[[int, int], np.ndarray]  # from a step and a count to [runs, count, batch size]


class Stretch(NamedTuple):
    """A block, and the steps that it serves."""

    block: Block
    end: int  # the first step that it does not
    rows: RowsOf  # in this block


def batch_rows(rows: np.ndarray, seed: int, batch_size: int, step: int, count: int) -> np.ndarray:
    """`count` batches from `step` on, out of an endless series of shuffled passes over `rows`."""
    start, length = step * batch_size, count * batch_size
    passes = range(start // len(rows), (start + length - 1) // len(rows) + 1)
    stream = np.concatenate([np.random.default_rng([seed, n]).permutation(rows) for n in passes])
    return stream[start % len(rows) :][:length].reshape(count, batch_size)


def padded(rows: np.ndarray) -> np.ndarray:
    """To the one length that is compiled."""
    spare = MOST_STEPS_A_DISPATCH - rows.shape[1]
    return np.pad(rows.astype(np.int32), ((0, 0), (0, spare), (0, 0)))


def stretches(data: Block | Stream, rows_of: RowsOf, first: int, end: int) -> Iterator[Stretch]:
    """For the steps from `first` to `end`. A stream reads its next block while this one trains."""
    if isinstance(data, Block):
        yield Stretch(data, end, rows_of)
        return
    stream, length = data, max(data.faces // rows_of(0, 1).size, 1)

    def read(start: int) -> tuple[int, np.ndarray, Block]:
        rows = rows_of(start, length)
        return start, np.arange(rows.size).reshape(rows.shape), stream.read(rows.ravel())

    def stretch(start: int, rows: np.ndarray, block: Block) -> Stretch:
        return Stretch(
            stream.place(block),
            start + length,
            lambda step, count: rows[:, step - start :][:, :count],
        )

    yield from itertools.starmap(stretch, in_threads(read, range(first, end, length), 1, 1))
