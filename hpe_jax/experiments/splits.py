"""From a Data config to the faces that train and the faces that test."""

from typing import Any, NamedTuple

import numpy as np
from etils.epy import lazy_imports

from hpe_jax.datasets.faces import Faces
from hpe_jax.datasets.loading import load_faces
from hpe_jax.datasets.mixing import mix
from hpe_jax.datasets.protocols import Fold, for_validation, make_folds
from hpe_jax.errors import HpeError
from hpe_jax.experiments.configs import Data, pair_sources

with lazy_imports():  # SciPy's graphs are slow to import, and studio sets never need them
    from hpe_jax.datasets import copies


class Split(NamedTuple):
    training: Faces  # a fold's `train` rows are of these
    testing: Faces  # and its `test` rows of these, which are the same unless there is a test set
    folds: list[Fold]
    described: dict[str, Any]  # by content and not by path, so a run goes on after a source moves
    counts: dict[str, int]  # for the metrics


def split_data(data: Data, framing: str) -> Split:
    def load(names: str, sources: Any) -> Faces:
        options, pairs = (framing, data.euler_order, data.angle_unit), pair_sources(names, sources)
        return mix([load_faces(name, source, *options) for name, source in pairs])

    training = testing = load(data.dataset, data.source)
    counts = {}
    if data.test_dataset:
        testing, keep = load(data.test_dataset, data.test_source), np.ones(len(training.name), bool)
        if data.check_copies:
            keep = ~copies.copies_of(testing, training)
            counts["copies_dropped"] = int((~keep).sum())
        if not keep.any():
            raise HpeError("Every training face has a copy among the test faces. Use a protocol.")
        folds = [Fold(1, np.flatnonzero(keep), np.arange(len(testing.name)))]
    else:
        by_group = data.protocol in ("holdout", "kfold", "subjects")
        if data.check_copies and by_group and not training.dataset.studio:
            training, counts["copies_joined"] = copies.join_copies(training)
            testing = training
            if counts["copies_joined"] and len(set(training.group)) == 1:
                raise HpeError(
                    "Near-copies link all of these faces, so no split of them is a fair test. Use "
                    "--test_dataset or --protocol=all, or else --nocheck_copies."
                )
        folds = make_folds(training, data.protocol, data.folds, data.fold_count)
    described = {
        **_describe(training, ""),
        **(_describe(testing, "test_") if data.test_dataset else {"protocol": data.protocol}),
        "fold_count": data.fold_count if data.protocol == "kfold" else None,
        "folds": [fold.number for fold in folds],
        "check_copies": data.check_copies,
    }
    if data.validation:
        if data.check_copies and not training.dataset.studio and "copies_joined" not in counts:
            training, counts["copies_joined"] = copies.join_copies(training)
        folds, testing = [for_validation(training, fold) for fold in folds], training
        described["validation"] = True
    return Split(training, testing, folds, described, counts)


def _describe(faces: Faces, prefix: str) -> dict[str, str]:
    about = {"dataset": faces.dataset.name, "digest": faces.digest}
    about["euler_order"] = faces.dataset.euler_order
    return {prefix + name: value for name, value in about.items()}


def filter_faces(split: Split, min_box: float, ranges: tuple[float, ...] | None) -> Split:
    """The paper's filter: by the data set's own box, and on its training set by the angles too."""

    def passing(faces: Faces, rows: np.ndarray) -> np.ndarray:
        keep = np.round(faces.box[rows, 2] / faces.dataset.box_style[0]) >= min_box
        if ranges and faces is split.training:
            keep &= ~(np.abs(faces.angles[rows]) > ranges).any(axis=1)
        if not keep.any():
            raise HpeError("No face passes the filter. Use --min_box=0 and --nowithin_ranges.")
        return rows[keep]

    folds = [
        Fold(number, passing(split.training, train), passing(split.testing, test))
        for number, train, test in split.folds
    ]
    lost = sum(len(old.test) - len(new.test) for old, new in zip(split.folds, folds, strict=True))
    return split._replace(folds=folds, counts=split.counts | ({"filtered": lost} if lost else {}))
