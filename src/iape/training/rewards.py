"""What the learner is paid, which is never what is reported."""

from typing import Any

from jax import Array

from iape import scaling
from iape.training.collect import Step

REWARD_SCALING = "reward_scaling"  # The name of its statistics among the agent's variables.


def scaled(variables: Any, steps: Step) -> tuple[Any, Array]:
    """With `--scale-rewards`, divided by the running deviation of the discounted return."""
    rewards = steps.trajectory.rewards
    if steps.discounted is None:
        return variables, rewards
    moments, rewards = scaling.scaled_rewards(variables[REWARD_SCALING], rewards, steps.discounted)
    return {**variables, REWARD_SCALING: moments}, rewards
