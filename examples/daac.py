"""DAAC, after Raileanu and Fergus 2021: the value has a network of its own, and more passes.

python -m iape.experiments.train --preset procgen --env maze --loss examples/daac.py:loss

The policy's network predicts the advantage of the action taken, in place of the value. The paper's
critic is a second IMPALA network with a clipped error. This one is smaller, and is not clipped.
It learns from every rollout, where the authors train theirs on every 32nd in some games.
"""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from iape.losses import BUILT_IN, LossSettings, Outputs, Trajectory, normalised


class Critic(nn.Module):
    @nn.compact
    def __call__(self, observations: Array) -> Array:
        if observations.ndim == 4:
            for channels in (16, 32, 32):
                observations = nn.relu(nn.Conv(channels, (3, 3), strides=2)(observations))
        hidden = nn.relu(nn.Dense(256)(observations.reshape(len(observations), -1)))
        return nn.Dense(1)(hidden)[:, 0]


def daac(
    outputs: Outputs,
    trajectory: Trajectory,
    settings: LossSettings,
    *,
    module: nn.Dense,
    weight: float = 0.25,
) -> tuple[Array, dict]:
    # With a critic, PPO's value error has no gradient.
    total, metrics = BUILT_IN["ppo"].function(outputs, trajectory, settings)
    actions = jax.nn.one_hot(trajectory.actions, outputs.logits.shape[-1])
    predicted = module(jnp.concatenate([outputs.beliefs[:-1], actions], axis=-1))[..., 0]
    error = jnp.mean((predicted - normalised(trajectory.prepared, settings)) ** 2)
    return total + weight * error, {**metrics, "advantage_error": error}


loss = dataclasses.replace(
    BUILT_IN["ppo"], function=daac, module=nn.Dense(1), passes=1, critic=Critic(), critic_passes=9
)
