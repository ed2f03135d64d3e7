"""The one collector. `choose` then `absorb` is a step, scanned or driven from the host."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from iape import ensemble
from iape.envs.batching import DeviceBatch, Games
from iape.envs.interface import Outcome
from iape.losses import Metrics, Trajectory
from iape.networks import Inputs, Memory, Network
from iape.observations import cutout


class Actor(NamedTuple):
    """Where each of B games stands, just before an action."""

    memory: Memory
    inputs: Inputs
    levels: Array
    returns: Array
    lengths: Array


class Choice(NamedTuple):
    memory: Memory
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


class Rollout(NamedTuple):
    memory: Memory  # Before the first step.
    steps: Step  # [T, B]
    final: Actor  # After the last step.


@dataclass(frozen=True)
class Collector:
    network: Network
    policy: ensemble.Policy
    length: int
    cutout: bool = False

    def start(self, observations: Array, levels: Array, key: Array) -> Actor:
        batch = len(levels)
        inputs = Inputs(
            self._seen(observations, key), jnp.zeros(batch, jnp.int32), jnp.ones(batch, bool)
        )
        memory = self.network.blank_memory(batch)
        return Actor(memory, inputs, levels, jnp.zeros(batch), jnp.zeros(batch, jnp.int32))

    def choose(self, variables: Any, actor: Actor, key: Array, time: Array) -> Choice:
        memory, outputs = self.network.step(variables, actor.memory, actor.inputs)
        heads = ensemble.head_of(actor.levels, self.network.heads)
        policy = self.policy(outputs.logits, heads)
        actions = jax.random.categorical(jax.random.fold_in(key, 2 * time), policy)
        return Choice(
            memory,
            actions,
            ensemble.log_prob_of(policy, actions),
            jnp.take_along_axis(outputs.values, heads[:, None], axis=1).squeeze(1),
            ensemble.entropy(policy),
        )

    def absorb(
        self, actor: Actor, choice: Choice, outcome: Outcome, key: Array, time: Array
    ) -> tuple[Actor, Step]:
        done = outcome.done
        trajectory = Trajectory(
            actions=choice.actions,
            rewards=outcome.rewards,
            done=done,
            truncated=outcome.truncated,
            levels=actor.levels,
            heads=ensemble.head_of(actor.levels, self.network.heads),
            behaviour_log_probs=choice.log_probs,
            behaviour_values=choice.values,
        )
        returns, lengths = actor.returns + outcome.rewards, actor.lengths + 1
        step = Step(actor.inputs, trajectory, choice.entropy, returns * done, lengths * done)
        seen = self._seen(outcome.observations, jax.random.fold_in(key, 2 * time + 1))
        inputs = Inputs(seen, choice.actions, first=done)
        return Actor(choice.memory, inputs, outcome.levels, returns * ~done, lengths * ~done), step

    def collect(
        self, variables: Any, actor: Actor, batch: DeviceBatch, games: Games, key: Array
    ) -> tuple[Rollout, Games]:
        """A whole rollout of an on-device environment."""

        def advance(carry: tuple[Actor, Games, Any], time: Array) -> tuple[Any, Step]:
            actor, games, reserve = carry
            choice = self.choose(variables, actor, key, time)
            games, reserve, outcome = batch.step(games, reserve, choice.actions)
            actor, step = self.absorb(actor, choice, outcome, key, time)
            return (actor, games, reserve), step

        carry = (actor, games, batch.empty_reserve(games))
        (final, games, _), steps = jax.lax.scan(advance, carry, jnp.arange(self.length))
        return Rollout(actor.memory, steps, final), games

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
