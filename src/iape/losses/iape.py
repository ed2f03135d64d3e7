"""The paper's loss, Eq. 31-33. With one head it is the actor-critic of the paper's baselines."""

import jax.numpy as jnp
from jax import Array

from iape import returns
from iape.losses.interface import Loss, LossSettings, Metrics, Trajectory
from iape.losses.owned import actor_critic, normalised, owned, per_sequence
from iape.networks import Outputs


def iape(outputs: Outputs, trajectory: Trajectory, settings: LossSettings) -> tuple[Array, Metrics]:
    view = owned(outputs, trajectory, settings)
    rewards, discounts, log_ratios, values = view.sequences
    bounds = {"n": settings.n, "w_min": settings.w_min, "w_max": settings.w_max}
    eq_31 = returns.clipped_iw_returns
    if settings.control_variate:
        eq_31 = returns.control_variate_returns
    targets = per_sequence(eq_31, *view.sequences, **bounds)
    advantages = per_sequence(returns.unweighted_advantages, rewards, discounts, values, targets)
    advantages = jnp.exp(log_ratios) * normalised(advantages, settings)  # Eq. 32
    total, metrics = actor_critic(view, -advantages * view.log_probs, targets, settings)  # Eq. 33
    clipped = per_sequence(returns.clipped_share, discounts, log_ratios, **bounds)
    return total, {**metrics, "clipped_share": clipped.mean()}


LOSS = Loss(iape)
