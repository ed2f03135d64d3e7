"""One on-device game, stepped from Python."""

import jax
import numpy as np

from iape.envs.interface import Environment, HostStep, check_level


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
