"""What the learner is paid, which is never what is reported."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from iape import scaling
from iape.networks.network import encode, exact_products
from iape.training.collect import Rollout, Step
from iape.training.plan import Plan

REWARD_SCALING = "reward_scaling"  # The name of its statistics among the agent's variables.


def scaled(variables: Any, steps: Step) -> tuple[Any, Array]:
    """With `--scale-rewards`, divided by the running deviation of the discounted return."""
    rewards = steps.trajectory.rewards
    if steps.discounted is None:
        return variables, rewards
    moments, rewards = scaling.scaled_rewards(variables[REWARD_SCALING], rewards, steps.discounted)
    return {**variables, REWARD_SCALING: moments}, rewards


def bonuses(plan: Plan, variables: Any, rollout: Rollout, key: Array) -> tuple[Any, Rollout, Array]:
    """The bonus of each step [T, B]. The rollout's last actor gets the carry to go on with."""
    bonus, steps, encoder = plan.bonus, rollout.steps, plan.network.encoder
    assert bonus is not None
    own = {kind: arrays["encoder"] for kind, arrays in variables.items() if "encoder" in arrays}

    def features_of(observations: Array) -> Array:
        frames = plan.network.as_floats(variables, observations)
        return jnp.asarray(encoder.apply(own, frames, False, method=encode), float)

    def pay(carry: tuple[Any, Any], step: Any) -> tuple[Any, Array]:
        first, seen, next_obs, (for_start, for_step) = step
        before = bonus.started(*carry, first, seen, features_of(seen), for_start)
        changed, (after, paid) = bonus.pay(
            carry[0], before, first, next_obs, features_of(next_obs), for_step
        )
        return (changed, after), paid

    with exact_products():
        seen = steps.inputs.observations if steps.uncovered is None else steps.uncovered
        rows = (
            steps.inputs.first,
            seen,
            steps.next_obs,
            jax.random.split(key, (plan.settings.rollout, 2)),
        )
        (changed, carry), paid = jax.lax.scan(pay, (variables, rollout.final.bonus), rows)
    return changed, rollout._replace(final=rollout.final._replace(bonus=carry)), paid
