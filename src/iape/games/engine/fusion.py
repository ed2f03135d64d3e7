"""Keeps XLA's CPU backend from fusing operations that are several times quicker apart."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from iape.jax_settings import usual_jax


def apart(function: Callable[[], Any]) -> Any:
    """`function()`. On a CPU, what it reads and what it returns are first written out to memory."""

    def in_branch() -> Any:
        # The CPU fuses across a barrier, but not across a branch that a barrier hides from it.
        zeros = functools.partial(jax.tree.map, jnp.zeros_like, jax.eval_shape(function))
        return lax.cond(lax.optimization_barrier(True), function, zeros)

    return lax.platform_dependent(cpu=in_branch, default=function)


def rounded(product: jax.Array) -> jax.Array:
    """Keeps a product from being fused with a sum, where the last bit decides something."""
    return jnp.where(product == 0, 0.0, product)


def in_lanes(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that treats each entry of its arrays' last axis alike, and closes over none.

    Under vmap, the batch joins that axis. A CPU vectorises only the last axis, if it is long.
    """
    wrapped = jax.custom_batching.custom_vmap(function)

    @wrapped.def_vmap
    def merged(size: int, batched: Any, *arguments: Any) -> Any:
        def join(array: jax.Array, has_batch: bool) -> jax.Array:
            array = array if has_batch else jnp.broadcast_to(array, (size, *array.shape))
            return jnp.moveaxis(array, 0, -2).reshape(*array.shape[1:-1], -1)

        def split(array: jax.Array) -> jax.Array:
            return jnp.moveaxis(array.reshape(*array.shape[:-1], size, -1), -2, 0)

        results = wrapped(*jax.tree.map(join, list(arguments), batched))
        return jax.tree.map(split, results), jax.tree.map(lambda _: True, results)

    return wrapped


def over_all_frames(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """For `function(shared, frames)`, whose frames have a first axis. The result takes one frame.

    Under any number of vmaps, the function is still called once, with all the frames.
    """
    wrapped = jax.custom_batching.custom_vmap(function)

    @wrapped.def_vmap
    @usual_jax()  # Under vmap of a jitted function, it runs after the game's own call has ended.
    def merged(size: int, batched: Any, shared: Any, frames: Any) -> Any:
        def join(array: jax.Array, has_batch: bool) -> jax.Array:
            array = array if has_batch else jnp.broadcast_to(array, (size, *array.shape))
            return array.reshape(-1, *array.shape[2:])

        # A vmap over a loop's carry may have copied what is shared.
        shared = jax.tree.map(lambda a, has_batch: a[0] if has_batch else a, shared, batched[0])
        result = wrapped(shared, jax.tree.map(join, frames, batched[1]))
        return result.reshape(size, -1, *result.shape[1:]), True

    return lambda shared, frame: wrapped(shared, jax.tree.map(lambda a: a[None], frame))[0]
