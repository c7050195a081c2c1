"""Runs the estimator over many inputs, and writes what was asked for as it comes."""

import contextlib
import itertools
import logging
import sys
import threading
import time
import webbrowser
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from etils.epy import lazy_imports
from tqdm import tqdm

from hpe_jax.errors import HpeError
from hpe_jax.files import write_file, writing
from hpe_jax.images import encode_image
from hpe_jax.inference.drawing import draw, video_writer
from hpe_jax.inference.estimator import HeadPoseEstimator
from hpe_jax.inference.inputs import Input, find_inputs
from hpe_jax.inference.poses import Poses
from hpe_jax.inference.rows import RowWriter, holds_only_poses

with lazy_imports():  # slow to import, and seldom wanted
    from hpe_jax.inference import live, timeline

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Wanted:
    """The flags of `predict` with these names explain them."""

    out: Path | None = None
    smooth: bool = True
    annotate: Path | None = None
    plot: Path | None = None
    show: bool = False
    port: int = 0

    def __post_init__(self) -> None:
        if self.out and self.out.suffix.lower() not in (".csv", ".jsonl"):
            raise HpeError(
                f"--out takes a .csv or .jsonl file, not {self.out}. For pictures use --annotate."
            )
        if self.out and self.out.is_file() and not holds_only_poses(self.out):
            raise HpeError(f"{self.out} holds something other than poses. Give --out a new file.")


def predict(estimator: HeadPoseEstimator, names: tuple[str, ...], wanted: Wanted) -> int:
    """Gives the count of inputs that failed. Each is named, and the others go on."""
    found = list(find_inputs(names, wanted.annotate))
    inputs = [each for each in found if isinstance(each, Input)]
    missing = [each for each in found if isinstance(each, HpeError)]
    if not inputs:  # an earlier result stays as it is
        raise HpeError(" ".join(map(str, missing)))
    only_photos = all(each.is_photo for each in inputs)
    if only_photos and (wanted.plot or isinstance(estimator.neutral, str)):
        raise HpeError("--plot and --neutral=first need a video or a camera.")
    with contextlib.ExitStack() as stack:
        run = _Run(estimator, wanted, _copies(inputs, wanted.annotate), stack)
        for error in missing:
            run.fail(error)
        for photos, group in itertools.groupby(inputs, lambda each: each.is_photo):
            if photos:
                run.photos(list(group))
            else:
                for each in group:
                    run.stream(each)
        if wanted.show and inputs[-1].is_photo:
            _log.info("Ctrl-C ends the live view.")
            with contextlib.suppress(KeyboardInterrupt):
                threading.Event().wait()
    return run.failures


def _copies(inputs: list[Input], folder: Path | None) -> dict[Input, Path]:
    """Where each annotated copy goes. Its name keeps it from replacing a picture of the user's."""
    copies: dict[Input, Path] = {}
    taken = {each.source.resolve() for each in inputs if folder and isinstance(each.source, Path)}
    for each in inputs if folder else []:
        suffix = ".mp4" if not each.is_photo else ".jpg"
        marks = (f".poses{number if number > 1 else ''}{suffix}" for number in itertools.count(1))
        paths = (Path(folder or "", each.name.with_suffix(mark)) for mark in marks)
        copies[each] = next(path for path in paths if path.resolve() not in taken)
        taken.add(copies[each].resolve())
    return copies


class _Run:
    def __init__(
        self,
        estimator: HeadPoseEstimator,
        wanted: Wanted,
        copies: dict[Input, Path],
        stack: contextlib.ExitStack,
    ) -> None:
        self._estimator, self._wanted, self._copies, self.failures = estimator, wanted, copies, 0
        self._timeline = timeline.Timeline(wanted.plot) if wanted.plot else None
        self._view = stack.enter_context(live.serve(wanted.port)) if wanted.show else None
        if self._timeline:
            stack.callback(self._timeline.write)
        if self._view:
            _log.info("Live view: %s", self._view.address)
            if sys.stderr.isatty():
                threading.Thread(
                    target=webbrowser.open, args=[self._view.address], daemon=True
                ).start()
        file, as_json = sys.stdout, False
        if out := wanted.out:
            stack.enter_context(writing(out))
            out.parent.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(out.open("w", encoding="utf-8", newline=""))
            as_json = out.suffix.lower() == ".jsonl"
        self._write = RowWriter(file, as_json, estimator.camera is not None)
        quiet = True if file.isatty() else None  # None: only on a terminal
        self._bar = stack.enter_context(tqdm(unit=" pictures", delay=2, leave=False, disable=quiet))

    def fail(self, error: HpeError) -> None:
        self.failures += 1
        self._say(f"hpe-jax: {error}")

    def _say(self, message: str) -> None:
        self._bar.clear()
        _log.warning("%s", message)

    def _emit(self, name: str, image: np.ndarray, poses: Poses) -> None:
        self._write(name, poses)
        self._bar.update()
        if self._view:
            self._view.show(name, image, poses)

    def photos(self, inputs: list[Input]) -> None:
        results = self._estimator.each(Path(str(each.source)) for each in inputs)
        for each, result in zip(inputs, results, strict=True):
            if isinstance(result, HpeError):
                self.fail(result)
                continue
            self._emit(_name(each), *result)
            if not len(result[1]):
                self._say(f"{each.source}: no face.")
            if each in self._copies:
                write_file(self._copies[each], encode_image(draw(*result), ".jpg"))

    def stream(self, each: Input) -> None:
        name, copy, faces = _name(each), self._copies.get(each), 0
        try:
            with video_writer(copy) if copy else contextlib.nullcontext() as write:
                for image, poses in self._frames(each):
                    self._emit(name, image, poses)
                    faces += len(poses)
                    if self._timeline:
                        self._timeline.add(name, poses)
                    if write:
                        write(draw(image, poses), poses.time or 0)
        except HpeError as error:
            return self.fail(error)
        except KeyboardInterrupt:
            if isinstance(each.source, Path):  # but this is how a camera ends
                raise
        return None if faces else self._say(f"{name}: no face.")

    def _frames(self, each: Input) -> Iterator[tuple[np.ndarray, Poses]]:
        start = None
        for frame, poses in self._estimator.track_frames(each.source, smooth=self._wanted.smooth):
            if self._view:  # a file then plays at its own pace
                start = start or time.monotonic()
                time.sleep(max(start + frame.time - time.monotonic(), 0))
            yield frame.image, poses


def _name(each: Input) -> str:
    """As text, even where a file's name is in no encoding."""
    return str(each.source).encode(errors="backslashreplace").decode()
