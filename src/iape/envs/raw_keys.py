"""A state may hold typed random keys, and a checkpoint cannot. So a run keeps their bits."""

from typing import Any

import jax
import numpy as np
from jax import Array

from iape.environment import Environment


def with_raw_keys(env: Environment) -> Environment:
    shapes = jax.eval_shape(env.reset, np.int32(0))
    return RawKeys(env, shapes) if any(map(_is_key, jax.tree.leaves(shapes))) else env


class RawKeys(Environment):
    def __init__(self, env: Environment, shapes: Any) -> None:
        self._env, self._shapes = env, shapes
        self.num_actions, self.spec, self.version = env.num_actions, env.spec, env.version
        self.num_places, self.costly_levels = env.num_places, env.costly_levels

    def reset(self, level: Any) -> Any:
        return _raw(self._env.reset(level))

    def step(self, state: Any, action: Any) -> tuple[Any, Array, Array]:
        return _raw(self._env.step(self._typed(state), action))

    def observe(self, state: Any) -> Array:
        return self._env.observe(self._typed(state))

    def succeeded(self, state: Any, total_reward: Any) -> Any:
        return self._env.succeeded(self._typed(state), total_reward)

    def was_truncated(self, state: Any) -> Any:
        return self._env.was_truncated(self._typed(state))

    def player_place(self, state: Any) -> Array:
        return self._env.player_place(self._typed(state))

    def tables(self) -> Any:
        return self._env.tables()

    def with_tables(self, tables: Any) -> "RawKeys":
        return RawKeys(self._env.with_tables(tables), self._shapes)

    def _typed(self, state: Any) -> Any:
        def typed(like: Any, array: Array) -> Array:
            return jax.random.wrap_key_data(array, dtype=like.dtype) if _is_key(like) else array

        return jax.tree.map(typed, self._shapes, state)


def _is_key(array: Any) -> bool:
    return hasattr(array, "dtype") and jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)


def _raw(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: jax.random.key_data(leaf) if _is_key(leaf) else leaf, tree)
