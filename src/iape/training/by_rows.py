"""The gradient on shuffled steps, one row of the minibatch at a time.

On a CPU, a row's activations stay in the cache, and a whole minibatch's take gigabytes.
The loss always sees the whole minibatch, so its means and deviations are the same.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from iape.losses.calling import asked_for
from iape.networks import Inputs, Outputs
from iape.networks.encoders import Impala, Impoola
from iape.training.plan import Plan
from iape.training.reach import gradients_and_reach

TOLERANCE = 1e-5  # Of the largest cotangent.


class Sweep(NamedTuple):
    gradients: Any
    reach: Any
    outputs: Outputs
    number: Array
    is_exact: Array


def suits(plan: Plan) -> bool:
    """Whether the encoder is large, and the weights act only through each frame's own outputs."""
    hooks, settings = plan.loss.hooks, plan.settings
    has_more = hooks.module or hooks.critic or "forward" in asked_for(hooks.function)
    is_large = type(plan.network.encoder) in (Impala, Impoola)
    return is_large and settings.shuffle_steps and settings.norm != "batch" and not has_more


def gradients_by_rows(
    network: Callable[[Any, Inputs], Outputs],
    loss: Callable[[Outputs], Array],
    inputs: Inputs,
    params: Any,
) -> tuple[Any, Any, Outputs]:
    """The gradients, their reach and the outputs.

    In a first sweep, zeros stand in for the other rows' outputs. A loss that couples its steps'
    outputs then gives wrong cotangents, and gets a second sweep with the true ones.
    """
    rows = jax.tree.map(lambda array: array[:, None], inputs)
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(network, params, inputs))
    no_nudge = jax.tree.map(lambda array: array[:1], blank)

    def sweep(last: Sweep) -> Sweep:
        known = last.outputs

        def add_row(so_far: Any, turn: tuple[Array, Inputs]) -> Any:
            def own(both: tuple[Any, Outputs]) -> tuple[Array, Outputs]:
                row = jax.tree.map(jnp.add, network(both[0], turn[1]), both[1])
                return loss(jax.tree.map(lambda a, b: a.at[turn[0]].set(b[0]), known, row)), row

            (gradients, cotangents), (reach, _), row = gradients_and_reach(own, (params, no_nudge))
            return (jax.tree.map(jnp.add, so_far[0], gradients), reach), (row, cotangents)

        turns = jnp.arange(len(inputs.first)), rows
        (gradients, reach), by_row = lax.scan(add_row, (zeros, last.reach), turns)
        outputs, used = jax.tree.map(lambda array: array[:, 0], by_row)
        agree = jax.tree.map(_are_close, used, jax.grad(loss)(outputs))
        return Sweep(gradients, reach, outputs, last.number + 1, jnp.stack(list(agree)).all())

    zeros = jax.tree.map(jnp.zeros_like, params)
    unreached = jax.tree.map(lambda _: jnp.float32(0), params)
    first = Sweep(zeros, unreached, blank, jnp.int32(0), jnp.bool_(False))
    return lax.while_loop(lambda last: ~last.is_exact & (last.number < 2), sweep, first)[:3]


def _are_close(used: Array, true: Array) -> Array:
    return jnp.abs(used - true).max() <= TOLERANCE * jnp.abs(true).max()
