"""What the learner is paid, which is never what is reported."""

from functools import partial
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
    steps = rollout.steps
    seen = steps.inputs.observations if steps.uncovered is None else steps.uncovered
    keys = jax.random.split(key, (plan.settings.rollout, 2))
    (changed, carry), paid = jax.lax.scan(
        partial(bonus_of_step, plan),
        (variables, rollout.final.bonus),
        (steps.inputs.first, seen, steps.next_obs, keys),
    )
    return changed, rollout._replace(final=rollout.final._replace(bonus=carry)), paid


def bonus_of_step(plan: Plan, state: tuple[Any, Any], step: Any) -> tuple[tuple[Any, Any], Array]:
    """The state is the agent's variables and the bonus's carry."""
    (variables, carry), (first, seen, next_obs, (for_start, for_step)) = state, step
    assert plan.bonus is not None
    own = {kind: arrays["encoder"] for kind, arrays in variables.items() if "encoder" in arrays}

    def features_of(observations: Array) -> Array:
        frames = plan.network.as_floats(variables, observations)
        return jnp.asarray(plan.network.encoder.apply(own, frames, False, method=encode), float)

    with exact_products():
        carry = plan.bonus.started(variables, carry, first, seen, features_of(seen), for_start)
        changed, (carry, paid) = plan.bonus.pay(
            variables, carry, first, next_obs, features_of(next_obs), for_step
        )
    return (changed, carry), paid
