"""Protocols: which faces train and which test. A split depends on the data alone, never a seed."""

import hashlib
from typing import NamedTuple

import numpy as np

from hpe_jax.datasets.catalog import PROTOCOLS
from hpe_jax.datasets.faces import Faces
from hpe_jax.errors import HpeError, require_choice

_MOST_SUBJECTS = 1000


class Fold(NamedTuple):
    number: int  # from 1
    train: np.ndarray  # rows
    test: np.ndarray


def make_folds(
    faces: Faces, protocol: str, numbers: tuple[int, ...] = (), fold_count: int = 5
) -> list[Fold]:
    """The protocol's folds with the given numbers; all of them if none are given."""
    require_choice("protocol", protocol, PROTOCOLS)
    if protocol == "all":
        every_row = np.arange(len(faces.name))
        folds = [Fold(1, every_row, every_row)]
    else:
        if protocol in ("series", "fifths"):
            tests = _series(faces) if protocol == "series" else _fifths(faces)
        else:
            tests = _by_group(faces, protocol, fold_count)
        folds = [Fold(n, np.flatnonzero(~t), np.flatnonzero(t)) for n, t in enumerate(tests, 1)]
    if unknown := [number for number in numbers if not 1 <= number <= len(folds)]:
        span = "only fold 1" if len(folds) == 1 else f"folds 1 to {len(folds)}"
        raise HpeError(f"There is no fold {unknown[0]}: protocol {protocol} has {span}.")
    return [fold for fold in folds if fold.number in numbers or not numbers]


def for_validation(faces: Faces, fold: Fold) -> Fold:
    """A holdout within the fold's training faces."""
    if len(set(faces.group[fold.train])) < 2:
        raise HpeError("Validation needs two groups or more among the training faces.")
    (held,) = _by_group(faces._replace(group=faces.group[fold.train]), "holdout", 5)
    return Fold(fold.number, fold.train[~held], fold.train[held])


def _series(faces: Faces) -> list[np.ndarray]:
    """Fold 1 trains on series 1, and fold 2 on series 2."""
    if set(faces.series.tolist()) != {1, 2}:
        raise HpeError(
            f"Protocol series needs two recordings of each subject, and this {faces.dataset.name} "
            "data does not have them. Use --protocol=holdout."
        )
    return [faces.series == 2, faces.series == 1]


def _fifths(faces: Faces) -> list[np.ndarray]:
    """Fold 1 tests every fifth face by name, from the first. Fold 2 tests the rest."""
    if len(faces.name) < 2:
        raise HpeError("Protocol fifths needs two faces or more. Use --protocol=all.")
    fifth = np.argsort(np.argsort(faces.name)) % 5 == 0
    return [fifth, ~fifth]


def _by_group(faces: Faces, protocol: str, fold_count: int) -> list[np.ndarray]:
    """Tests runs of groups. The holdout is the last fifth."""
    names, group = np.unique(faces.group, return_inverse=True)
    if protocol == "kfold" and not 2 <= fold_count <= len(names):
        raise HpeError(f"fold_count is {fold_count}. Give 2 to {len(names)}, the number of groups.")
    if len(names) < 2:
        raise HpeError(f"Protocol {protocol} needs two groups or more. Use --protocol=all.")
    if protocol == "subjects" and len(names) > _MOST_SUBJECTS:
        raise HpeError(f"Protocol subjects would have {len(names):,} folds. Use --protocol=kfold.")
    count = {"kfold": fold_count, "subjects": len(names), "holdout": min(5, len(names))}[protocol]
    order = np.arange(len(names))
    if not faces.dataset.studio and protocol != "subjects":  # names often sort by pose or origin
        order = np.argsort([hashlib.sha256(name.encode()).hexdigest() for name in names])
    parts = np.array_split(order, count)
    return [np.isin(group, part) for part in (parts[-1:] if protocol == "holdout" else parts)]
