"""Training as two pure functions, `init` and `iterate`, for on-device environments."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from iape import ensemble, returns
from iape.envs.batching import DeviceBatch, Reserve
from iape.envs.interface import Levels
from iape.envs.samplers import Sampler, Visits
from iape.losses import Metrics, per_sequence
from iape.traced import Numbers, with_numbers
from iape.training.collect import Collector, Rollout
from iape.training.learn import Learner, LearnerState


class Progress(NamedTuple):
    """The part of a run that every device holds whole."""

    key: Array
    iteration: Array
    learner: LearnerState
    sampler: Any = None
    played: Array | None = None  # For each training level. Format 1 did not keep it.

    def keys(self) -> Array:
        """This iteration's keys, for acting and for learning."""
        return jax.random.split(jax.random.fold_in(self.key, self.iteration))


class TrainState(NamedTuple):
    progress: Progress
    actor: Any  # These two have one row a game, and are split over the devices.
    games: Any


@dataclass(frozen=True)
class Trainer:
    """All of training but the games, which may be on the device or on the host."""

    collector: Collector
    learner: Learner
    sampler: Sampler
    train_levels: Levels
    num_envs: int

    def with_numbers(self, numbers: Numbers) -> "Trainer":
        loss = replace(
            self.learner.loss, settings=with_numbers(self.learner.loss.settings, numbers)
        )
        optimizer = with_numbers(self.learner.optimizer, numbers)
        learner = with_numbers(self.learner, numbers, loss=loss, optimizer=optimizer)
        return replace(self, collector=with_numbers(self.collector, numbers), learner=learner)

    def first_progress(self, key: Array) -> tuple[Progress, Array, Array]:
        """The start of a run, and the keys for its order of levels and its first observations."""
        for_run, for_weights, for_levels, for_observations = jax.random.split(key, 4)
        state, count = self.learner.init(for_weights), self.train_levels.size
        state = state._replace(variables={**state.variables, **self.collector.first_statistics()})
        sampler, played = self.sampler.init(count, self.num_envs), jnp.zeros(count, bool)
        return Progress(for_run, jnp.int32(0), state, sampler, played), for_levels, for_observations

    def chances(self, progress: Progress) -> Array | None:
        """Of each training level, during this iteration's rollout. None is uniform."""
        if progress.sampler is None:
            return None
        count = self.learner.network.heads
        heads = ensemble.head_of(jnp.asarray(self.train_levels.numbers()), count)
        return self.sampler.chances(progress.sampler, heads, count)

    def learn_from(self, progress: Progress, rollout: Rollout) -> tuple[Progress, Metrics]:
        variables, rollout = self.collector.pay(progress.learner.variables, rollout)
        steps, final_values = rollout.steps, self.collector.final_values(variables, rollout)
        state, metrics = self.learner.learn(
            progress.learner._replace(variables=variables),
            rollout,
            final_values,
            progress.keys()[1],
        )
        # Only now, so that the learner scaled each observation as the actor did.
        variables = self.learner.network.having_seen(state.variables, steps.inputs.observations)

        trajectory, advantages = steps.trajectory, self._advantages(rollout, final_values)
        indices = trajectory.levels - self.train_levels.start
        played = progress.played
        if played is not None:
            played = played.at[indices].set(True, mode="drop", wrap_negative_indices=False)
        sampler = self.sampler.update(
            progress.sampler, Visits(indices, steps.inputs.first, trajectory.done, advantages)
        )
        spread = (advantages + trajectory.behaviour_values).var()
        explained = jnp.where(spread > 0, 1 - advantages.var() / spread, 0.0)
        state = state._replace(variables=variables)
        progress = Progress(progress.key, progress.iteration + 1, state, sampler, played)
        return progress, {
            "explained_variance": explained,
            **metrics,
            **self.collector.metrics(steps),
        }

    def _advantages(self, rollout: Rollout, final_values: Array) -> Array:
        """By GAE from the values that were acted on, whatever the loss."""
        trajectory, settings = rollout.steps.trajectory, self.learner.loss.settings
        values = jnp.concatenate([trajectory.behaviour_values, final_values[None]])
        discounts = jnp.where(trajectory.done, 0.0, settings.gamma)
        return per_sequence(
            returns.gae, trajectory.rewards, discounts, values, decay=settings.gae_lambda
        )


@dataclass(frozen=True)
class Loop:
    """`init` and `iterate` work under jit, and under vmap over seeds."""

    batch: DeviceBatch
    trainer: Trainer

    @property
    def collector(self) -> Collector:
        return self.trainer.collector

    @property
    def learner(self) -> Learner:
        return self.trainer.learner

    def init(self, key: Array) -> TrainState:
        progress, for_levels, for_observations = self.trainer.first_progress(key)
        games = self.batch.reset(for_levels)
        actor = self.collector.start(self.batch.observe(games), games.levels, for_observations)
        return TrainState(progress, actor, games)

    def iterate(self, state: TrainState) -> tuple[TrainState, Metrics]:
        """Collects one rollout and learns from it. `episode_*` metrics are sums over `episodes`."""
        state, _, metrics = self._iterate(state, self.batch.empty_reserve(state.games))
        return state, metrics

    def chunk(self, state: TrainState, count: Array) -> tuple[TrainState, Metrics]:
        """`count` iterations and the sums of their metrics. One compilation serves any count."""
        iterate = jax.jit(self._iterate)  # So that it is traced once for both uses.

        def add(_: Array, carry: tuple[TrainState, Reserve, Metrics]) -> Any:
            state, reserve, metrics = iterate(*carry[:2])
            return state, reserve, jax.tree.map(jnp.add, carry[2], metrics)

        reserve = self.batch.empty_reserve(state.games)
        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(iterate, state, reserve)[2])
        state, _, sums = jax.lax.fori_loop(0, count, add, (state, reserve, zeros))
        return state, sums

    def with_tables(self, tables: Any) -> "Loop":
        return replace(self, batch=self.batch.with_tables(tables))

    def with_numbers(self, numbers: Numbers) -> "Loop":
        return replace(self, trainer=self.trainer.with_numbers(numbers))

    def _iterate(self, state: TrainState, reserve: Reserve) -> tuple[TrainState, Reserve, Metrics]:
        progress, actor, games = state
        chances = self.trainer.chances(progress)
        if chances is not None:  # What is in reserve was drawn with the last rollout's.
            reserve = self.batch.empty_reserve(games)
        rollout, games, reserve = self.collector.collect(
            progress.learner.variables,
            actor,
            self.batch,
            games,
            reserve,
            progress.keys()[0],
            chances,
        )
        progress, metrics = self.trainer.learn_from(progress, rollout)
        return TrainState(progress, rollout.final, games), reserve, metrics
