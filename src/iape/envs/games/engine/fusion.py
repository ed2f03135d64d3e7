"""Keeps XLA's CPU backend from fusing operations that are several times quicker apart."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax


def apart(function: Callable[[], Any]) -> Any:
    """`function()`. On a CPU, what it reads and what it returns are first written out to memory."""

    def in_branch() -> Any:
        # The CPU fuses across a barrier, but not across a branch that a barrier hides from it.
        zeros = functools.partial(jax.tree.map, jnp.zeros_like, jax.eval_shape(function))
        return lax.cond(lax.optimization_barrier(True), function, zeros)

    return lax.platform_dependent(cpu=in_branch, default=function)
