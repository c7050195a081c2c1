"""From the bytes of an image file to pixels."""

import io
import warnings
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import simplejpeg

from hpe_jax.errors import HpeError

LARGEST_IMAGE = 150 * 10**6  # pixels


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
        if strict and simplejpeg.is_jpeg(content):  # at an eighth of the size, which is quick
            simplejpeg.decode_jpeg(content, min_height=1, min_width=1, strict=True)
    except PIL.Image.DecompressionBombError as error:
        raise too_large from error
    except (OSError, ValueError) as error:
        raise damaged from error
    flags = cv2.IMREAD_COLOR | (0 if upright else cv2.IMREAD_IGNORE_ORIENTATION)
    if (pixels := cv2.imdecode(np.frombuffer(content, np.uint8), flags)) is None:
        raise damaged
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
