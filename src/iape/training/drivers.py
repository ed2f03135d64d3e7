"""Runs training on the devices, a chunk at a time. A driver holds the state, which is donated."""

from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.envs.interface import HostBatch, HostEnvironment, Levels, Outcome
from iape.losses import Metrics
from iape.training.collect import Actor, Choice, Rollout, Step
from iape.training.hosts import together
from iape.training.loop import Loop, Progress, Trainer, TrainState
from iape.training.sharding import Layout


class Driver(Protocol):
    def initial(self, seed: int) -> TrainState:
        """A new run's state, as NumPy arrays."""

    def blank(self) -> TrainState:
        """Zeros in the shape of a state."""

    def load(self, state: TrainState) -> None: ...

    def advance(self, iterations: int) -> Metrics:
        """Trains, and returns the sums of the iterations' metrics."""

    def variables(self) -> Any: ...

    def snapshot(self) -> TrainState: ...

    def close(self) -> None: ...


class DeviceDriver:
    """A chunk is one call. A GPU still asks the host, at each step, whether to refill levels."""

    def __init__(self, loop: Loop, layout: Layout) -> None:
        self._layout = layout
        self._tables = layout.place(jax.device_get(loop.batch.make_tables()), layout.whole)
        self._shardings = TrainState(layout.whole, layout.split, layout.split)  # type: ignore[arg-type]
        self._init = jax.jit(
            lambda tables, seed: loop.with_tables(tables).init(jax.random.PRNGKey(seed)),
            out_shardings=self._shardings,
        )
        self._chunk = jax.jit(
            lambda tables, state, count: loop.with_tables(tables).chunk(state, count),
            out_shardings=(self._shardings, layout.whole),
            donate_argnums=1,
            compiler_options=layout.compiler_options,
        )

    def initial(self, seed: int) -> TrainState:
        return self._layout.fetch(self._init(self._tables, seed))

    def blank(self) -> TrainState:
        return _zeros(jax.eval_shape(self._init, self._tables, 0))

    def load(self, state: TrainState) -> None:
        self._state = TrainState(*map(self._layout.place, state, self._shardings))  # type: ignore[arg-type]
        self.advance(0)  # Compiles, so that the first chunk's speed is real.

    def advance(self, iterations: int) -> Metrics:
        self._state, sums = self._chunk(self._tables, self._state, iterations)
        return jax.device_get(sums)

    def variables(self) -> Any:
        return self._layout.fetch(self._state.progress.learner.variables)

    def snapshot(self) -> TrainState:
        return self._layout.fetch(self._state)

    def close(self) -> None:
        pass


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
    ) -> None:
        self._env, self._size, self._levels = env, trainer.num_envs, levels
        collector = trainer.collector
        self._collector, self._layout = collector, layout
        self._batch: HostBatch | None = None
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
            trainer.learn_from,
            out_shardings=layout.whole,
            donate_argnums=0,
            compiler_options=layout.compiler_options,
        )

    def initial(self, seed: int) -> TrainState:
        return TrainState(self._layout.fetch(self._init(seed)), None, None)

    def blank(self) -> TrainState:
        return TrainState(_zeros(jax.eval_shape(self._init, 0)), None, None)

    def load(self, state: TrainState) -> None:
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
        self._steps: Step | None = None

    def advance(self, iterations: int) -> Metrics:
        history = []
        for _ in range(iterations):
            self._progress, metrics = self._learn(self._progress, self.collect())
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
        self._batch = None

    def _absorb_into(
        self,
        steps: Step | None,
        variables: Any,
        actor: Actor,
        choice: Choice,
        outcome: Outcome,
        key: Array,
        time: Array,
    ) -> tuple[Actor, Step]:
        actor, step = self._collector.absorb(variables, actor, choice, outcome, key, time)
        if steps is None:
            length = self._collector.length
            steps = jax.tree.map(lambda row: jnp.zeros((length, *row.shape), row.dtype), step)
        return actor, jax.tree.map(lambda rows, row: rows.at[time].set(row), steps, step)


def _zeros(shapes: Any) -> Any:
    return jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes)
