"""The paper's loss, Eq. 31-33. With one head it is the actor-critic of the paper's baselines."""

from jax import Array

from iape import returns
from iape.losses.interface import Loss, LossSettings, Metrics, Trajectory
from iape.losses.owned import actor_critic, normalised, owned, per_sequence
from iape.networks import Outputs


def iape(outputs: Outputs, trajectory: Trajectory, settings: LossSettings) -> tuple[Array, Metrics]:
    view = owned(outputs, trajectory, settings)
    inputs = view.sequences
    bounds = {"n": settings.n, "w_min": settings.w_min, "w_max": settings.w_max}
    targets = per_sequence(returns.clipped_iw_returns, *inputs, **bounds)  # Eq. 31
    advantages = per_sequence(returns.iw_advantages, *inputs, targets)  # Eq. 32
    policy_losses = -normalised(advantages, settings) * view.log_probs
    total, metrics = actor_critic(view, policy_losses, targets, settings)  # Eq. 33
    clipped = per_sequence(returns.clipped_share, inputs.discounts, inputs.log_ratios, **bounds)
    return total, {**metrics, "clipped_share": clipped.mean()}


LOSS = Loss(iape)
