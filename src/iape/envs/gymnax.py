"""Any gymnax environment with discrete actions, on the device. Its level is its key."""

import dataclasses
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.environment import Environment, check_action, check_level
from iape.envs.host.gym import SCALED
from iape.errors import InputError, choose
from iape.jax_settings import usual_jax
from iape.observations import ObservationSpec
from iape.parts.options import is_plain, read_options
from iape.parts.source import blamed

STEPS = 2**32 - 1  # Folded into a level's key, so that its steps share nothing with a run's seed.


class State(NamedTuple):
    key: Array
    inner: Any
    observation: Array
    truncated: Array


class Gymnax(Environment):
    """Its options are the fields of the environment's parameters."""

    reads_own_options = True
    quick: ClassVar[dict[str, Any]] = SCALED

    def __init__(self, name: str, /, **options: Any) -> None:
        label = f"--env gymnax:{name}"
        try:
            import gymnax
        except ImportError as error:
            raise InputError(
                f'{label} needs the extra `gymnax`: pip install "iape[gymnax]"'
            ) from error
        with blamed(f"{label} cannot be made"):
            self._env, params = gymnax.make(
                choose("--env: the gymnax id", name, gymnax.registered_envs)
            )
        fields = {field.name: getattr(params, field.name) for field in dataclasses.fields(params)}
        known = {name: value for name, value in fields.items() if is_plain(value)}
        self.options = read_options("env", f"gymnax:{name}", known, options)
        self._params = params.replace(**self.options)
        actions = self._env.action_space(self._params)
        if not isinstance(actions, gymnax.environments.spaces.Discrete):
            raise InputError(f"{label} has actions that are not discrete")
        self.num_actions = int(actions.n)
        with blamed(f"{label} must show one array"):
            self.spec = ObservationSpec(
                jax.eval_shape(self.reset, np.int32(0)).observation.shape, "float32"
            )

    @staticmethod
    def canonical_member(typed: str) -> str:
        return typed

    @usual_jax()
    def reset(self, level: Any) -> State:
        check_level(level)
        key = jax.random.PRNGKey(level)
        observation, inner = self._env.reset_env(key, self._params)
        inner = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), inner)
        return State(jax.random.fold_in(key, STEPS), inner, _floats(observation), jnp.bool_(False))

    @usual_jax()
    def step(self, state: State, action: Any) -> tuple[State, Array, Array]:
        check_action(action, self.num_actions)
        key, now = jax.random.split(state.key)
        observation, inner, reward, ended, _ = self._env.step_env(
            now, state.inner, action, self._params
        )
        ended, cut = jnp.bool_(ended), self._env.is_truncated(inner, self._params)
        inner = jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), inner, state.inner)
        return (
            State(key, inner, _floats(observation), cut & ~ended),
            jnp.float32(reward),
            ended | cut,
        )

    def observe(self, state: State) -> Array:
        return state.observation

    def was_truncated(self, state: State) -> Array:
        return state.truncated


def _floats(observation: Any) -> Array:
    return jnp.atleast_1d(jnp.asarray(observation, jnp.float32))
