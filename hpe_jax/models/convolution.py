"""The 3x3 convolution with one pixel of zero padding, optionally followed by 2x2 max pooling.

Every method gives the same values and gradients. `native` is XLA's own, `patches` is one matrix
product, and `winograd` needs a quarter of its multiplications.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.ad_checkpoint import checkpoint_name

from hpe_jax.models import winograd
from hpe_jax.models.backend import Backend

POOLED = "pooled"  # names all that a pooled convolution must keep for the backward pass
_FEW_CHANNELS = 16  # with fewer inputs than this, a pixel is too short to vectorise over


def _corners(windows: jax.Array) -> list[jax.Array]:
    return [windows[:, y, :, x] for y in (0, 1) for x in (0, 1)]


@partial(jax.custom_vjp, nondiff_argnames="backend")
def _largest(windows: jax.Array, backend: Backend) -> jax.Array:
    """The maximum over both 2s of [rows, 2, columns, 2, rest]. It saves a byte a value."""
    a, b, c, d = _corners(windows)
    return jnp.maximum(jnp.maximum(a, b), jnp.maximum(c, d))


def _largest_forward(windows: jax.Array, backend: Backend) -> tuple[jax.Array, jax.Array]:
    best = _largest(windows, backend)
    a, b, c, _ = _corners(windows)
    winner = jnp.where(a == best, 0, jnp.where(b == best, 1, jnp.where(c == best, 2, 3)))
    return best, checkpoint_name(backend.settle(winner).ravel().astype(jnp.int8), POOLED)


def _largest_backward(backend: Backend, winner: jax.Array, gradient: jax.Array) -> tuple[jax.Array]:
    winner = backend.settle(winner.astype(jnp.float32)).reshape(gradient.shape)
    winner, gradient = winner[:, None, :, None], backend.settle(gradient)[:, None, :, None]
    place = np.arange(4, dtype=np.float32).reshape(2, 1, 2, 1)
    # Arithmetic, because a `where` on few channels compiles to branches.
    return (backend.settle(gradient * (1 - jnp.minimum(jnp.abs(winner - place), 1))),)


_largest.defvjp(_largest_forward, _largest_backward)


def _pad(images: jax.Array, backend: Backend) -> jax.Array:
    return backend.settle(jnp.pad(backend.settle(images), ((0, 0), (1, 1), (1, 1), (0, 0))))


def _by_winograd(images: jax.Array, kernel: jax.Array, backend: Backend, stride: int) -> jax.Array:
    return winograd.convolve(_pad(images, backend), kernel)


def _by_patches(images: jax.Array, kernel: jax.Array, backend: Backend, stride: int) -> jax.Array:
    count, side, _, channels = images.shape
    image, row, column, down, across = np.indices((count, side // stride, side // stride, 3, 3))
    index = (image * (side + 2) + stride * row + down) * (side + 2) + stride * column + across
    pixels = _pad(images, backend).reshape(-1, channels)
    patches = backend.settle(pixels.at[index.ravel()].get(mode="promise_in_bounds"))
    output = backend.matmul(patches.reshape(-1, 9 * channels), kernel.reshape(9 * channels, -1))
    return output.reshape(*index.shape[:3], -1)


def _natively(images: jax.Array, kernel: jax.Array, backend: Backend, stride: int) -> jax.Array:
    return lax.conv_general_dilated(
        images.astype(backend.precision),
        kernel.astype(backend.precision),
        (stride, stride),
        ((1, 1), (1, 1)),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    ).astype(jnp.float32)


def _pooled_by_planes(images: jax.Array, *, kernel: jax.Array, backend: Backend) -> jax.Array:
    """`patches` for few channels: a row of the patch matrix is copied from a plane in one run."""
    count, side, _, channels = images.shape
    half = side // 2
    planes = backend.settle(images.transpose(3, 0, 1, 2).reshape(-1, side * side))
    planes = backend.settle(jnp.pad(planes.reshape(-1, side, side), ((0, 0), (1, 1), (1, 1))))
    rows = planes.reshape(-1, half + 1, 2, side + 2).transpose(2, 0, 1, 3)
    # Every second pixel, from each of 4 columns and 2 rows: all that a pooling window can see.
    phases = backend.settle(jnp.stack([rows[..., x : x + side : 2] for x in range(4)]))
    down, across, channel, window_y, window_x = np.indices((3, 3, channels, 2, 2)).reshape(5, -1)
    y, x = down + window_y, across + window_x
    patches = lax.gather(
        phases.reshape(4, 2, channels, count, -1),
        np.stack([x, y % 2, channel, y // 2 * half], axis=-1),
        lax.GatherDimensionNumbers((1, 2), (0, 1, 2), (0, 1, 2, 4)),
        (1, 1, 1, count, half * half),
        mode="promise_in_bounds",
    )
    patches = backend.settle(patches).reshape(9 * channels, -1)
    output = backend.matmul(patches.T, kernel.reshape(9 * channels, -1))
    return _largest(output.reshape(1, 2, 1, 2, -1), backend).reshape(count, half, half, -1)


def convolution(
    kernel: jax.Array, backend: Backend, *, stride: int = 1, pool: bool = False
) -> Callable[[jax.Array], jax.Array]:
    """The convolution by a kernel [3, 3, in, out], as a function of images [N, side, side, in].

    The side is a multiple of 4. Work on the kernel alone is done here, outside any loop.
    """
    method = _natively if backend.convolution == "native" else _by_patches
    if kernel.shape[2] < _FEW_CHANNELS:
        if method is _by_patches and pool and stride == 1:
            return partial(_pooled_by_planes, kernel=kernel, backend=backend)
    elif backend.convolution == "winograd" and stride == 1:
        method, kernel = _by_winograd, winograd.transform_kernel(kernel)

    def apply(images: jax.Array) -> jax.Array:
        output = method(images, kernel, backend, stride)
        if not pool:
            return output
        count, side, _, channels = output.shape
        windows = output.reshape(-1, 2, side // 2, 2, channels)
        return _largest(windows, backend).reshape(count, side // 2, side // 2, channels)

    return apply
