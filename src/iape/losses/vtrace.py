"""IMPALA's V-trace for the owning head. It clips each ratio, where Eq. 31 clips their product."""

import jax.numpy as jnp
from jax import Array

from iape import returns
from iape.losses.interface import Loss, LossSettings, Metrics, Trajectory
from iape.losses.owned import actor_critic, normalised, owned, per_sequence
from iape.networks import Outputs


def vtrace(
    outputs: Outputs, trajectory: Trajectory, settings: LossSettings
) -> tuple[Array, Metrics]:
    view = owned(outputs, trajectory, settings)
    rewards, discounts, log_ratios, values = view.sequences
    targets, _ = per_sequence(returns.vtrace, *view.sequences, ratio_max=settings.vtrace_clip)
    advantages = per_sequence(returns.unweighted_advantages, rewards, discounts, values, targets)
    bound = jnp.log(settings.vtrace_clip)
    advantages = jnp.exp(jnp.minimum(log_ratios, bound)) * normalised(advantages, settings)
    total, metrics = actor_critic(view, -advantages * view.log_probs, targets, settings)
    return total, {**metrics, "clipped_share": view.mean(log_ratios > bound)}


LOSS = Loss(vtrace)
