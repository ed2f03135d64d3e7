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
    targets, advantages = per_sequence(
        returns.vtrace, *view.sequences, ratio_max=settings.vtrace_clip
    )
    policy_losses = -normalised(advantages, settings) * view.log_probs
    total, metrics = actor_critic(view, policy_losses, targets, settings)
    clipped = view.sequences.log_ratios > jnp.log(settings.vtrace_clip)
    return total, {**metrics, "clipped_share": view.mean(clipped)}


LOSS = Loss(vtrace)
