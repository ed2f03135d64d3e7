"""The one collector. `choose` then `absorb` is a step, scanned or driven from the host."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from iape import ensemble
from iape.environment import Outcome
from iape.envs.batching import DeviceBatch, Running
from iape.loops import Bundle
from iape.losses import Metrics, Trajectory
from iape.networks import Inputs
from iape.observations import cutout
from iape.training.plan import Plan, Rates


class Actor(NamedTuple):
    """Where each of B games stands, just before an action."""

    memory: Any
    inputs: Inputs
    levels: Array
    returns: Array
    lengths: Array
    discounted: Array | None = None  # The running sum that rewards are scaled by.
    bonus: Any = None  # The bonus's carry, which moves on once a rollout.
    uncovered: Array | None = None  # For a bonus, with cutout: the observations without it.


class Choice(NamedTuple):
    memory: Any
    actions: Array
    log_probs: Array
    values: Array
    entropy: Array


class Step(NamedTuple):
    inputs: Inputs
    trajectory: Trajectory
    entropy: Array
    # Of the episode that ended with this step, else 0.
    episode_returns: Array
    episode_lengths: Array
    discounted: Array | None = None
    cut_values: Array | None = None  # After a truncated step, of the last observation; else 0.
    next_obs: Array | None = None  # For a bonus: the next observation, before any reset or cutout.
    uncovered: Array | None = None


class Rollout(NamedTuple):
    memory: Any  # Before the first step.
    steps: Step  # [T, B]
    final: Actor  # After the last step.


def start(plan: Plan, observations: Array, levels: Array, key: Array) -> Actor:
    batch = len(levels)
    inputs = Inputs(
        _seen(plan, observations, key), jnp.zeros(batch, jnp.int32), jnp.ones(batch, bool)
    )
    memory = plan.network.blank_memory(batch)
    discounted = jnp.zeros(batch) if plan.settings.scale_rewards else None
    returns, lengths = jnp.zeros(batch), jnp.zeros(batch, jnp.int32)
    bonus = plan.bonus and plan.bonus.blank_carry(batch)
    uncovered = observations if plan.bonus and plan.settings.cutout else None
    return Actor(memory, inputs, levels, returns, lengths, discounted, bonus, uncovered)


def choose(plan: Plan, variables: Any, actor: Actor, key: Array, time: Array) -> Choice:
    memory, outputs = plan.network.step(variables, actor.memory, actor.inputs)
    heads = ensemble.head_of(actor.levels, plan.network.heads)
    policy = plan.policy(outputs.logits, heads)
    actions = jax.random.categorical(jax.random.fold_in(key, 2 * time), policy)
    return Choice(
        memory,
        actions,
        ensemble.log_prob_of(policy, actions),
        ensemble.pick(outputs.values, heads),
        ensemble.entropy(policy),
    )


def absorb(
    plan: Plan,
    rates: Rates,
    variables: Any,
    actor: Actor,
    choice: Choice,
    outcome: Outcome,
    key: Array,
    time: Array,
) -> tuple[Actor, Step]:
    done, rewards = outcome.done, outcome.rewards
    if rates.novelty_bonus is not None:
        rewards += rates.novelty_bonus * outcome.novel
    trajectory = Trajectory(
        actions=choice.actions,
        rewards=rewards,
        done=done,
        truncated=outcome.truncated,
        levels=actor.levels,
        heads=ensemble.head_of(actor.levels, plan.network.heads),
        behaviour_log_probs=choice.log_probs,
        behaviour_values=choice.values,
    )
    key = jax.random.fold_in(key, 2 * time + 1)
    returns, lengths = actor.returns + outcome.rewards, actor.lengths + 1
    discount = rates.gamma if plan.settings.reward_gamma is None else plan.settings.reward_gamma
    discounted = None if actor.discounted is None else discount * actor.discounted + rewards
    cut_values = _cut_values(plan, variables, choice, outcome, trajectory.heads, key)
    step = Step(
        actor.inputs,
        trajectory,
        choice.entropy,
        returns * done,
        lengths * done,
        discounted,
        cut_values,
        outcome.last_observations if plan.bonus else None,
        actor.uncovered,
    )
    inputs = Inputs(_seen(plan, outcome.observations, key), choice.actions, first=done)
    running = jax.tree.map(lambda total: total * ~done, (returns, lengths, discounted))
    uncovered = None if actor.uncovered is None else outcome.observations
    return Actor(choice.memory, inputs, outcome.levels, *running, actor.bonus, uncovered), step  # type: ignore[call-arg]


def rollout(
    plan: Plan,
    rates: Rates,
    variables: Any,
    actor: Actor,
    batch: DeviceBatch,
    envs: Running,
    key: Array,
    probs: Array | None = None,
) -> tuple[Rollout, Running]:
    """A whole rollout of an on-device environment."""

    def advance(play: Any, carry: tuple[Actor, Running], time: Array) -> tuple[Any, Bundle]:
        actor, envs = carry
        choice = choose(plan, variables, actor, key, time)
        envs, outcome = play(envs, choice.actions)
        actor, step = absorb(plan, rates, variables, actor, choice, outcome, key, time)
        return (actor, envs), Bundle.of(step)

    (final, envs), steps = batch.scan(advance, actor, envs, plan.settings.rollout, probs)
    return Rollout(actor.memory, steps.opened(), final), envs


def final_values(plan: Plan, variables: Any, rollout: Rollout) -> Array:
    """After the last step, by the head that owned it: [B]."""
    _, outputs = plan.network.step(variables, rollout.final.memory, rollout.final.inputs)
    return ensemble.pick(outputs.values, rollout.steps.trajectory.heads[-1])


def metrics(plan: Plan, steps: Step) -> Metrics:
    heads = jax.nn.one_hot(steps.trajectory.heads, plan.network.heads)
    return {
        "episodes": steps.trajectory.done.sum().astype(jnp.float32),
        "episode_return": steps.episode_returns.sum(),
        "episode_length": steps.episode_lengths.sum().astype(jnp.float32),
        "entropy": steps.entropy.mean(),
        "head_share": heads.mean(axis=(0, 1)),
    }


def _seen(plan: Plan, observations: Array, key: Array) -> Array:
    # Applied on arrival and then stored, so that the learner sees what the actor saw.
    return cutout(key, observations, plan.network.spec) if plan.settings.cutout else observations


def _cut_values(
    plan: Plan, variables: Any, choice: Choice, outcome: Outcome, heads: Array, key: Array
) -> Array | None:
    if not plan.truncates:
        return None

    def values() -> Array:
        seen = _seen(plan, outcome.last_observations, key)
        inputs = Inputs(seen, choice.actions, jnp.zeros_like(outcome.done))
        _, outputs = plan.network.step(variables, choice.memory, inputs)
        return jnp.where(outcome.truncated, ensemble.pick(outputs.values, heads), 0.0)

    return jax.lax.cond(jnp.any(outcome.truncated), values, lambda: jnp.zeros(len(heads)))
