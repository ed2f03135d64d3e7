"""Runs training on the devices, a chunk at a time. A driver holds the state, which is donated."""

from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.envs.interface import HostBatch, HostEnvironment, Levels, Outcome
from iape.losses import Metrics
from iape.traced import Numbers, with_numbers
from iape.training.collect import Actor, Choice, Rollout, Step
from iape.training.hosts import together
from iape.training.loop import Loop, Progress, Trainer, TrainState
from iape.training.sharding import Layout


class Driver(Protocol):
    tables: Any

    def initial(self, seed: int) -> TrainState:
        """A new run's state, as NumPy arrays."""

    def blank(self) -> TrainState:
        """Zeros in the shape of a state."""

    def load(self, state: TrainState, numbers: Numbers | None = None) -> None:
        """Other `numbers` than the driver was made with need no new compilation."""

    def advance(self, iterations: int) -> Metrics:
        """Trains, and returns the sums of the iterations' metrics."""

    def variables(self) -> Any: ...

    def snapshot(self) -> TrainState: ...

    def close(self) -> None: ...


class DeviceDriver:
    """A chunk is one call."""

    def __init__(self, loop: Loop, layout: Layout, numbers: Numbers) -> None:
        self._layout, self._own_numbers = layout, numbers
        tables = loop.batch.make_tables(layout.options_for_one_call)
        self.tables = layout.place(jax.device_get(tables), layout.whole)
        self._shardings = TrainState(layout.whole, layout.split, layout.split)  # type: ignore[arg-type]
        self._init = jax.jit(
            lambda tables, seed: loop.with_tables(tables).init(jax.random.PRNGKey(seed)),
            out_shardings=self._shardings,
            compiler_options=layout.options_for_one_call,
        )

        def chunk(tables: Any, state: TrainState, count: Array, numbers: Numbers) -> Any:
            return loop.with_tables(tables).with_numbers(numbers).chunk(state, count)

        def compiled(function: Any, shardings: TrainState) -> Any:
            return jax.jit(
                function,
                out_shardings=(shardings, layout.whole),
                donate_argnums=1,
                compiler_options=layout.compiler_options,
            )

        self._chunk = compiled(chunk, self._shardings)
        self._stacked = TrainState(layout.whole, *[layout.split_after_time] * 2)  # type: ignore[arg-type]
        self._chunks = compiled(jax.vmap(chunk, (None, 0, None, None)), self._stacked)

    def initial(self, seed: int) -> TrainState:
        return self._layout.fetch(self._init(self.tables, seed))

    def blank(self) -> TrainState:
        return _zeros(jax.eval_shape(self._init, self.tables, 0))

    def load(self, state: TrainState, numbers: Numbers | None = None) -> None:
        """The state may be that of several seeds, stacked. All results are then stacked too."""
        self._numbers = _placed(numbers or self._own_numbers, self._layout)
        is_stacked = state.progress.iteration.ndim > 0
        self._program = self._chunks if is_stacked else self._chunk
        shardings = self._stacked if is_stacked else self._shardings
        self._state: Any = TrainState(*map(self._layout.place, state, shardings))  # type: ignore[arg-type]
        self.advance(0)  # Compiles, so that the first chunk's speed is real.

    def advance(self, iterations: int) -> Metrics:
        self._state, sums = self._program(self.tables, self._state, iterations, self._numbers)
        return jax.device_get(sums)

    def variables(self) -> Any:
        return self._layout.fetch(self._state.progress.learner.variables)

    def snapshot(self) -> TrainState:
        return self._layout.fetch(self._state)

    def close(self) -> None:
        self._state = None


class HostDriver:
    """Drives the collector's step from Python. Each process steps its own share of the games.

    A host game cannot be saved, so the state holds none, and `load` starts new episodes.
    """

    def __init__(
        self,
        env: HostEnvironment,
        levels: Levels,
        trainer: Trainer,
        layout: Layout,
        numbers: Numbers,
    ) -> None:
        self._own_numbers, self.tables = numbers, None
        self._env, self._size, self._levels = env, trainer.num_envs, levels
        collector = trainer.collector
        self._collector, self._layout = collector, layout
        self._batch: HostBatch | None = None
        self._steps: Step | None = None
        self._init = jax.jit(
            lambda seed: trainer.first_progress(jax.random.PRNGKey(seed))[0],
            out_shardings=layout.whole,
        )
        self._start = jax.jit(collector.start, out_shardings=layout.split)
        self._plan = jax.jit(
            lambda progress: (progress.keys()[0], trainer.chances(progress)),
            out_shardings=layout.whole,
        )
        self._choose = jax.jit(collector.choose, out_shardings=layout.split)
        self._record = jax.jit(
            self._absorb_into,
            out_shardings=(layout.split, layout.split_after_time),
            donate_argnums=0,
        )
        self._learn = jax.jit(
            lambda progress, rollout, numbers: trainer.with_numbers(numbers).learn_from(
                progress, rollout
            ),
            out_shardings=layout.whole,
            donate_argnums=0,
            compiler_options=layout.compiler_options,
        )

    def initial(self, seed: int) -> TrainState:
        return TrainState(self._layout.fetch(self._init(seed)), None, None)

    def blank(self) -> TrainState:
        return TrainState(_zeros(jax.eval_shape(self._init, 0)), None, None)

    def load(self, state: TrainState, numbers: Numbers | None = None) -> None:
        self.close()
        progress = state.progress
        seed = np.random.SeedSequence(
            [*progress.key.tolist(), int(progress.iteration)], spawn_key=[jax.process_index()]
        )
        with together():
            self._batch = self._env.batch(self._size // jax.process_count(), self._levels, seed)
            first = self._batch.reset()
        self._progress: Progress = self._layout.place(progress, self._layout.whole)
        self._actor = self._start(*self._layout.join_rows(first), self._progress.key)
        self._numbers = _placed(numbers or self._own_numbers, self._layout)

    def advance(self, iterations: int) -> Metrics:
        history = []
        for _ in range(iterations):
            self._progress, metrics = self._learn(self._progress, self.collect(), self._numbers)
            history.append(metrics)
        return jax.tree.map(lambda *values: np.sum(values, axis=0), *jax.device_get(history))

    def collect(self) -> Rollout:
        """One rollout. Its arrays are reused by the next."""
        assert self._batch is not None
        variables, memory = self._progress.learner.variables, self._actor.memory
        key, chances = self._plan(self._progress)
        chances = jax.device_get(chances)
        for time in range(self._collector.length):
            choice = self._choose(variables, self._actor, key, time)
            with together():  # Or an error in one host's game would leave the others waiting.
                outcome = self._batch.step(self._layout.own_rows(choice.actions), chances)
            self._actor, self._steps = self._record(
                self._steps,
                variables,
                self._actor,
                choice,
                self._layout.join_rows(outcome),
                key,
                time,
                self._numbers,
            )
        assert self._steps is not None
        return Rollout(memory, self._steps, self._actor)

    def variables(self) -> Any:
        return self._layout.fetch(self._progress.learner.variables)

    def snapshot(self) -> TrainState:
        return TrainState(self._layout.fetch(self._progress), None, None)

    def close(self) -> None:
        if self._batch is not None:
            self._batch.close()
        self._batch = self._steps = None

    def _absorb_into(
        self,
        steps: Step | None,
        variables: Any,
        actor: Actor,
        choice: Choice,
        outcome: Outcome,
        key: Array,
        time: Array,
        numbers: Numbers,
    ) -> tuple[Actor, Step]:
        collector = with_numbers(self._collector, numbers)
        actor, step = collector.absorb(variables, actor, choice, outcome, key, time)
        if steps is None:
            length = self._collector.length
            steps = jax.tree.map(lambda row: jnp.zeros((length, *row.shape), row.dtype), step)
        return actor, jax.tree.map(lambda rows, row: rows.at[time].set(row), steps, step)


def _placed(numbers: Numbers, layout: Layout) -> Numbers:
    return layout.place(jax.tree.map(np.float32, numbers), layout.whole)


def _zeros(shapes: Any) -> Any:
    return jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes)
