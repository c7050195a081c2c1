"""Between the bytes of an image file and RGB pixels."""

import io
import re
import warnings
from pathlib import Path

import cv2
import numpy as np
import PIL.ExifTags
import PIL.Image
import simplejpeg

from hpe_jax.errors import HpeError

LARGEST_IMAGE, LARGEST_IMAGE_FILE = 150 * 10**6, 2**30  # pixels, and bytes
# What libjpeg says of files that cameras and editors really write, and whose pixels are whole.
_HARMLESS = re.compile(r"Invalid SOS|JFIF|Adobe|\b\d extraneous|extraneous .* marker 0x(?!d\d)")


def decode_image(
    content: bytes, path: Path, *, upright: bool = True, strict: bool = True
) -> np.ndarray:
    """RGB uint8, whatever the file's depth and channels.

    `upright` applies the EXIF orientation. `strict` refuses a JPEG with a damaged stretch, which
    OpenCV would fill with junk, unannounced.
    """
    too_large = HpeError(f"{path} is over {LARGEST_IMAGE // 10**6} megapixels.")
    damaged = HpeError(f"{path} is damaged or is not an image. Replace it with a sound copy.")
    try:
        with warnings.catch_warnings(action="ignore"), PIL.Image.open(io.BytesIO(content)) as head:
            if head.width * head.height > LARGEST_IMAGE:
                raise too_large
            jpeg = strict and simplejpeg.is_jpeg(content)
            turned = jpeg and upright and head.getexif().get(PIL.ExifTags.Base.Orientation, 1) != 1
            plain = head.mode in ("RGB", "L") and not turned
        if jpeg and (pixels := _checked_jpeg(content, whole=plain)) is not None and plain:
            return pixels
    except PIL.Image.DecompressionBombError as error:
        raise too_large from error
    except (OSError, ValueError) as error:
        raise damaged from error
    flags = cv2.IMREAD_COLOR | (0 if upright else cv2.IMREAD_IGNORE_ORIENTATION)
    if (pixels := cv2.imdecode(np.frombuffer(content, np.uint8), flags)) is None:
        raise damaged
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, pixels)


def encode_image(image: np.ndarray, suffix: str) -> bytes:
    return cv2.imencode(suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].tobytes()


def _checked_jpeg(content: bytes, whole: bool) -> np.ndarray | None:
    """Unless wanted whole, at an eighth of the size, which is quick. None for a harmless flaw."""
    least = 0 if whole else 1
    try:
        return simplejpeg.decode_jpeg(content, min_height=least, min_width=least, strict=True)
    except ValueError as error:
        if _HARMLESS.search(str(error)):
            return None
        raise
