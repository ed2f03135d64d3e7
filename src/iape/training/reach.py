"""Which weights a gradient can reach. It is read from the program, and costs nothing to run."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero


def gradients_and_reach(objective: Callable[[Any], Any], params: Any) -> tuple[Any, Any, Any]:
    """As `jax.grad` with `has_aux`, and for each array 1, or 0 if it is cut off from the result."""
    marks = jax.tree.map(lambda _: jnp.float32(0), params)
    (gradients, reach), rest = jax.grad(
        lambda *both: objective(jax.tree.map(_marked, *both)), argnums=(0, 1), has_aux=True
    )(params, marks)
    return gradients, reach, rest


@jax.custom_vjp
def _marked(weights: Array, mark: Array) -> Array:
    return weights


def _backward(_: None, cotangent: Any) -> tuple[Any, Array]:
    is_reached = not isinstance(cotangent, SymbolicZero)
    return cotangent if is_reached else None, jnp.float32(is_reached)


_marked.defvjp(lambda weights, _: (weights.value, None), _backward, symbolic_zeros=True)
