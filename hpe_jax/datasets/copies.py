"""Finds near-copies: one picture of a face again, re-encoded, resized, mirrored or boxed anew.

Coarse fingerprints propose a few neighbours for each face, in N log N time. A pair is a copy if,
once aligned, their fine detail agrees, which it does not for two pictures of one person.
"""

import hashlib
import itertools
import logging
from pathlib import Path

import cv2
import numpy as np
import scipy.sparse.csgraph

from hpe_jax.cache import cached
from hpe_jax.datasets.faces import Faces

_VERSION = 1  # raise it when the search changes, and cached results are made anew
_NEIGHBOURS = 4
_LEAST_LIKENESS, _LEAST_AGREEMENT = 0.85, 0.85  # correlations of fingerprints, and of detail
_SIDE, _INSET = 64, 12  # of a thumbnail, whose middle holds the box's middle four fifths
_MOVES = [(0, 0, 0), *itertools.product((-3, 3), (-3, 3), (0,)), (0, 0, -3), (0, 0, 3)]
_log = logging.getLogger(__name__)


def _thumbnails(faces: Faces) -> np.ndarray:
    def thumbnail(patch: np.ndarray) -> np.ndarray:
        grey = cv2.cvtColor(patch[24:104, 24:104], cv2.COLOR_RGB2GRAY)
        return cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)

    return np.fromiter(map(thumbnail, faces.patch), (np.uint8, (_SIDE, _SIDE)), len(faces.patch))


def _fingerprints(
    thumbnails: np.ndarray, right: int = 0, down: int = 0, grow: int = 0
) -> np.ndarray:
    """The lowest 8x8 cosine frequencies of a window, weighted so that each counts about alike."""
    start, side = _INSET - 4 - grow, _SIDE - 2 * (_INSET - 4 - grow)
    cosines = np.cos(np.pi / side * np.outer(np.arange(8), np.arange(side) + 0.5)).astype("f")
    windows = thumbnails[:, start + down :, start + right :][:, :side, :side]
    spectra = np.concatenate(
        [cosines @ part @ cosines.T for part in np.array_split(windows, len(windows) // 1024 + 1)]
    )
    flat = (spectra * np.hypot(*np.indices((8, 8), np.float32)) ** 0.5).reshape(len(windows), -1)
    return flat / (np.linalg.norm(flat, axis=1, keepdims=True) + 1e-6)


def _proposals(queries: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Rows of: query, known face, whether mirrored. They are the likest few of each query."""
    cv2.setRNGSeed(0)
    index = cv2.flann.Index(_fingerprints(known), {"algorithm": 1, "trees": 4})
    found = []
    for mirrored, move in itertools.product((0, 1), _MOVES):
        prints = _fingerprints(queries[:, :, ::-1] if mirrored else queries, *move)
        near, squares = index.knnSearch(prints, min(_NEIGHBOURS, len(known)), params={"checks": 64})
        row, place = np.nonzero(1 - squares / 2 > _LEAST_LIKENESS)
        found.append(np.column_stack([row, near[row, place], np.full_like(row, mirrored)]))
    return np.unique(np.concatenate(found), axis=0)


def _detail(image: np.ndarray) -> np.ndarray:
    values = cv2.GaussianBlur(image, (0, 0), 0.8) - cv2.GaussianBlur(image, (0, 0), 2)
    return values.ravel() / (np.linalg.norm(values) + 1e-6)


def agreement(one: np.ndarray, other: np.ndarray) -> float:
    """The correlation of two thumbnails' fine detail, after the best affine alignment."""
    middle, other = one[_INSET:-_INSET, _INSET:-_INSET].astype(np.float32), other.astype(np.float32)
    _, _, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(other, middle, cv2.TM_CCOEFF_NORMED))
    warp, stop = np.array([[1, 0, x], [0, 1, y]], "f"), (cv2.TERM_CRITERIA_COUNT + 2, 8, 1e-3)
    try:
        cv2.findTransformECC(
            middle, other, warp, cv2.MOTION_AFFINE, stop, np.ones(other.shape, np.uint8), 3
        )
    except cv2.error:  # it found no alignment
        return 0.0
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    aligned = cv2.warpAffine(
        other, warp, middle.shape, flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    return float(_detail(middle) @ _detail(aligned))


def _search(faces: Faces, others: Faces) -> np.ndarray:
    queries = _thumbnails(faces)
    known = queries if others is faces else _thumbnails(others)
    proposals = _proposals(queries, known)
    if others is faces:
        proposals = proposals[faces.group[proposals[:, 0]] != faces.group[proposals[:, 1]]]
        proposals[:, :2].sort(axis=1)
    pairs = [
        (row, other)
        for row, other, mirrored in np.unique(proposals, axis=0)
        if agreement(queries[row, :, :: 1 - 2 * mirrored], known[other]) > _LEAST_AGREEMENT
    ]
    return np.array(pairs, int).reshape(-1, 2)


def _copy_pairs(faces: Faces, others: Faces) -> np.ndarray:
    """Rows of `faces` beside rows of `others` that are near-copies or come from the same file."""
    order = np.argsort(others.photo_hash, kind="stable")
    place = np.searchsorted(others.photo_hash, faces.photo_hash, sorter=order) % len(order)
    same = np.flatnonzero(others.photo_hash[order[place]] == faces.photo_hash)
    exact = np.column_stack([same, order[place[same]]])
    if faces.dataset.studio and others.dataset.studio:
        return exact
    content = (
        f"{_VERSION} {each.digest}".encode() + each.box.tobytes() for each in (faces, others)
    )
    key = f"copies/{hashlib.sha256(b''.join(content)).hexdigest()[:16]}.npy"

    def search(path: Path) -> None:
        _log.info("Looking for near-copies, once.")
        np.save(path, _search(faces, others))

    return np.concatenate([exact, cached(key, search, np.load)])


def join_copies(faces: Faces) -> tuple[Faces, int]:
    """Merges the groups that share a picture. Also counts the faces with a copy in another one."""
    pairs = _copy_pairs(faces, faces)
    names, group = np.unique(faces.group, return_inverse=True)
    pairs = pairs[group[pairs[:, 0]] != group[pairs[:, 1]]]
    links = scipy.sparse.coo_array((np.ones(len(pairs)), tuple(group[pairs].T)), (len(names),) * 2)
    merged = scipy.sparse.csgraph.connected_components(links, directed=False)[1]
    first = np.unique(merged, return_index=True)[1]
    return faces._replace(group=names[first[merged[group]]]), len(np.unique(pairs))


def copies_of(test: Faces, training: Faces) -> np.ndarray:
    """Marks every training face whose group holds a copy of a test face."""
    return np.isin(training.group, training.group[_copy_pairs(training, test)[:, 0]])
