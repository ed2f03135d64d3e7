"""Training as two pure functions, `init` and `iterate`, for on-device environments."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from iape.envs.batching import DeviceBatch
from iape.losses import Metrics
from iape.training.collect import Collector, Rollout
from iape.training.learn import Learner, LearnerState


class Progress(NamedTuple):
    """The part of a run that every device holds whole."""

    key: Array
    iteration: Array
    learner: LearnerState

    def keys(self) -> Array:
        """This iteration's keys, for acting and for learning."""
        return jax.random.split(jax.random.fold_in(self.key, self.iteration))


class TrainState(NamedTuple):
    progress: Progress
    actor: Any  # These two have one row a game, and are split over the devices.
    games: Any


def first_progress(learner: Learner, key: Array) -> tuple[Progress, Array, Array]:
    """The start of a run, and the keys for its order of levels and its first observations."""
    for_run, for_weights, for_levels, for_observations = jax.random.split(key, 4)
    return Progress(for_run, jnp.int32(0), learner.init(for_weights)), for_levels, for_observations


def learn_from(
    collector: Collector, learner: Learner, progress: Progress, rollout: Rollout
) -> tuple[Progress, Metrics]:
    state, metrics = learner.learn(progress.learner, rollout, progress.keys()[1])
    progress = Progress(progress.key, progress.iteration + 1, state)
    return progress, {**metrics, **collector.metrics(rollout.steps)}


@dataclass(frozen=True)
class Loop:
    """`init` and `iterate` work under jit, and under vmap over seeds."""

    batch: DeviceBatch
    collector: Collector
    learner: Learner

    def init(self, key: Array) -> TrainState:
        progress, for_levels, for_observations = first_progress(self.learner, key)
        games = self.batch.reset(for_levels)
        actor = self.collector.start(self.batch.observe(games), games.levels, for_observations)
        return TrainState(progress, actor, games)

    def iterate(self, state: TrainState) -> tuple[TrainState, Metrics]:
        """Collects one rollout and learns from it. `episode_*` metrics are sums over `episodes`."""
        progress = state.progress
        rollout, games = self.collector.collect(
            progress.learner.variables, state.actor, self.batch, state.games, progress.keys()[0]
        )
        progress, metrics = learn_from(self.collector, self.learner, progress, rollout)
        return TrainState(progress, rollout.final, games), metrics

    def chunk(self, state: TrainState, count: Array) -> tuple[TrainState, Metrics]:
        """`count` iterations and the sums of their metrics. One compilation serves any count."""
        iterate = jax.jit(self.iterate)  # So that it is traced once for both uses.

        def add(_: Array, carry: tuple[TrainState, Metrics]) -> tuple[TrainState, Metrics]:
            state, metrics = iterate(carry[0])
            return state, jax.tree.map(jnp.add, carry[1], metrics)

        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(iterate, state)[1])
        return jax.lax.fori_loop(0, count, add, (state, zeros))

    def with_tables(self, tables: Any) -> "Loop":
        return replace(self, batch=self.batch.with_tables(tables))
