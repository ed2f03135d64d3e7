"""A 3 x 3 convolution, optionally max-pooled, whose gradient is quick in a scan on any platform.

Inside a loop, XLA's CPU backend runs the convolutions of a gradient 12-15 times too slowly, and
the gradient of its max-pool is slow anywhere. So the CPU gets its own gradient, a few frames at a
time so that the work stays in cache. Accelerators get XLA's operations untouched.
"""

import functools
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax

from iape.loops import by_device

AXES = ("NHWC", "HWIO", "NHWC")
CHUNK_PIXELS = 2048
THIN_CHANNELS = 16
TAPS = [(row, column) for row in range(3) for column in range(3)]


def convolve(frames: Array, kernel: Array, *, pool: bool = False) -> Array:
    """[N, H, W, C] and [3, 3, C, K] -> [N, H, W, K]. `pool` adds a 3 x 3 max-pool of stride 2."""

    def on_cpu(frames: Array, kernel: Array) -> Array:
        return by_device(lambda kernel, own: _convolve_cpu(own, kernel, pool), kernel, frames)

    plainly = functools.partial(convolve_plainly, pool=pool)
    return lax.platform_dependent(frames, kernel, cpu=on_cpu, default=plainly)


def convolve_plainly(frames: Array, kernel: Array, *, pool: bool = False) -> Array:
    result = lax.conv_general_dilated(frames, kernel, (1, 1), "SAME", dimension_numbers=AXES)
    return nn.max_pool(result, (3, 3), (2, 2), "SAME") if pool else result


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _convolve_cpu(frames: Array, kernel: Array, pool: bool) -> Array:
    return _forward(frames, kernel, pool)[0]


def _forward(
    frames: Array, kernel: Array, pool: bool
) -> tuple[Array, tuple[Array, Array, Array | None]]:
    if not pool:
        return _convolve_widely(frames, kernel), (frames, kernel, None)
    chunks = _chunk(frames, _chunk_size(frames))
    pooled, winners = lax.map(lambda chunk: _pool(_convolve_widely(chunk, kernel)), chunks)
    return _join(pooled), (frames, kernel, _join(winners))


def _backward(
    pool: bool, saved: tuple[Array, Array, Array | None], cotangent: Array
) -> tuple[Array, Array]:
    frames, kernel, winners = saved
    flipped = _flip(kernel)

    def add_chunk(total: Array, chunk: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        inputs, upstream, chunk_winners = chunk
        if pool:
            upstream = _unpool(upstream, chunk_winners, *inputs.shape[1:3])
        return total + _kernel_gradient(inputs, upstream), _convolve_widely(upstream, flipped)

    size = _chunk_size(frames)
    chunks = jax.tree.map(lambda array: _chunk(array, size), (frames, cotangent, winners))
    kernel_gradient, frame_gradients = lax.scan(add_chunk, jnp.zeros(kernel.shape), chunks)
    return _join(frame_gradients), kernel_gradient.astype(kernel.dtype)


_convolve_cpu.defvjp(_forward, _backward)


def _convolve_widely(frames: Array, kernel: Array) -> Array:
    """XLA takes as long for 16 output channels as for 32, and longer still for a thin input.

    So a thin layer makes several neighbouring pixels at once, as the channels of a wider kernel.
    """
    pixels = 4 if kernel.shape[2] <= 4 else 2 if max(kernel.shape[2:]) <= THIN_CHANNELS else 1
    pixels = math.gcd(pixels, frames.shape[2])
    shifted = [
        jnp.pad(kernel, ((0, 0), (j, pixels - 1 - j), (0, 0), (0, 0))) for j in range(pixels)
    ]
    wide = lax.conv_general_dilated(
        frames, jnp.concatenate(shifted, -1), (1, pixels), [(1, 1)] * 2, dimension_numbers=AXES
    )
    return wide.reshape(*frames.shape[:3], -1)


def _kernel_gradient(frames: Array, upstream: Array) -> Array:
    """One matrix product. Shifting one side across and the other down copies 3 + 3 times, not 9."""
    width, channels = frames.shape[2:]
    if channels < upstream.shape[-1]:  # It is symmetric, and the thinner side is cheaper to turn.
        return _flip(_kernel_gradient(upstream, frames))
    frames = jnp.pad(frames, ((0, 0), (0, 0), (1, 1), (0, 0)))
    across = jnp.concatenate([frames[:, :, j : j + width] for j in range(3)], axis=-1)
    is_thin = channels == upstream.shape[-1] <= THIN_CHANNELS
    product = jnp.matmul(
        _shifted_down(upstream, turn_last=is_thin),
        across.reshape(-1, 3 * channels),
        preferred_element_type=jnp.float32,
    )
    return product.reshape(3, -1, 3, channels).transpose(0, 2, 3, 1)


def _shifted_down(maps: Array, turn_last: bool) -> Array:
    """[N, H, W, K] -> [3 K, N H W]. Turned last, it is read by a slower product, but not copied."""
    _, height, _, channels = maps.shape
    if turn_last:
        maps = jnp.pad(maps, ((0, 0), (1, 1), (0, 0), (0, 0)))
        down = jnp.concatenate([maps[:, 2 - i : 2 - i + height] for i in range(3)], axis=-1)
        return down.reshape(-1, 3 * channels).T
    maps = jnp.pad(maps.transpose(3, 0, 1, 2), ((0, 0), (0, 0), (1, 1), (0, 0)))
    down = jnp.concatenate([maps[:, :, 2 - i : 2 - i + height] for i in range(3)])
    return down.reshape(3 * channels, -1)


def _flip(kernel: Array) -> Array:
    return kernel[::-1, ::-1].swapaxes(2, 3)


def _pool(frames: Array) -> tuple[Array, Array]:
    """The max-pool, and which of the nine taps gave each maximum (the first, in a tie)."""
    _, height, width, _ = frames.shape
    padding = ((0, 0), (height % 2, 1), (width % 2, 1), (0, 0))
    padded = jnp.pad(frames, padding, constant_values=-jnp.inf)
    taps = [padded[:, i : i + height : 2, j : j + width : 2] for i, j in TAPS]
    largest = functools.reduce(jnp.maximum, taps)
    winners = jnp.zeros(largest.shape, jnp.int8)
    for index in reversed(range(len(taps))):
        winners = jnp.where(taps[index] == largest, jnp.int8(index), winners)
    return largest, winners


def _unpool(cotangent: Array, winners: Array, height: int, width: int) -> Array:
    """Sends each cotangent to its winning tap, with no scatter."""
    border = ((0, 0), (1, 1), (1, 1), (0, 0))
    cotangent, winners = jnp.pad(cotangent, border), jnp.pad(winners, border)
    count, rows, columns, channels = cotangent[:, 1:, 1:].shape
    # Tap (i, j) of window (r, c) is cell (i % 2, j % 2) of 2 x 2 block (r + i // 2, c + j // 2).
    cells = [jnp.zeros((count, rows, columns, channels), cotangent.dtype)] * 4
    for index, (i, j) in enumerate(TAPS):
        top, left = 1 - i // 2, 1 - j // 2
        window = (slice(None), slice(top, top + rows), slice(left, left + columns))
        cells[2 * (i % 2) + j % 2] += jnp.where(winners[window] == index, cotangent[window], 0)
    blocks = jnp.stack([jnp.stack(cells[:2], axis=3), jnp.stack(cells[2:], axis=3)], axis=2)
    padded = blocks.reshape(count, 2 * rows, 2 * columns, channels)
    return padded[:, height % 2 : height % 2 + height, width % 2 : width % 2 + width]


def _chunk_size(frames: Array) -> int:
    count, height, width, _ = frames.shape
    most = max(1, CHUNK_PIXELS // (height * width))
    return max(size for size in range(1, most + 1) if count % size == 0)


def _chunk(array: Array, size: int) -> Array:
    return array.reshape(-1, size, *array.shape[1:])


def _join(chunks: Array) -> Array:
    return chunks.reshape(-1, *chunks.shape[2:])
