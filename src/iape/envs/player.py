"""On-device games, stepped from Python."""

from typing import Any

import jax
import numpy as np

from iape.environment import (
    Environment,
    HostEnvironment,
    HostPlayer,
    HostStep,
    Outcome,
    check_level,
)
from iape.envs.batching import DeviceBatch


class DevicePlayer:
    def __init__(self, env: Environment) -> None:
        def reset(tables: Any, level: Any) -> Any:
            own = env.with_tables(tables)
            state = own.reset(level)
            return state, own.observe(state)

        def step(tables: Any, state: Any, action: Any, before: Any) -> Any:
            own = env.with_tables(tables)
            state, reward, done = own.step(state, action)
            ending = own.was_truncated(state), own.succeeded(state, before + reward)
            return state, (own.observe(state), reward, done, *ending)

        self._tables = jax.device_put(env.tables())
        self._reset, self._step = jax.jit(reset), jax.jit(step)
        self.episode: Any = None  # The state, the observation and the return so far.

    def reset(self, level: int) -> np.ndarray:
        check_level(level)
        self.episode = *self._reset(self._tables, np.int32(level)), 0.0
        return self.observation()

    def step(self, action: int) -> HostStep:
        state, _, before = self.episode
        state, results = self._step(self._tables, state, np.int32(action), np.float32(before))
        seen, reward, done, cut, won = jax.tree.map(np.asarray, results)
        self.episode = state, seen, before + float(reward)
        success = None if won is None else bool(won)
        return HostStep(self.observation(), float(reward), bool(done), bool(done and cut), success)

    def observation(self) -> np.ndarray:
        return np.array(self.episode[1])

    def close(self) -> None:
        pass


def player_of(env: Environment | HostEnvironment) -> HostPlayer:
    return env.player() if isinstance(env, HostEnvironment) else DevicePlayer(env)


class DeviceAsHostBatch:
    """A batch of on-device games behind the host interface, for learners that step from Python."""

    def __init__(self, batch: DeviceBatch, key: jax.Array) -> None:
        self._key, self._tables = key, jax.device_put(batch.make_tables())
        self._reset = jax.jit(lambda tables, key: batch.with_tables(tables).reset(key))
        self._step = jax.jit(lambda tables, *given: batch.with_tables(tables).step(*given))

    def reset(self) -> tuple[np.ndarray, np.ndarray]:
        self._running, observations = self._reset(self._tables, self._key)
        return np.array(observations), np.array(self._running.games.levels)

    def step(self, actions: np.ndarray, probs: np.ndarray | None = None) -> Outcome:
        self._running, outcome = self._step(self._tables, self._running, actions, probs)
        return jax.tree.map(np.array, outcome)

    def close(self) -> None:
        pass
