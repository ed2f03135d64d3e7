"""A convolution of 2 x 2 patches and a 2 x 2 max-pool, as one operation that a CPU does quickly.

Its result before the pool is the largest array of the network. So the CPU never holds it whole:
it takes a frame at a time, and keeps only which patch gave each maximum.
"""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax

from iape.loops import by_device

SIDE = 4  # Of the pixels behind one entry of the result.


def pool_patches(frames: Array, kernel: Array) -> Array:
    """[N, H, W, C] and [4 C, K] -> [N, H / 4, W / 4, K]. The sides are padded to multiples of 4."""
    _, height, width, _ = frames.shape
    frames = jnp.pad(frames, ((0, 0), (0, -height % SIDE), (0, -width % SIDE), (0, 0)))

    def on_cpu(frames: Array, kernel: Array) -> Array:
        return by_device(lambda kernel, own: _on_cpu(own, kernel), kernel, frames)

    return lax.platform_dependent(frames, kernel, cpu=on_cpu, default=pool_patches_plainly)


def pool_patches_plainly(frames: Array, kernel: Array) -> Array:
    responses = jax.vmap(_responses, (0, None), 1)(frames, kernel)
    return _chosen(responses, _largest(responses)[1])


def _responses(frame: Array, kernel: Array) -> Array:
    """[H, W, C] -> [4, H / 4, W / 4, K], for the four patches that are pooled."""
    rows, columns = frame.shape[0] // SIDE, frame.shape[1] // SIDE
    patches = frame.reshape(rows, 2, 2, columns, 2, -1).transpose(1, 4, 0, 3, 2, 5)
    return (patches.reshape(-1, len(kernel)) @ kernel).reshape(4, rows, columns, -1)


def _largest(responses: Array) -> tuple[Array, Array]:
    """And which patch gave it: the first, in a tie."""
    largest = functools.reduce(jnp.maximum, responses)
    winners = jnp.full(largest.shape, 3, jnp.int8)
    for index in (2, 1, 0):
        winners = jnp.where(responses[index] == largest, jnp.int8(index), winners)
    return largest, winners


def _chosen(responses: Array, winners: Array) -> Array:
    numbers = jnp.arange(4, dtype=jnp.int8).reshape(4, *[1] * winners.ndim)
    return jnp.where(winners == numbers, responses, 0).sum(axis=0)


@jax.custom_vjp
def _on_cpu(frames: Array, kernel: Array) -> Array:
    return _forward(frames, kernel)[0]


def _forward(frames: Array, kernel: Array) -> tuple[Array, tuple[Array, Array, Array]]:
    pooled, winners = lax.map(lambda frame: _largest(_responses(frame, kernel)), frames)
    return pooled, (frames, kernel, winners)


def _backward(saved: tuple[Array, Array, Array], cotangent: Array) -> tuple[Array, Array]:
    frames, kernel, winners = saved

    def add_frame(total: Array, row: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        _, pull = jax.vjp(lambda *both: _chosen(_responses(*both), row[1]), row[0], kernel)
        for_frame, for_kernel = pull(row[2])
        return total + for_kernel, for_frame

    for_kernel, for_frames = lax.scan(
        add_frame, jnp.zeros(kernel.shape), (frames, winners, cotangent)
    )
    return for_frames, for_kernel.astype(kernel.dtype)


_on_cpu.defvjp(_forward, _backward)
