"""Pictures and frames, from files, cameras and arrays, as RGB uint8."""

import contextlib
import itertools
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps

from hpe_jax.errors import HpeError, require_within
from hpe_jax.files import read_file, user_path
from hpe_jax.images import LARGEST_IMAGE, LARGEST_IMAGE_FILE, decode_image

Picture: TypeAlias = str | os.PathLike[str] | np.ndarray | PIL.Image.Image
PHOTO_SUFFIXES = (
    *(".avif", ".bmp", ".heic", ".heif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".pgm", ".png"),
    *(".ppm", ".tif", ".tiff", ".webp"),
)
VIDEO_SUFFIXES = (
    *(".3gp", ".avi", ".flv", ".gif", ".h264", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg"),
    *(".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv"),
)
_SHORTFALL_SECONDS = 0.5  # a file that ends this much before its stated end was cut off


class Frame(NamedTuple):
    image: np.ndarray
    number: int  # from 0
    time: float  # seconds since the first


def read_picture(picture: Picture) -> np.ndarray:
    if isinstance(picture, str | os.PathLike):
        return _read_photo(user_path(picture))
    if isinstance(picture, PIL.Image.Image):
        upright = PIL.ImageOps.exif_transpose(picture)
        picture = upright if upright.mode.startswith("I;16") else upright.convert("RGB")
    image = np.asarray(picture)
    if image.dtype == np.uint16:
        image = (image >> 8).astype(np.uint8)
    channels = image.shape[2] if image.ndim == 3 else 1 if image.ndim == 2 else 0
    if image.dtype != np.uint8 or channels not in (1, 3, 4) or not image.size:
        raise HpeError(
            "An image is a path, or an RGB uint8 array [height, width, 3]. "
            f"This is {image.dtype} of shape {image.shape}."
        )
    if channels == 3:
        return image
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB if channels == 1 else cv2.COLOR_RGBA2RGB)


def _read_photo(path: Path) -> np.ndarray:
    suffix = path.suffix.lower()
    if suffix in VIDEO_SUFFIXES and suffix != ".gif":
        raise HpeError(f"{path} is a video. Give it to `track`.")
    content = read_file(path, LARGEST_IMAGE_FILE)
    if content[4:12] in (b"ftypheic", b"ftypheix"):
        raise HpeError(f"{path} is a HEIC photo, which cannot be read. Convert it to JPEG.")
    return decode_image(content, path)


def video_frames(path: Path) -> Iterator[Frame]:
    """Upright, with the file's own times. Damage is raised after all that could be decoded."""
    import av

    if not path.is_file():
        raise HpeError(f"There is no video file {path}.")
    try:  # a playlist could name addresses on the network
        file = av.open(f"file:{path}", container_options={"protocol_whitelist": "file"})
    except av.FFmpegError as error:
        raise HpeError(f"{path} is damaged, cut off, or not a video.") from error
    with file:
        if not file.streams.video:
            raise HpeError(f"{path} has no pictures.")
        stream, reformatter = file.streams.video[0], av.video.reformatter.VideoReformatter()
        if (codec := stream.codec_context) is None or codec.width * codec.height > LARGEST_IMAGE:
            raise HpeError(f"{path} has an unknown codec, or frames past the limit of an image.")
        codec.thread_type = "AUTO"
        widening = min(max(float(stream.sample_aspect_ratio or 1), 0.25), 4)  # to square pixels
        interval, damaged = 1 / float(stream.guessed_rate or 30), False
        number, start, now, reached = 0, None, -interval, 0.0
        try:
            for packet in file.demux():
                if packet.pts is not None:
                    ticks = packet.pts + (packet.duration or 0)
                    reached = max(reached, ticks * float(packet.time_base or 0))
                if packet.stream is not stream:
                    continue
                damaged |= packet.is_corrupt
                try:
                    frames = stream.decode(packet)
                except av.InvalidDataError:
                    frames, damaged = [], True
                for frame in frames:
                    damaged |= frame.is_corrupt
                    start = (frame.time or 0.0) if start is None else start
                    stated = -1.0 if frame.time is None else frame.time - start
                    now = stated if stated > now else now + interval
                    image = reformatter.reformat(
                        frame, round(frame.width * widening), format="rgb24", threads=1
                    ).to_ndarray()
                    yield Frame(_upright(image, frame.rotation), number, now)
                    number += 1
        except av.FFmpegError:
            damaged = True
        stated = (file.duration or 0) / av.time_base
        if "avi" in file.format.name:  # its duration is guessed from its size, but it counts frames
            stated = float(stream.frames * (stream.time_base or 0))
        if damaged or not number or reached < stated - max(_SHORTFALL_SECONDS, 2 * interval):
            raise HpeError(f"{path} is cut off or damaged. {number:,} frames of it were read.")


def _upright(image: np.ndarray, anticlockwise: float) -> np.ndarray:
    turns = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}
    quarters = round(anticlockwise / 90) % 4
    return cv2.rotate(image, turns[quarters]) if quarters else image


def camera_frames(number: int) -> Iterator[Frame]:
    level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    camera = cv2.VideoCapture(number)
    cv2.utils.logging.setLogLevel(level)
    with contextlib.ExitStack() as stack:
        stack.callback(camera.release)
        if not camera.isOpened():
            raise HpeError(f"Camera {number} cannot be opened. Is it connected, allowed and free?")
        start = None
        for count in itertools.count():
            good, image = camera.read()
            if not good:
                raise HpeError(f"Camera {number} stopped after {count:,} frames.")
            now = time.monotonic()
            start = now if start is None else start
            yield Frame(cv2.cvtColor(image, cv2.COLOR_BGR2RGB), count, now - start)


def given_frames(pictures: Iterable[Any], fps: float) -> Iterator[Frame]:
    require_within("fps", fps, 1e-3, 1e5)
    for number, each in enumerate(pictures):
        yield each if isinstance(each, Frame) else Frame(read_picture(each), number, number / fps)
