"""PPO's clipped surrogate with GAE, for the owning head."""

import jax.numpy as jnp
from jax import Array

from iape import returns
from iape.errors import InputError
from iape.losses.interface import Loss, LossSettings, Metrics, Trajectory
from iape.losses.owned import actor_critic, normalised, owned, per_sequence, sequences
from iape.networks import Outputs

PASSES = 3


def prepare(trajectory: Trajectory, final_values: Array, settings: LossSettings) -> Array:
    """The advantages, fixed for all passes over the rollout."""
    values = jnp.concatenate([trajectory.behaviour_values, final_values[None]])
    inputs = sequences(trajectory, jnp.zeros_like(trajectory.rewards), values, settings.gamma)
    return per_sequence(
        returns.gae, inputs.rewards, inputs.discounts, values, decay=settings.gae_lambda
    )


def ppo(outputs: Outputs, trajectory: Trajectory, settings: LossSettings) -> tuple[Array, Metrics]:
    if trajectory.prepared is None:
        raise InputError(
            "this loss calls PPO's function without its hooks: keep them by naming "
            'dataclasses.replace(BUILT_IN["ppo"], function=YOUR_FUNCTION) as the loss'
        )
    view = owned(outputs, trajectory, settings)
    targets = trajectory.behaviour_values + trajectory.prepared
    advantages = normalised(trajectory.prepared, settings)
    if settings.advantages == "auto":
        centred = advantages - view.mean(advantages)
        deviation = jnp.maximum(jnp.sqrt(view.mean(centred**2)), settings.advantage_floor)
        advantages = centred / (deviation + 1e-8)
    if isinstance(settings.value_clip, Array) or settings.value_clip:  # Traced only when it is on.
        # Of the value and its bounded twin, the worse one counts.
        old, reach = trajectory.behaviour_values, settings.value_clip
        near = old + jnp.clip(view.values - old, -reach, reach)
        is_worse = jnp.abs(near - targets) > jnp.abs(view.values - targets)
        view = view._replace(values=jnp.where(is_worse, near, view.values))
    ratios = jnp.exp(view.log_probs - trajectory.behaviour_log_probs)
    bounded = jnp.clip(ratios, 1 - settings.ppo_clip, 1 + settings.ppo_clip)
    surrogate = jnp.minimum(ratios * advantages, bounded * advantages)
    total, metrics = actor_critic(view, -surrogate, targets, settings)
    return total, {**metrics, "clipped_share": view.mean(bounded != ratios)}


LOSS = Loss(ppo, prepare=prepare, passes=PASSES, stepwise=True)
