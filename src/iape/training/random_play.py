"""Shows a bonus its `random_steps` of random play before training. The agent learns nothing."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from iape import streams
from iape.environment import Outcome
from iape.envs.batching import DeviceBatch, Running
from iape.training.plan import Plan
from iape.training.rewards import bonus_of_step


class Shown(NamedTuple):
    """The bonus's carry in each of B games, and what they see next."""

    carry: Any
    first: Array
    observations: Array


def steps_of(plan: Plan) -> int:
    return getattr(plan.bonus.module, "random_steps", 0) if plan.bonus else 0


def start(plan: Plan, observations: Array) -> Shown:
    assert plan.bonus is not None
    size = len(observations)
    return Shown(plan.bonus.blank_carry(size), jnp.ones(size, bool), observations)


def actions(plan: Plan, key: Array, time: Array) -> Array:
    size, choices = plan.settings.num_envs, plan.network.num_actions
    return jax.random.randint(_keys(key, time)[0], (size,), 0, choices)


def show(
    plan: Plan, variables: Any, shown: Shown, outcome: Outcome, key: Array, time: Array
) -> tuple[Any, Shown]:
    step = shown.first, shown.observations, outcome.last_observations, _keys(key, time)[1:]
    (variables, carry), _ = bonus_of_step(plan, (variables, shown.carry), step)
    return variables, Shown(carry, outcome.done, outcome.observations)


def on_device(plan: Plan, batch: DeviceBatch, variables: Any, key: Array) -> Any:
    """The variables, with the bonus's statistics."""

    def play(time: Array, state: tuple[Running, Any, Shown]) -> tuple[Running, Any, Shown]:
        running, outcome = batch.step(state[0], actions(plan, key, time))
        return running, *show(plan, *state[1:], outcome, key, time)

    running, observations = batch.reset(_keys(key, steps_of(plan))[0])
    state = running, variables, start(plan, observations)
    return jax.lax.fori_loop(0, steps_of(plan), play, state)[1]


def _keys(key: Array, time: Array | int) -> Array:
    return jax.random.split(jax.random.fold_in(streams.of(key, streams.RANDOM_PLAY), time), 3)
