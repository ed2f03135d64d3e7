"""On-device games, stepped from Python."""

import jax
import numpy as np

from iape.envs.batching import DeviceBatch
from iape.envs.interface import (
    Environment,
    HostEnvironment,
    HostPlayer,
    HostStep,
    Outcome,
    check_level,
)


class DevicePlayer:
    def __init__(self, env: Environment) -> None:
        self._succeeded, self._was_truncated = env.succeeded, env.was_truncated
        self._tables = jax.device_put(env.tables())
        self._reset = jax.jit(lambda tables, level: env.with_tables(tables).reset(level))
        self._step = jax.jit(lambda tables, *given: env.with_tables(tables).step(*given))
        self._observe = jax.jit(lambda tables, state: env.with_tables(tables).observe(state))

    def reset(self, level: int) -> np.ndarray:
        check_level(level)
        self._state, self._return = self._reset(self._tables, np.int32(level)), 0.0
        return self.observation()

    def step(self, action: int) -> HostStep:
        self._state, reward, done = self._step(self._tables, self._state, np.int32(action))
        self._return += float(reward)
        won = self._succeeded(self._state, self._return)
        success = None if won is None else bool(won)
        cut = bool(done and self._was_truncated(self._state))
        return HostStep(self.observation(), float(reward), bool(done), cut, success)

    def observation(self) -> np.ndarray:
        return np.array(self._observe(self._tables, self._state))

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

    def step(self, actions: np.ndarray, chances: np.ndarray | None = None) -> Outcome:
        self._running, outcome = self._step(self._tables, self._running, actions, chances)
        return jax.tree.map(np.array, outcome)

    def close(self) -> None:
        pass
