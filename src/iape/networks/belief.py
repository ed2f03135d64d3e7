"""The belief: an LSTM that forgets everything at an episode's first step."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array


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


def unroll_plainly(
    kernel: Array, drive: Array, memory: Memory, first: Array
) -> tuple[Memory, Array]:
    def step(memory: Memory, inputs: tuple[Array, Array]) -> tuple[Memory, Array]:
        step_drive, step_first = inputs
        cell, hidden = (jnp.where(step_first[:, None], 0.0, part) for part in memory)
        gates = step_drive + hidden.astype(kernel.dtype) @ kernel
        write, keep, candidate, read = jnp.split(gates, 4, axis=-1)
        # The 1 starts the forget gate mostly open.
        cell = nn.sigmoid(keep + 1) * cell + nn.sigmoid(write) * jnp.tanh(candidate)
        hidden = nn.sigmoid(read) * jnp.tanh(cell)
        return Memory(cell, hidden), hidden

    return jax.lax.scan(step, memory, (drive, first))


# The kernel's gradient is one large product after the scan, in place of T thin ones inside it.
_unroll = jax.custom_vjp(unroll_plainly)


def _forward(kernel: Array, drive: Array, memory: Memory, first: Array) -> tuple[Any, Any]:
    (last, beliefs), pull_back = jax.vjp(
        lambda drive, memory: unroll_plainly(kernel, drive, memory, first), drive, memory
    )
    previous = jnp.concatenate([memory.hidden[None], beliefs[:-1]])
    previous = jnp.where(first[..., None], 0.0, previous).astype(kernel.dtype)
    return (last, beliefs), (pull_back, previous)


def _backward(saved: Any, cotangents: Any) -> tuple[Array, Array, Memory, None]:
    pull_back, previous = saved
    drive_gradient, memory_gradient = pull_back(cotangents)
    kernel_gradient = jnp.einsum("tbh,tbg->hg", previous, drive_gradient.astype(previous.dtype))
    return kernel_gradient, drive_gradient, memory_gradient, None


_unroll.defvjp(_forward, _backward)
