"""How a rollout is dealt into minibatches: as whole sequences, or as shuffled steps."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from iape.losses import Trajectory
from iape.networks import Inputs
from iape.training.collect import Rollout


class Minibatch(NamedTuple):
    memory: Any
    inputs: Inputs  # [T+1, B]: the last is only there for its value.
    trajectory: Trajectory


def minibatch_order(key: Array, num_envs: int, minibatch: int, epochs: int) -> Array:
    """For each update, which game to take from each of `minibatch` equal runs of games.

    A run lies on one device, so no frames cross devices, and the order is the same on any number.
    """
    picks = jnp.tile(jnp.arange(num_envs // minibatch)[:, None], (epochs, 1, minibatch))
    return jax.random.permutation(key, picks, axis=1, independent=True).reshape(-1, minibatch)


def take_minibatch(rollout: Rollout, picks: Array) -> Minibatch:
    def take(tree: Any, axis: int) -> Any:
        def from_runs(array: Array) -> Array:
            runs = array.reshape(*array.shape[:axis], len(picks), -1, *array.shape[axis + 1 :])
            return jax.vmap(
                lambda run, pick: jax.lax.dynamic_index_in_dim(run, pick, axis, keepdims=False),
                in_axes=(axis, 0),
                out_axes=axis,
            )(runs, picks)

        return jax.tree.map(from_runs, tree)

    inputs = jax.tree.map(
        lambda steps, final: jnp.concatenate([steps, final[None]]),
        take(rollout.steps.inputs, 1),
        take(rollout.final.inputs, 0),
    )
    return Minibatch(take(rollout.memory, 0), inputs, take(rollout.steps.trajectory, 1))


def step_order(key: Array, steps: int, num_envs: int, minibatch: int, epochs: int) -> Array:
    """For each update, [steps, minibatch] of the rollout's steps, each as time * games + game."""
    picks = jnp.tile(jnp.arange(steps * num_envs), (epochs, 1))
    return jax.random.permutation(key, picks, axis=1, independent=True).reshape(
        -1, steps, minibatch
    )


def take_steps(rollout: Rollout, picks: Array) -> Minibatch:
    """Unrelated steps in the shape of sequences. The last row only fills the shape."""
    inputs = take_rows(rollout.steps.inputs, jnp.concatenate([picks, picks[:1]]))
    return Minibatch(None, inputs, take_rows(rollout.steps.trajectory, picks))


def take_rows(steps: Any, picks: Array) -> Any:
    return jax.tree.map(lambda array: array[jnp.divmod(picks, array.shape[1])], steps)
