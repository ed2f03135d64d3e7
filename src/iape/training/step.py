"""One iteration of training, top to bottom: collect, scale rewards, learn."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from iape import ensemble, returns, streams
from iape.envs.batching import DeviceBatch
from iape.envs.samplers import Visits
from iape.jax_settings import usual_jax, usual_key
from iape.losses import Metrics, per_sequence
from iape.training import collect, learn, random_play
from iape.training.collect import Rollout
from iape.training.plan import Plan, Rates
from iape.training.rewards import bonuses, scaled


class Progress(NamedTuple):
    """The part of a run that every device holds whole."""

    key: Array
    iteration: Array
    learner: learn.LearnerState
    sampler: Any = None
    played: Array | None = None  # For each training level. Format 1 did not keep it.

    def keys(self) -> Array:
        """This iteration's keys, for acting and for learning."""
        return jax.random.split(jax.random.fold_in(self.key, self.iteration))

    def with_variables(self, variables: Any) -> "Progress":
        return self._replace(learner=self.learner._replace(variables=variables))


class TrainState(NamedTuple):
    progress: Progress
    actor: Any  # These two have one row a game, and are split over the devices.
    games: Any


def first_progress(plan: Plan, rates: Rates, key: Array) -> tuple[Progress, Array, Array]:
    """The start of a run, and the keys for its order of levels and its first observations."""
    for_run, for_weights, for_levels, for_observations = jax.random.split(key, 4)
    learner, count = learn.first_state(plan, rates, for_weights), plan.settings.train_range.size
    sampler, played = plan.sampler.init(count, plan.settings.num_envs), jnp.zeros(count, bool)
    return Progress(for_run, jnp.int32(0), learner, sampler, played), for_levels, for_observations


def level_probs(plan: Plan, progress: Progress) -> Array | None:
    """Of each training level, during this iteration's rollout. None is uniform."""
    if progress.sampler is None:
        return None
    heads = ensemble.head_of(jnp.asarray(plan.settings.train_range.numbers()), plan.network.heads)
    return plan.sampler.probs(progress.sampler, heads, plan.network.heads)


def step(
    plan: Plan, rates: Rates, batch: DeviceBatch, state: TrainState
) -> tuple[TrainState, Metrics]:
    """For games on the device. Games on the host are collected by `drivers.HostDriver`."""
    progress, actor, envs = state
    variables, key = progress.learner.variables, progress.keys()[0]
    probs = level_probs(plan, progress)
    rollout, envs = collect.rollout(plan, rates, variables, actor, batch, envs, key, probs)
    progress, actor, metrics = learn_from(plan, rates, progress, rollout)
    return TrainState(progress, actor, envs), metrics


def learn_from(
    plan: Plan, rates: Rates, progress: Progress, rollout: Rollout
) -> tuple[Progress, collect.Actor, Metrics]:
    steps, key = rollout.steps, progress.keys()[1]
    variables, metrics = progress.learner.variables, collect.metrics(plan, steps)

    # What the learner is paid.
    variables, rewards = scaled(variables, steps)
    if plan.bonus is not None:  # After the scaling, so that one weight suits tasks of any size.
        own = streams.of(key, streams.BONUS)
        variables, rollout, bonus = bonuses(plan, variables, rollout, own)
        rewards, metrics = rewards + rates.bonus_weight * bonus, {"bonus": bonus.mean(), **metrics}
    rewards *= rates.reward_scale
    metrics["largest_reward"] = jnp.abs(rewards).max()
    metrics["value_size"] = jnp.abs(steps.trajectory.behaviour_values).mean()
    if steps.cut_values is not None:  # What a truncation left unpaid.
        rewards += rates.gamma * steps.cut_values
    trajectory = steps.trajectory._replace(rewards=rewards)
    rollout = rollout._replace(steps=steps._replace(trajectory=trajectory))

    # Whatever the loss, the sampler and the log use GAE from the values that were acted on.
    final_values = collect.final_values(plan, variables, rollout)
    values = jnp.concatenate([trajectory.behaviour_values, final_values[None]])
    discounts = jnp.where(trajectory.done, 0.0, rates.gamma)
    advantages = per_sequence(returns.gae, rewards, discounts, values, decay=rates.gae_lambda)
    targets = advantages + trajectory.behaviour_values
    explained = jnp.where(targets.var() > 0, 1 - advantages.var() / targets.var(), 0.0)

    # The epochs over the rollout.
    learner = progress.learner._replace(variables=variables)
    learner, learned = learn.run_epochs(plan, rates, learner, rollout, final_values, key)
    learner, errors = learn.run_epochs_apart(plan, rates, learner, steps, targets, key)
    # Only now, so that the learner scaled each observation as the actor did.
    variables = plan.network.having_seen(learner.variables, steps.inputs.observations)

    # Which levels were played, and how much there was to learn on each.
    indices, played = trajectory.levels - plan.settings.train_range.start, progress.played
    if played is not None:
        played = played.at[indices].set(True, mode="drop", wrap_negative_indices=False)
    visits = Visits(indices, steps.inputs.first, trajectory.done, advantages)
    sampler = plan.sampler.update(progress.sampler, visits)

    learner = learner._replace(variables=variables)
    progress = Progress(progress.key, progress.iteration + 1, learner, sampler, played)
    return (
        progress,
        rollout.final,
        {"explained_variance": explained, **metrics, **errors, **learned},
    )


@dataclass(frozen=True)
class Loop:
    """Training as pure functions, which work under jit, and under vmap over seeds."""

    plan: Plan
    rates: Rates
    batch: DeviceBatch

    @usual_jax()
    def init(self, key: Array) -> TrainState:
        progress, for_levels, for_observations = first_progress(
            self.plan, self.rates, usual_key(key)
        )
        if random_play.steps_of(self.plan):
            given = self.plan, self.batch, progress.learner.variables, progress.key
            progress = progress.with_variables(random_play.on_device(*given))
        running, observations = self.batch.reset(for_levels)
        actor = collect.start(self.plan, observations, running.games.levels, for_observations)
        return TrainState(progress, actor, running.games)

    @usual_jax()
    def iterate(self, state: TrainState) -> tuple[TrainState, Metrics]:
        """Collects one rollout and learns from it. `episode_*` metrics are sums over `episodes`."""
        state, metrics = step(self.plan, self.rates, self.batch, self._resumed(state))
        return state._replace(games=state.games.games), metrics

    def chunk(self, state: TrainState, count: Array) -> tuple[TrainState, Metrics]:
        """`count` iterations and the sums of their metrics. One compilation serves any count."""
        (state, _), sums = self.stocked_chunk(state, self.empty_stock(), count)
        return state, sums

    @usual_jax()
    def stocked_chunk(self, state: TrainState, stock: Any, count: Array) -> tuple[Any, Metrics]:
        """The same, handing on the levels that an accelerator has built ahead."""
        # Jitted, so that it is traced once for both uses.
        once = jax.jit(lambda state: step(self.plan, self.rates, self.batch, state))

        def add(_: Array, carry: tuple[TrainState, Metrics]) -> tuple[TrainState, Metrics]:
            state, metrics = once(carry[0])
            return state, jax.tree.map(jnp.add, carry[1], metrics)

        state = self._resumed(state, stock)
        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(once, state)[1])
        state, sums = jax.lax.fori_loop(0, count, add, (state, zeros))
        return (state._replace(games=state.games.games), state.games.stock), sums

    def empty_stock(self) -> Any:
        return self.batch.empty_stock(self.plan.settings.rollout)

    def with_tables(self, tables: Any) -> "Loop":
        return Loop(self.plan, self.rates, self.batch.with_tables(tables))

    def _resumed(self, state: TrainState, stock: Any = None) -> TrainState:
        """The batch's caches of start states are in no checkpoint."""
        running = self.batch.resume(state.games, state.actor.returns)
        return state._replace(games=running._replace(stock=stock))
