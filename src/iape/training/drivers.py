"""Runs training on the devices, a chunk at a time. A driver holds the state, which is donated.

`initial` gives a new run's state as NumPy arrays, and `blank` zeros in that shape. `load` takes a
state, and rates that need no new compilation. `advance` returns the sums of the metrics.
"""

import dataclasses
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape import streams
from iape.environment import HostBatch, HostEnvironment, Levels
from iape.hardware.hosts import together
from iape.hardware.sharding import Layout
from iape.losses import Metrics
from iape.training import collect, random_play
from iape.training.collect import Actor, Rollout, Step
from iape.training.plan import Plan, Rates
from iape.training.step import Loop, Progress, TrainState, first_progress, learn_from, level_probs


class DeviceDriver:
    """A chunk is one call."""

    def __init__(self, loop: Loop, layout: Layout) -> None:
        self._layout, self._own_rates = layout, loop.rates
        tables = loop.batch.make_tables(layout.options_for_one_call)
        self.tables = layout.place(tables, layout.replicated)
        self._stock_shapes = jax.eval_shape(loop.with_tables(tables).empty_stock)
        self._shardings = TrainState(layout.replicated, layout.sharded, layout.sharded)  # type: ignore[arg-type]
        self._init = jax.jit(
            lambda tables, seed: loop.with_tables(tables).init(jax.random.PRNGKey(seed)),
            out_shardings=self._shardings,
            compiler_options=layout.options_for_one_call,
        )

        def chunk(tables: Any, both: tuple[TrainState, Any], count: Array, rates: Rates) -> Any:
            own = dataclasses.replace(loop, rates=rates).with_tables(tables)
            return own.stocked_chunk(*both, count)

        def compiled(function: Any, shardings: TrainState) -> Any:
            return jax.jit(
                function,
                out_shardings=((shardings, shardings.games), layout.replicated),
                donate_argnums=1,
                compiler_options=layout.compiler_options,
            )

        self._chunk = compiled(chunk, self._shardings)
        self._stacked = TrainState(layout.replicated, *[layout.sharded_after_time] * 2)  # type: ignore[arg-type]
        self._chunks = compiled(jax.vmap(chunk, (None, 0, None, None)), self._stacked)

    def initial(self, seed: int) -> TrainState:
        return self._layout.fetch(self._init(self.tables, seed))

    def blank(self) -> TrainState:
        return _zeros(jax.eval_shape(self._init, self.tables, 0))

    def load(self, state: TrainState, rates: Rates | None = None) -> None:
        """The state may be that of several seeds, stacked. All results are then stacked too."""
        self._rates = _placed(rates or self._own_rates, self._layout)
        is_stacked = state.progress.iteration.ndim > 0
        self._program = self._chunks if is_stacked else self._chunk
        shardings = self._stacked if is_stacked else self._shardings
        self._state: Any = TrainState(*map(self._layout.place, state, shardings))  # type: ignore[arg-type]
        stock = _zeros(self._stock_shapes, state.progress.iteration.shape)
        self._stock = self._layout.place(stock, shardings.games)
        self.advance(0)  # Compiles, so that the first chunk's speed is real.

    def advance(self, iterations: int) -> Metrics:
        given = self.tables, (self._state, self._stock), iterations, self._rates
        (self._state, self._stock), sums = self._program(*given)
        return jax.device_get(sums)

    def variables(self) -> Any:
        return _local(self._state.progress.learner.variables)

    def snapshot(self) -> TrainState:
        return self._layout.fetch(self._state)

    def close(self) -> None:
        self._state = self._stock = None


class HostDriver:
    """Drives the collector's step from Python. Each process steps its own share of the games.

    A host game cannot be saved, so the state holds none, and `load` starts new episodes.
    """

    def __init__(
        self, env: HostEnvironment, levels: Levels, plan: Plan, rates: Rates, layout: Layout
    ) -> None:
        self._env, self._levels, self._plan, self._layout = env, levels, plan, layout
        self._own_rates, self.tables = rates, None
        self._batch: HostBatch | None = None
        self._steps: Step | None = None
        replicated, sharded = layout.replicated, layout.sharded
        self._init = jax.jit(
            lambda seed: first_progress(plan, rates, jax.random.PRNGKey(seed))[0],
            out_shardings=replicated,
        )
        self._start = jax.jit(partial(collect.start, plan), out_shardings=sharded)
        self._draws = jax.jit(
            lambda p: (p.keys()[0], level_probs(plan, p)), out_shardings=replicated
        )
        self._choose = jax.jit(partial(collect.choose, plan), out_shardings=sharded)
        self._absorb = jax.jit(
            partial(_absorb_into, plan),
            out_shardings=(sharded, layout.sharded_after_time),
            donate_argnums=0,
        )
        self._learn = jax.jit(
            partial(learn_from, plan),
            out_shardings=(replicated, sharded, replicated),
            donate_argnums=1,
            compiler_options=layout.compiler_options,
        )

    def initial(self, seed: int) -> TrainState:
        progress = self._init(seed)
        if random_play.steps_of(self._plan):
            progress = progress.with_variables(self._after_random_play(progress))
        return TrainState(self._layout.fetch(progress), None, None)

    def blank(self) -> TrainState:
        return TrainState(_zeros(jax.eval_shape(self._init, 0)), None, None)

    def load(self, state: TrainState, rates: Rates | None = None) -> None:
        progress = state.progress
        first = self._open([*progress.key.tolist(), int(progress.iteration)])
        self._progress: Progress = self._layout.place(progress, self._layout.replicated)
        self._actor = self._start(*first, self._progress.key)
        self._rates = _placed(rates or self._own_rates, self._layout)

    def advance(self, iterations: int) -> Metrics:
        history = []
        for _ in range(iterations):
            self._progress, self._actor, metrics = self._learn(
                self._rates, self._progress, self.collect()
            )
            history.append(metrics)
        return jax.tree.map(lambda *values: np.sum(values, axis=0), *jax.device_get(history))

    def collect(self) -> Rollout:
        """One rollout. Its arrays are reused by the next."""
        variables, memory = self._progress.learner.variables, self._actor.memory
        key, probs = self._draws(self._progress)
        probs = jax.device_get(probs)
        for time in range(self._plan.settings.rollout):
            choice = self._choose(variables, self._actor, key, time)
            step = self._actor, choice, self._step(choice.actions, probs), key
            self._actor, self._steps = self._absorb(
                self._steps, time, self._rates, variables, *step
            )
        assert self._steps is not None
        return Rollout(memory, self._steps, self._actor)

    def variables(self) -> Any:
        return _local(self._progress.learner.variables)

    def snapshot(self) -> TrainState:
        return TrainState(self._layout.fetch(self._progress), None, None)

    def close(self) -> None:
        if self._batch is not None:
            self._batch.close()
        self._batch = self._steps = None

    def _open(self, entropy: list[int]) -> Any:
        """New games' first observations and levels."""
        self.close()
        seed = np.random.SeedSequence(entropy, spawn_key=[jax.process_index()])
        with together():
            self._batch = self._env.batch(
                self._plan.settings.num_envs // jax.process_count(), self._levels, seed
            )
            first = self._batch.reset()
        return self._layout.join_rows(first)

    def _step(self, actions: Array, probs: Any = None) -> Any:
        assert self._batch is not None
        with together():  # Or an error in one host's game would leave the others waiting.
            outcome = self._batch.step(self._layout.own_rows(actions), probs)
        return self._layout.join_rows(outcome)

    def _after_random_play(self, progress: Progress) -> Any:
        plan, key, variables = self._plan, progress.key, progress.learner.variables
        replicated, sharded = self._layout.replicated, self._layout.sharded
        start = jax.jit(partial(random_play.start, plan), out_shardings=sharded)
        actions = jax.jit(partial(random_play.actions, plan), out_shardings=sharded)
        show = jax.jit(partial(random_play.show, plan), out_shardings=(replicated, sharded))
        shown = start(self._open([*key.tolist(), streams.RANDOM_PLAY])[0])
        for time in range(random_play.steps_of(plan)):
            variables, shown = show(variables, shown, self._step(actions(key, time)), key, time)
        self.close()
        return variables


Driver = DeviceDriver | HostDriver


def _absorb_into(plan: Plan, steps: Step | None, time: Array, *given: Any) -> tuple[Actor, Step]:
    actor, step = collect.absorb(plan, *given, time)  # type: ignore[call-arg]
    if steps is None:
        steps = jax.tree.map(
            lambda row: jnp.zeros((plan.settings.rollout, *row.shape), row.dtype), step
        )
    return actor, jax.tree.map(lambda rows, row: rows.at[time].set(row), steps, step)


def _placed(rates: Rates, layout: Layout) -> Rates:
    return layout.place(jax.tree.map(np.float32, rates), layout.replicated)


def _zeros(shapes: Any, seeds: tuple[int, ...] = ()) -> Any:
    return jax.tree.map(lambda shape: np.zeros(seeds + shape.shape, shape.dtype), shapes)


def _local(tree: Any) -> Any:
    """This process's copy, where it lies. It lasts until the next `advance`."""
    return jax.tree.map(lambda array: array.addressable_data(0), tree)
