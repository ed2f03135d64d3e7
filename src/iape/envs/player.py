"""On-device games, stepped from Python."""

from typing import Any

import jax
import numpy as np

from iape.envs.batching import DeviceBatch, Games, Reserve
from iape.envs.interface import Environment, HostStep, Outcome, check_level


class DevicePlayer:
    def __init__(self, env: Environment) -> None:
        self._success_return = env.success_return
        self._tables = jax.device_put(env.tables())
        self._reset, self._step = jax.jit(env.reset), jax.jit(env.step)
        self._observe = jax.jit(lambda tables, state: env.with_tables(tables).observe(state))

    def reset(self, level: int) -> np.ndarray:
        check_level(level)
        self._state, self._return = self._reset(np.int32(level)), 0.0
        return self.observation()

    def step(self, action: int) -> HostStep:
        self._state, reward, done = self._step(self._state, np.int32(action))
        self._return += float(reward)
        success = None if self._success_return is None else self._return >= self._success_return
        # A time limit is part of the game, so nothing is truncated.
        return HostStep(self.observation(), float(reward), bool(done), False, success)

    def observation(self) -> np.ndarray:
        return np.array(self._observe(self._tables, self._state))

    def close(self) -> None:
        pass


class DeviceAsHostBatch:
    """A batch of on-device games behind the host interface, for learners that step from Python."""

    def __init__(self, batch: DeviceBatch, key: jax.Array) -> None:
        self._batch, self._key = batch, key
        self._tables = jax.device_put(batch.env.tables())
        self._reset, self._step = jax.jit(self._start), jax.jit(self._advance)

    def reset(self) -> tuple[np.ndarray, np.ndarray]:
        self._games, observations = self._reset(self._tables, self._key)
        self._reserve = self._batch.empty_reserve(self._games)
        return np.array(observations), np.array(self._games.levels)

    def step(self, actions: np.ndarray) -> Outcome:
        self._games, self._reserve, outcome = self._step(
            self._tables, self._games, self._reserve, actions
        )
        return Outcome(*map(np.array, outcome))

    def close(self) -> None:
        pass

    def _start(self, tables: Any, key: jax.Array) -> tuple[Games, jax.Array]:
        games = self._batch.reset(key)
        return games, self._batch.with_tables(tables).observe(games)

    def _advance(self, tables: Any, *arguments: Any) -> tuple[Games, Reserve, Outcome]:
        return self._batch.with_tables(tables).step(*arguments)
