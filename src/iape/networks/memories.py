"""The memory as a part: our LSTM, none, or any Flax RNN cell."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.core.scope import DenyList
from jax import Array

from iape.errors import InputError
from iape.networks.belief import Belief
from iape.networks.modules import (
    PROBE_BATCH,
    check_carry,
    make_module,
    module_defaults,
    restarted,
)
from iape.parts.fingerprints import KEY
from iape.parts.loading import Kind, Part
from iape.parts.options import Options
from iape.parts.source import blamed, describe

MEMORIES: dict[str, Any] = {"lstm": Belief, "gru": nn.GRUCell, "none": False}


def _defaults(found: Any) -> Options:
    """The width of the built-in ones is a setting."""
    return {} if any(found is own for own in MEMORIES.values()) else module_defaults(found)


MEMORY = Kind("memory", MEMORIES, _defaults)


def make_cell(part: Part, options: Options, units: int, width: int, dtype: Any) -> nn.Module | None:
    """None for `lstm` and `none`, which the network has itself. `width` is that of its inputs."""
    if not part.is_users:
        return nn.GRUCell(units, dtype=dtype) if part.name == "gru" else None
    cell = make_module(part, options, features=units)
    if not hasattr(cell, "initialize_carry"):
        raise InputError(f"{part.label} must be a Flax RNN cell, with initialize_carry(key, shape)")

    def use(cell: Any, key: Array) -> Any:
        carry = cell.initialize_carry(key, (PROBE_BATCH, width))
        return carry, cell(carry, jnp.zeros((PROBE_BATCH, width), dtype))

    with blamed(f"{part.label} fails on inputs [B, {width}]"):
        (carry, result), _ = jax.eval_shape(lambda k: cell.init_with_output(k, k, method=use), KEY)
    beliefs = check_carry(part.label, carry, result, "outputs [B, H]")
    if len(getattr(beliefs, "shape", ())) != 2 or len(beliefs) != PROBE_BATCH:
        raise InputError(
            f"{part.label} must return outputs of shape [B, H], but for B = {PROBE_BATCH} "
            f"it returns {describe(beliefs)}"
        )
    return cell


def unroll(cell: Any, carry: Any, inputs: Array, first: Array) -> tuple[Any, Array]:
    """A bound cell over inputs [T, B, F]. Every episode starts from one and the same carry."""
    fresh = jax.tree.map(
        lambda row: jnp.repeat(row, inputs.shape[1], axis=0),
        cell.initialize_carry(jax.random.PRNGKey(0), (1, inputs.shape[2])),
    )

    def step(cell: Any, carry: Any, now: tuple[Array, Array]) -> tuple[Any, Array]:
        carry, beliefs = cell(restarted(now[1], fresh, carry), now[0])
        carry = jax.tree.map(lambda new, old: new.astype(old.dtype), carry, fresh)
        return carry, beliefs.astype(jnp.float32)

    if cell.is_initializing():  # A scan cannot make running statistics. There is only one step.
        carry, beliefs = step(cell, fresh, (inputs[0], first[0]))
        return carry, beliefs[None]
    running = cell.scope.mutable
    scanned = nn.scan(
        step, variable_broadcast=DenyList(running), variable_carry=running, split_rngs={True: True}
    )
    return scanned(cell, carry, (inputs, first))
