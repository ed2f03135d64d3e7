"""A minibatch as the owning heads see it: the common first step of every built-in loss."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from iape import ensemble
from iape.losses.interface import LossSettings, Metrics, Trajectory
from iape.networks import Outputs


class Sequences(NamedTuple):
    """The first four arguments of the functions in `iape.returns`. They carry no gradient."""

    rewards: Array  # [T, B]
    discounts: Array  # [T, B]
    log_ratios: Array  # [T, B]
    values: Array  # [T+1, B]


class Owned(NamedTuple):
    """Arrays of [T, B]. Gradients flow through the first three, to the owning head alone."""

    policy: Array  # Log-probabilities of all actions, [T, B, A].
    log_probs: Array  # Of the action taken.
    values: Array
    sequences: Sequences
    counted: Array  # The steps that `mean` is over: all, unless a loss replaces this.

    def mean(self, per_step: Array) -> Array:
        return jnp.where(self.counted, per_step, 0.0).sum() / jnp.maximum(self.counted.sum(), 1)


def owned(outputs: Outputs, trajectory: Trajectory, settings: LossSettings) -> Owned:
    """Each step's own head, out of logits [T, B, M, A] and values [T+1, B, M]."""
    policy = ensemble.owner(outputs.logits, trajectory.heads)
    log_probs = ensemble.log_prob_of(policy, trajectory.actions)
    # If the last step ended its episode the final value is unused; if not, the owner is the same.
    heads = jnp.concatenate([trajectory.heads, trajectory.heads[-1:]])
    values = ensemble.pick(outputs.values, heads)
    log_ratios = log_probs - trajectory.behaviour_log_probs
    inputs = sequences(trajectory, log_ratios, values, settings.gamma)
    return Owned(policy, log_probs, values[:-1], inputs, jnp.ones_like(trajectory.done))


def sequences(trajectory: Trajectory, log_ratios: Array, values: Array, gamma: float) -> Sequences:
    discounts = jnp.where(trajectory.done, 0.0, gamma)
    return stop_gradient(Sequences(trajectory.rewards, discounts, log_ratios, values))


def normalised(advantages: Array, settings: LossSettings) -> Array:
    """With `--advantages normalised`, centred in the minibatch and divided by their deviation.

    Without the floor, a minibatch with no reward would make full-sized steps of the critic's noise.
    It comes before any importance weight: a mean that is subtracted afterwards is no baseline.
    """
    if settings.advantages != "normalised" or advantages.size == 1:
        return advantages
    deviation = jnp.maximum(advantages.std(ddof=1), settings.advantage_floor)
    return (advantages - advantages.mean()) / (deviation + 1e-8)


def per_sequence(function: Callable[..., Any], *arrays: Array, **options: Any) -> Any:
    """Applies a function of one sequence to each column of [T, B] arrays."""
    return jax.vmap(partial(function, **options), in_axes=1, out_axes=-1)(*arrays)


def actor_critic(
    view: Owned, policy_losses: Array, targets: Array, settings: LossSettings
) -> tuple[Array, Metrics]:
    """Eq. 33 without the l2 penalty, which the learner adds, and with an optional entropy bonus."""
    policy_loss = view.mean(policy_losses)
    value_error = view.mean((view.values - stop_gradient(targets)) ** 2)
    entropy = view.mean(ensemble.entropy(view.policy))
    total = policy_loss + settings.value_weight * value_error - settings.entropy_weight * entropy
    return total, {"policy_loss": policy_loss, "value_error": value_error, "head_entropy": entropy}
