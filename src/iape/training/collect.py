"""The one collector. `choose` then `absorb` is a step, scanned or driven from the host."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from iape import ensemble, scaling
from iape.envs.batching import BatchState, DeviceBatch, Reserve
from iape.envs.interface import Outcome
from iape.losses import Metrics, Trajectory
from iape.networks import Inputs, Memory, Network
from iape.observations import cutout
from iape.traced import is_on

REWARD_SCALING = "reward_scaling"  # The name of its statistics among the agent's variables.


class Actor(NamedTuple):
    """Where each of B games stands, just before an action."""

    memory: Memory | None
    inputs: Inputs
    levels: Array
    returns: Array
    lengths: Array
    discounted: Array | None = None  # The running sum that rewards are scaled by.


class Choice(NamedTuple):
    memory: Memory | None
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


class Rollout(NamedTuple):
    memory: Memory | None  # Before the first step.
    steps: Step  # [T, B]
    final: Actor  # After the last step.


@dataclass(frozen=True)
class Collector:
    network: Network
    policy: ensemble.Policy
    length: int
    cutout: bool = False
    gamma: float = 0.99
    scale_rewards: bool = False
    novelty_bonus: float = 0.0
    reward_scale: float = 1.0
    reward_gamma: float | None = None

    def start(self, observations: Array, levels: Array, key: Array) -> Actor:
        batch = len(levels)
        inputs = Inputs(
            self._seen(observations, key), jnp.zeros(batch, jnp.int32), jnp.ones(batch, bool)
        )
        memory = self.network.blank_memory(batch)
        discounted = jnp.zeros(batch) if self.scale_rewards else None
        return Actor(
            memory, inputs, levels, jnp.zeros(batch), jnp.zeros(batch, jnp.int32), discounted
        )

    def choose(self, variables: Any, actor: Actor, key: Array, time: Array) -> Choice:
        memory, outputs = self.network.step(variables, actor.memory, actor.inputs)
        heads = ensemble.head_of(actor.levels, self.network.heads)
        policy = self.policy(outputs.logits, heads)
        actions = jax.random.categorical(jax.random.fold_in(key, 2 * time), policy)
        return Choice(
            memory,
            actions,
            ensemble.log_prob_of(policy, actions),
            _owned(outputs.values, heads),
            ensemble.entropy(policy),
        )

    def absorb(
        self,
        variables: Any,
        actor: Actor,
        choice: Choice,
        outcome: Outcome,
        key: Array,
        time: Array,
    ) -> tuple[Actor, Step]:
        done, paid = outcome.done, outcome.rewards
        if is_on(self.novelty_bonus):
            paid += self.novelty_bonus * outcome.novel
        trajectory = Trajectory(
            actions=choice.actions,
            rewards=paid,
            done=done,
            truncated=outcome.truncated,
            levels=actor.levels,
            heads=ensemble.head_of(actor.levels, self.network.heads),
            behaviour_log_probs=choice.log_probs,
            behaviour_values=choice.values,
        )
        key = jax.random.fold_in(key, 2 * time + 1)
        returns, lengths = actor.returns + outcome.rewards, actor.lengths + 1
        discount = self.gamma if self.reward_gamma is None else self.reward_gamma
        discounted = None if actor.discounted is None else discount * actor.discounted + paid
        cut_values = self._cut_values(variables, choice, outcome, trajectory.heads, key)
        step = Step(
            actor.inputs,
            trajectory,
            choice.entropy,
            returns * done,
            lengths * done,
            discounted,
            cut_values,
        )
        inputs = Inputs(self._seen(outcome.observations, key), choice.actions, first=done)
        running = jax.tree.map(lambda total: total * ~done, (returns, lengths, discounted))
        return Actor(choice.memory, inputs, outcome.levels, *running), step

    def collect(
        self,
        variables: Any,
        actor: Actor,
        batch: DeviceBatch,
        games: BatchState,
        reserve: Reserve,
        key: Array,
        chances: Array | None = None,
    ) -> tuple[Rollout, BatchState, Reserve]:
        """A whole rollout of an on-device environment."""
        stock = batch.stock(games, self.length, chances)

        def advance(carry: tuple[Actor, BatchState, Reserve], time: Array) -> tuple[Any, Step]:
            actor, games, reserve = carry
            choice = self.choose(variables, actor, key, time)
            games, reserve, outcome = batch.step(games, reserve, choice.actions, chances, stock)
            actor, step = self.absorb(variables, actor, choice, outcome, key, time)
            return (actor, games, reserve), step

        carry = (actor, games, reserve)
        (final, games, reserve), steps = jax.lax.scan(advance, carry, jnp.arange(self.length))
        return Rollout(actor.memory, steps, final), games, reserve

    def first_statistics(self) -> dict[str, Any]:
        return {REWARD_SCALING: scaling.first_moments()} if self.scale_rewards else {}

    def pay(self, variables: Any, rollout: Rollout) -> tuple[Any, Rollout]:
        """Puts the rewards in the values' units, and adds what a truncation left unpaid."""
        steps, rewards = rollout.steps, rollout.steps.trajectory.rewards
        if steps.discounted is not None:
            moments, rewards = scaling.scaled_rewards(
                variables[REWARD_SCALING], rewards, steps.discounted
            )
            variables = {**variables, REWARD_SCALING: moments}
        rewards *= self.reward_scale
        if steps.cut_values is not None:
            rewards += self.gamma * steps.cut_values
        steps = steps._replace(trajectory=steps.trajectory._replace(rewards=rewards))
        return variables, rollout._replace(steps=steps)

    def final_values(self, variables: Any, rollout: Rollout) -> Array:
        """After the last step, by the head that owned it: [B]."""
        _, outputs = self.network.step(variables, rollout.final.memory, rollout.final.inputs)
        return _owned(outputs.values, rollout.steps.trajectory.heads[-1])

    def metrics(self, steps: Step) -> Metrics:
        heads = jax.nn.one_hot(steps.trajectory.heads, self.network.heads)
        return {
            "episodes": steps.trajectory.done.sum().astype(jnp.float32),
            "episode_return": steps.episode_returns.sum(),
            "episode_length": steps.episode_lengths.sum().astype(jnp.float32),
            "entropy": steps.entropy.mean(),
            "head_share": heads.mean(axis=(0, 1)),
        }

    def _seen(self, observations: Array, key: Array) -> Array:
        # Applied on arrival and then stored, so that the learner sees what the actor saw.
        return cutout(key, observations, self.network.spec) if self.cutout else observations

    def _cut_values(
        self, variables: Any, choice: Choice, outcome: Outcome, heads: Array, key: Array
    ) -> Array | None:
        if outcome.last_observations is None:
            return None

        def values() -> Array:
            seen = self._seen(outcome.last_observations, key)
            inputs = Inputs(seen, choice.actions, jnp.zeros_like(outcome.done))
            _, outputs = self.network.step(variables, choice.memory, inputs)
            return jnp.where(outcome.truncated, _owned(outputs.values, heads), 0.0)

        return jax.lax.cond(jnp.any(outcome.truncated), values, lambda: jnp.zeros(len(heads)))


def _owned(values: Array, heads: Array) -> Array:
    return jnp.take_along_axis(values, heads[:, None], axis=1).squeeze(1)
