"""Follows faces through frames by the network's own boxes. The detector only finds newcomers."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpe_jax.geometry.boxes import overlaps, touches
from hpe_jax.inference.detectors import Found
from hpe_jax.inference.media import Frame
from hpe_jax.inference.network import NO_FACE, UNSURE, Answers, Network, distinct, join, moved, take
from hpe_jax.inference.poses import Poses
from hpe_jax.inference.smoothing import Smoothed, smooth

SEARCH_SECONDS = 0.5  # the longest that a new face waits for the detector
_MEMORY_SECONDS = 1.0  # for which a lost face keeps its number
_MOST_MISSES = 4  # searches in a row that may overlook a face that the network is unsure of
_STEADY, _JUMP = 0.04, 0.12  # sides by which a box moves before the crop follows, or is cut again
_LEAST_UNCERTAINTY = 8.0  # for smoothing, and of a model that gives none


@dataclass
class _Track:
    number: int
    crop: np.ndarray  # the box to look through
    seen: float = 0.0
    misses: int = 0
    smoothed: Smoothed | None = None


class Tracker:
    """`look` gives the answers for a frame's faces without help from earlier frames."""

    def __init__(
        self,
        network: Network,
        look: Callable[[np.ndarray], Answers],
        detect: Callable[[np.ndarray], Found] | None,
        threads: tuple[int, int],  # for one face, and for several
        smoothing: bool,
    ) -> None:
        self._network, self._look, self._threads = network, look, threads
        self._detect = detect if network.spec.gives_pose else None
        self._smoothing = smoothing and network.spec.gives_angles
        self._tracks: list[_Track] = []
        self._lost: list[_Track] = []
        self._numbers = itertools.count()
        self._before = 0.0

    def searched(self, frames: Iterator[Frame]) -> Iterator[tuple[Frame, Found | None]]:
        """With the detector's boxes when they are due. Another thread may run this ahead."""
        since, before = -np.inf, 0.0  # the time of the first frame since the last search
        for frame in frames:
            following, before = 2 * frame.time - before, frame.time
            if due := following - since > SEARCH_SECONDS - 1e-3:  # the next would be too late
                since = following
            yield frame, self._detect(frame.image) if due and self._detect else None

    def __call__(self, frame: Frame, found: Found | None) -> Poses:
        self._lost = [t for t in self._lost if self._before - t.seen < _MEMORY_SECONDS]
        if self._detect is None:  # every frame starts afresh
            self._keep(np.zeros(len(self._tracks), bool))
            answers = self._adopt(self._look(frame.image))
        else:
            count, answers = len(self._tracks), self._follow(frame.image)
            if found is None and len(self._tracks) < count:  # a loss may be a jump or a cut
                found = self._detect(frame.image)
            if found is not None:
                answers = self._search(frame.image, found, answers)
        self._before = frame.time
        for track in self._tracks:
            track.seen = frame.time
        numbers = np.array([track.number for track in self._tracks], int)
        poses = self._network.poses(answers)
        changes = self._smooth(poses, frame.time) if self._smoothing and len(poses) else {}
        poses = dataclasses.replace(
            poses, face=numbers, frame=frame.number, time=frame.time, **changes
        )
        return (
            poses if len(poses) < 2 or (np.diff(numbers) > 0).all() else poses[np.argsort(numbers)]
        )

    def _crops(self) -> np.ndarray:
        return np.array([track.crop for track in self._tracks]).reshape(-1, 4)

    def _keep(self, kept: np.ndarray) -> None:
        self._lost += itertools.compress(self._tracks, ~kept)
        self._tracks = list(itertools.compress(self._tracks, kept))

    def _follow(self, image: np.ndarray) -> Answers:
        self._keep(touches(self._crops(), image))  # frames may change in size
        threads = self._threads[len(self._tracks) > 1]
        answers, crops = self._network.settle(image, self._crops(), threads, _JUMP)
        boxes = answers["box"]
        # A crop that stays put keeps a still face's pose still.
        crops = np.where(moved(crops, boxes)[:, None] > _STEADY, boxes, crops)
        for track, crop in zip(self._tracks, crops, strict=True):
            track.crop = crop
        kept = (answers["uncertainty"] < NO_FACE) & touches(boxes, image, 0.5)
        kept[kept] = distinct(boxes[kept])
        if kept.all():
            return answers
        self._keep(kept)
        return take(answers, kept)

    def _search(self, image: np.ndarray, found: Found, answers: Answers) -> Answers:
        same = overlaps(answers["box"], found.boxes) > 0.5
        for track, met, doubt in zip(self._tracks, same, answers["uncertainty"], strict=True):
            track.misses = 0 if met.any() or doubt < UNSURE else track.misses + 1
        self._keep(kept := np.array([track.misses < _MOST_MISSES for track in self._tracks], bool))
        answers = take(answers, kept)
        if not (fresh := ~same.any(axis=0)).any():
            return answers
        new = self._network.on_detected(image, Found(*(f[fresh] for f in found)), self._threads[1])
        new = take(new, (new["uncertainty"] < NO_FACE) & touches(new["box"], image, 0.5))
        apart = distinct(np.concatenate([answers["box"], new["box"]]))[len(answers["box"]) :]
        return join([answers, self._adopt(take(new, apart))])

    def _adopt(self, answers: Answers) -> Answers:
        """Each face takes over the nearest track that was lately lost, or starts one."""
        boxes, lost = answers["box"], np.array([t.crop for t in self._lost]).reshape(-1, 4)
        gaps = np.abs(boxes[:, None] - lost).max(axis=-1) / boxes[:, 2:3]
        heirs: dict[int, int] = {}
        for row, old in sorted(np.argwhere(gaps < 1).tolist(), key=lambda pair: gaps[*pair]):
            if row not in heirs and old not in heirs.values():
                heirs[row] = old
        for row, box in enumerate(boxes):
            track = self._lost[heirs[row]] if row in heirs else _Track(next(self._numbers), box)
            self._tracks.append(dataclasses.replace(track, crop=box, misses=0))
        self._lost = [track for old, track in enumerate(self._lost) if old not in heirs.values()]
        return answers

    def _smooth(self, poses: Poses, time: float) -> dict[str, Any]:
        doubts, smoothed = np.fmax(poses.uncertainty, _LEAST_UNCERTAINTY).tolist(), []
        for track, raw, doubt in zip(self._tracks, poses.rotation, doubts, strict=True):
            track.smoothed = smooth(track.smoothed, raw, doubt, time)
            smoothed.append(track.smoothed.rotation)
        rotation = np.array(smoothed)
        return {"rotation": rotation, "apparent": rotation, "angles": poses.angles_of(rotation)}
