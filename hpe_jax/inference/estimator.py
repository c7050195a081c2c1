"""The Python interface: pictures in, poses out."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, overload

import numpy as np

from hpe_jax.cores import usable_cores
from hpe_jax.errors import HpeError, require_within
from hpe_jax.files import user_path
from hpe_jax.geometry.boxes import central_square, touches
from hpe_jax.inference import media
from hpe_jax.inference.camera import Camera
from hpe_jax.inference.detectors import Detector, Found, detect, open_detector
from hpe_jax.inference.media import Frame, Picture, read_picture
from hpe_jax.inference.network import Answers, Network, take
from hpe_jax.inference.poses import Poses, as_rotation
from hpe_jax.inference.tracking import Tracker
from hpe_jax.threads import in_threads, read_ahead

Stream = str | os.PathLike[str] | int | Iterable[Any]
_MOST_THREADS_A_CALL = 4  # the networks are too small for more
_FRAMES_AHEAD = 16  # enough to hide a run of the detector


class HeadPoseEstimator:
    """Finds the faces in pictures, and gives their poses. Threads may share one.

    weights: `wild`, `wild_large`, `prima`, or the folder of a saved model.
    detector: `yunet`, `haar`, `none` (the image is the face's box), or a YuNet file.
    fov, intrinsics: a camera's horizontal degrees, or its fx, fy, cx and cy in pixels. Poses
        are then against its axis, and have a position.
    neutral: the pose that counts as zero: yaw, pitch and roll, or a rotation matrix. With `first`,
        each face's first pose in a stream. It may be set later.
    min_face: the side in pixels of the smallest face to look for. Larger is faster.
    """

    def __init__(
        self,
        weights: str | Path = "wild",
        detector: str | Path | None = "yunet",
        *,
        fov: float | None = None,
        intrinsics: Sequence[float] | None = None,
        neutral: Any = None,
        min_face: float = 24,
    ) -> None:
        require_within("min_face", min_face, 8, 10**5)
        lens = None if intrinsics is None else tuple(intrinsics)
        self.camera = None if fov is None and lens is None else Camera(fov, lens)
        self._network, self._cores = Network(weights), usable_cores()
        self.neutral, self.min_face = neutral, min_face
        self._threads = min(self._cores, _MOST_THREADS_A_CALL)
        # The default may need a download, which waits until a call comes without boxes.
        self._opened = [] if detector == "yunet" else [open_detector(detector)]

    @property
    def terms(self) -> str:
        """What the weights may be used for."""
        return self._network.terms

    @property
    def neutral(self) -> Any:
        return self._neutral

    @neutral.setter
    def neutral(self, pose: Any) -> None:
        plain = pose is None or (isinstance(pose, str) and pose == "first")
        if not plain and (pose := as_rotation(pose, self._network.spec.answer_order)).size != 9:
            raise HpeError("A neutral pose is that of exactly one face.")
        self._neutral = pose if plain else pose.reshape(3, 3)

    @property
    def _detector(self) -> Detector | None:
        self._opened = self._opened or [open_detector("yunet")]
        return self._opened[0]

    @overload
    def __call__(self, images: list[Any] | tuple[Any, ...], boxes: Any = None) -> list[Poses]: ...
    @overload
    def __call__(self, images: Picture, boxes: Any = None) -> Poses: ...

    def __call__(self, images: Any, boxes: Any = None) -> Poses | list[Poses]:
        """Of a path or an RGB uint8 array. A list of them, or a 4D array, gives a list.

        With `boxes`, rows of x, y, width and height, there is one pose a box and no detection.
        """
        if not isinstance(images, list | tuple) and getattr(images, "ndim", 0) != 4:
            return self._estimate(read_picture(images), boxes, self._threads)
        if boxes is not None and len(boxes) != len(images):
            raise HpeError(f"There are {len(images)} images, and boxes for {len(boxes)}.")
        results = []
        for result in self.each(images, boxes):
            if isinstance(result, HpeError):
                raise result
            results.append(result[1])
        return results

    def each(
        self, images: Iterable[Picture], boxes: Iterable[Any] | None = None
    ) -> Iterator[tuple[np.ndarray, Poses] | HpeError]:
        """For any number of pictures, a core each: the pixels with their poses, or the error."""

        def work(pair: tuple[Picture, Any]) -> tuple[np.ndarray, Poses] | HpeError:
            try:
                image = read_picture(pair[0])
                return image, self._estimate(image, pair[1], 1)
            except HpeError as error:
                return error

        if boxes is None:
            _ = self._detector  # once, before the threads
        pairs = ((i, None) for i in images) if boxes is None else zip(images, boxes, strict=True)
        return in_threads(work, pairs, self._cores, self._cores + 1)

    def track(self, source: Stream, *, fps: float = 30, smooth: bool = True) -> Iterator[Poses]:
        """The poses in each frame of a video file, a camera's number, or pictures at `fps`."""
        return (poses for _, poses in self.track_frames(source, fps=fps, smooth=smooth))

    def track_frames(
        self, source: Stream, *, fps: float = 30, smooth: bool = True
    ) -> Iterator[tuple[Frame, Poses]]:
        """As `track`, with the frames."""
        file = isinstance(source, str | os.PathLike)  # a core then decodes it, and searches it
        threads = max(min(self._threads, self._cores - file), 1)
        if isinstance(source, int):
            frames = media.camera_frames(source)
        elif isinstance(source, str | os.PathLike):
            frames = media.video_frames(user_path(source))
        else:
            frames = media.given_frames(source, fps)
        search = None if self._detector is None else lambda image: self._detect(image, threads)
        tracker = Tracker(
            self._network,
            lambda i: self._look(i, threads),
            search,
            (threads, self._threads),
            smooth,
        )
        firsts: dict[int, np.ndarray] = {}
        searched = tracker.searched(frames)
        for frame, found in read_ahead(searched, _FRAMES_AHEAD) if file else searched:
            poses = self._finish(tracker(frame, found), frame.image)
            if isinstance(self.neutral, str) and len(poses):
                pairs = zip(poses.face.tolist(), poses.rotation, strict=True)
                poses = poses.relative_to([firsts.setdefault(*pair) for pair in pairs])
            yield frame, poses

    def _detect(self, image: np.ndarray, threads: int) -> Found:
        assert self._detector is not None
        return detect(self._detector, image, self.min_face, threads)

    def _look(self, image: np.ndarray, threads: int) -> Answers:
        if self._detector is None:
            centred = self._network.spec.crop.framing == "centre"
            box = np.array(
                [central_square(image) if centred else (0, 0, *image.shape[1::-1])], float
            )
            return self._network(image, box, threads) | {"box": box}
        answers = self._network.on_detected(image, self._detect(image, threads), threads)
        return take(answers, np.argsort(-answers["box"][:, 2], kind="stable"))

    def _estimate(self, image: np.ndarray, boxes: Any, threads: int) -> Poses:
        if boxes is None:
            answers = self._look(image, threads)
        else:
            boxes = _checked(boxes, image)
            answers = self._network(image, boxes, threads) | {"box": boxes}
        return self._finish(self._network.poses(answers), image)

    def _finish(self, poses: Poses, image: np.ndarray) -> Poses:
        if self.camera:
            poses = self.camera.apply(poses, image.shape)
        return poses.relative_to(self.neutral) if isinstance(self.neutral, np.ndarray) else poses


def _checked(boxes: Any, image: np.ndarray) -> np.ndarray:
    try:
        rows = np.array(boxes, float, ndmin=2)
    except (TypeError, ValueError):
        rows = np.zeros((1, 1))
    if rows.size and rows.shape[1:] != (4,):
        raise HpeError("boxes takes rows of four numbers: x, y, width and height in pixels.")
    if not (good := touches(rows := rows.reshape(-1, 4), image)).all():
        raise HpeError(
            f"The box {rows[~good][0].tolist()} does not fit a {image.shape[1]}x{image.shape[0]} "
            "image. A box is in pixels: its top left corner, its width and height."
        )
    return rows
