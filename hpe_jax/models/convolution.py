"""The 3x3 convolution with one pixel of zero padding, optionally followed by 2x2 max pooling.

Three methods give the same values and gradients. `native` is XLA's own. `patches` is one matrix
product. `winograd` is F(4x4, 3x3) of Lavin and Gray (2016): it computes a 4x4 tile of output with
36 multiplications per channel pair in place of 144. Its transforms are matrix products too.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.ad_checkpoint import checkpoint_name

from hpe_jax.models.backend import Backend

POOLED = "pooled"  # names all that a pooled convolution must keep for the backward pass
_WINOGRAD_CHANNELS = 16  # with fewer inputs than this, the transforms cost more than they save


def _winograd_transforms() -> list[np.ndarray]:
    """Toom-Cook matrices for the input, kernel and output, as they act on flattened tiles."""
    points = np.array([0, 1, -1, 0.5, -2])  # these round less than the usual 0, +-1, +-2

    def evaluation(terms: int) -> np.ndarray:  # the last row is the point at infinity
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    along_one_axis = np.linalg.inv(evaluation(6)).T, evaluation(3), evaluation(4).T
    return [np.kron(matrix, matrix).astype(np.float32) for matrix in along_one_axis]


_INPUT, _KERNEL, _OUTPUT = _winograd_transforms()
# The same output rows, ordered by their place in the pooling window and then by window.
_OUTPUT_BY_WINDOW = _OUTPUT.reshape(2, 2, 2, 2, 36).transpose(1, 3, 0, 2, 4).reshape(16, 36)


@jax.custom_vjp
def _largest(candidates: jax.Array) -> jax.Array:
    """The maximum over a leading axis of 4. Its gradient needs one byte a value."""
    a, b, c, d = candidates
    return jnp.maximum(jnp.maximum(a, b), jnp.maximum(c, d))


def _largest_forward(candidates: jax.Array) -> tuple[jax.Array, jax.Array]:
    best = _largest(candidates)
    a, b, c, _ = candidates
    winner = jnp.where(a == best, 0, jnp.where(b == best, 1, jnp.where(c == best, 2, 3)))
    return best, checkpoint_name(winner.astype(jnp.int8), POOLED)


def _largest_backward(winner: jax.Array, gradient: jax.Array) -> tuple[jax.Array]:
    place = lax.broadcasted_iota(jnp.int8, (4, *winner.shape), 0)
    return (jnp.where(place == winner, gradient, 0),)


_largest.defvjp(_largest_forward, _largest_backward)


def _window_index(count: int, side: int, size: int, stride: int) -> np.ndarray:
    """Where [size, size, image, row, column] of sliding windows lie among the padded pixels."""
    along = np.arange(size)[:, None] + np.arange(0, side, stride)
    rows = along[:, None, None, :, None] + np.arange(count)[:, None, None] * (side + 2)
    return rows * (side + 2) + along[None, :, None, None, :]


def _gather(images: jax.Array, index: np.ndarray) -> jax.Array:
    """Rows [index.size, channels] of the padded images."""
    # The barriers keep XLA from fusing the copies into their readers, which is far slower.
    padded = lax.optimization_barrier(jnp.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0))))
    pixels = padded.reshape(-1, images.shape[-1])
    return lax.optimization_barrier(pixels.at[index.ravel()].get(mode="promise_in_bounds"))


def _by_winograd(images: jax.Array, *, kernel: jax.Array, pool: bool) -> jax.Array:
    count, side, _, channels = images.shape
    tiles = _gather(images, _window_index(count, side, 6, 4)).reshape(36, -1)
    products = (jnp.matmul(_INPUT, tiles).reshape(36, -1, channels) @ kernel).reshape(36, -1)
    if pool:
        size, output = 2, _largest(jnp.matmul(_OUTPUT_BY_WINDOW, products).reshape(4, -1))
    else:
        size, output = 4, jnp.matmul(_OUTPUT, products)
    across = side // 4
    output = output.reshape(size, size, count, across, across, -1).transpose(2, 3, 0, 4, 1, 5)
    return lax.optimization_barrier(output).reshape(count, across * size, across * size, -1)


def _by_patches(
    images: jax.Array, *, kernel: jax.Array, backend: Backend, stride: int, pool: bool
) -> jax.Array:
    count, side, _, channels = images.shape
    across = side // stride
    index = _window_index(count, side, 3, stride).reshape(9, -1).T
    if pool:
        across //= 2
        index = index.reshape(count, across, 2, across, 2, 9).transpose(2, 4, 0, 1, 3, 5)
    patches = _gather(images, index).reshape(-1, 9 * channels)
    output = backend.matmul(patches, kernel.reshape(9 * channels, -1))
    return (_largest(output.reshape(4, -1)) if pool else output).reshape(count, across, across, -1)


def _natively(
    images: jax.Array, *, kernel: jax.Array, backend: Backend, stride: int, pool: bool
) -> jax.Array:
    output = lax.conv_general_dilated(
        images.astype(backend.precision),
        kernel.astype(backend.precision),
        (stride, stride),
        ((1, 1), (1, 1)),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    ).astype(jnp.float32)
    if not pool:
        return output
    return _largest(jnp.stack([output[:, y::2, x::2] for y in (0, 1) for x in (0, 1)]))


def convolution(
    kernel: jax.Array, backend: Backend, *, stride: int = 1, pool: bool = False
) -> Callable[[jax.Array], jax.Array]:
    """The convolution by a kernel [3, 3, in, out], as a function of images [N, side, side, in].

    The side is a multiple of 4. Work on the kernel alone is done here, outside any loop.
    """
    inputs = kernel.shape[2]
    if backend.convolution == "winograd" and stride == 1 and inputs >= _WINOGRAD_CHANNELS:
        transformed = jnp.matmul(_KERNEL, kernel.reshape(9, -1)).reshape(36, inputs, -1)
        return partial(_by_winograd, kernel=transformed, pool=pool)
    method = _natively if backend.convolution == "native" else _by_patches
    return partial(method, kernel=kernel, backend=backend, stride=stride, pool=pool)
