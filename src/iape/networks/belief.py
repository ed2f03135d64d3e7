"""The belief: an LSTM that forgets everything at an episode's first step."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from iape.loops import fused_scan

UNROLL = 16


class Memory(NamedTuple):
    cell: Array
    hidden: Array


class Belief(nn.Module):
    units: int
    dtype: Any

    @nn.compact
    def __call__(self, memory: Memory, inputs: Array, first: Array) -> tuple[Memory, Array]:
        """inputs [T, B, F] and first [T, B] -> the last memory, and beliefs [T, B, units]."""
        drive = nn.Dense(4 * self.units, dtype=self.dtype, name="input")(inputs)
        shape = (self.units, 4 * self.units)
        kernel = self.param("recurrent", nn.initializers.lecun_normal(), shape)
        return _unroll(kernel.astype(self.dtype), drive.astype(jnp.float32), memory, first)


def _states(kernel: Array, drive: Array, memory: Memory, first: Array) -> tuple[Memory, Memory]:
    """The last memory, and that after each step."""

    def step(memory: Memory, inputs: tuple[Array, Array]) -> tuple[Memory, Memory]:
        cell, hidden = _cleared(memory, inputs[1])
        write, keep, candidate, read = _gates(kernel, inputs[0], hidden)
        cell = keep * cell + write * candidate
        memory = Memory(cell, read * jnp.tanh(cell))
        return memory, memory

    if len(first) == 1:  # As in acting.
        last = step(memory, (drive[0], first[0]))[0]
        return last, Memory(*(part[None] for part in last))
    return fused_scan(step, memory, (drive, first), UNROLL)


def _cleared(memory: Memory, first: Array) -> Memory:
    return Memory(*(jnp.where(first[..., None], 0.0, part) for part in memory))


def _gates(kernel: Array, drive: Array, hidden: Array) -> tuple[Array, ...]:
    write, keep, candidate, read = jnp.split(drive + hidden.astype(kernel.dtype) @ kernel, 4, -1)
    # The 1 starts the forget gate mostly open.
    return nn.sigmoid(write), nn.sigmoid(keep + 1), jnp.tanh(candidate), nn.sigmoid(read)


def unroll_plainly(
    kernel: Array, drive: Array, memory: Memory, first: Array
) -> tuple[Memory, Array]:
    last, states = _states(kernel, drive, memory, first)
    return last, states.hidden


# Its gradient leaves inside the scan only what one step needs from the next. The gates and the
# kernel's gradient are each one large product outside it.
_unroll = jax.custom_vjp(unroll_plainly)


def _forward(kernel: Array, drive: Array, memory: Memory, first: Array) -> tuple[Any, Any]:
    last, states = _states(kernel, drive, memory, first)
    return (last, states.hidden), (kernel, drive, memory, first, states)


def _backward(saved: Any, cotangents: Any) -> tuple[Array, Array, Memory, None]:
    kernel, drive, memory, first, states = saved
    shifted = (jnp.concatenate([a[None], b[:-1]]) for a, b in zip(memory, states, strict=True))
    before = _cleared(Memory(*shifted), first)
    (write, keep, candidate, read), shown = (
        _gates(kernel, drive, before.hidden),
        jnp.tanh(states.cell),
    )
    # How the cell moves with the first three gates' inputs, and the output with the last one's.
    slopes = [
        candidate * write * (1 - write),
        before.cell * keep * (1 - keep),
        write * (1 - candidate**2),
        shown * read * (1 - read),
    ]

    def step(later: Memory, inputs: tuple[Array, ...]) -> tuple[Memory, Array]:
        from_belief, step_slopes, through_output, step_keep, step_first = inputs
        hidden = later.hidden + from_belief
        cell = later.cell + hidden * through_output
        gates = step_slopes * jnp.concatenate([cell, cell, cell, hidden], axis=-1)
        earlier = (gates.astype(kernel.dtype) @ kernel.T).astype(hidden.dtype)
        return _cleared(Memory(cell * step_keep, earlier), step_first), gates

    inputs = cotangents[1], jnp.concatenate(slopes, axis=-1), read * (1 - shown**2), keep, first
    memory_gradient, gates = fused_scan(step, cotangents[0], inputs, UNROLL, reverse=True)
    lowered = before.hidden.astype(kernel.dtype), gates.astype(kernel.dtype)
    return jnp.einsum("tbh,tbg->hg", *lowered), gates, memory_gradient, None


_unroll.defvjp(_forward, _backward)
