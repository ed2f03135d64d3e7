"""Many games as one Gymnasium vector, which `gymnasium.make_vec` gives."""

import operator
from typing import Any

import jax
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from iape.environment import check_actions
from iape.envs.gym_env import METADATA, check_rewards, level_range, make_game, next_level
from iape.errors import InputError
from iape.parts.typed import read_count


class GameVectorEnv(VectorEnv):
    """It plays just as Gymnasium's synchronous vector of the same games, with one call a step."""

    def __init__(
        self,
        num_envs: int,
        game: str,
        render_mode: str | None = None,
        start_level: int = 0,
        num_levels: int = 0,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        **options: Any,
    ) -> None:
        self.num_envs = size = read_count("num_envs", num_envs)
        env, self.single_action_space, self.single_observation_space = make_game(
            game, render_mode, options
        )
        self._game, self._options = game, options
        self.action_space = batch_space(self.single_action_space, size)
        self.observation_space = batch_space(self.single_observation_space, size)
        self.render_mode, self._mode = render_mode, AutoresetMode(autoreset_mode)
        self.metadata = {**METADATA, "autoreset_mode": self._mode}
        is_endless = max_episode_steps in (None, -1)  # As in `gymnasium.make`.
        limit = np.inf if is_endless else read_count("max_episode_steps", max_episode_steps)
        self._env, self._range = env, level_range(start_level, num_levels)
        self._limit, self._tables = limit, jax.device_put(env.tables())
        self._randoms = [seeding.np_random()[0] for _ in range(size)]
        self._levels, self._lengths = np.zeros((2, size), np.int64)
        self._returns, self._ended = np.zeros(size, np.float32), np.zeros(size, bool)
        self._seen, self._states = np.zeros((size, *env.spec.shape), np.uint8), None

        def restart(tables: Any, states: Any, slot: Any, level: Any) -> Any:
            own = env.with_tables(tables)
            state = own.reset(level)
            return jax.tree.map(
                lambda rows, row: rows.at[slot].set(row), states, state
            ), own.observe(state)

        def advance(tables: Any, states: Any, actions: Any, returns: Any) -> Any:
            own = env.with_tables(tables)
            states, rewards, done = jax.vmap(own.step)(states, actions)
            won = jax.vmap(own.succeeded)(states, returns + rewards)
            return states, (jax.vmap(own.observe)(states), rewards, done, won)

        self._restart, self._advance = (jax.jit(f, donate_argnums=1) for f in (restart, advance))

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """The options are `level`, for all games or for each, and Gymnasium's `reset_mask`."""
        size, options = self.num_envs, options or {}
        seeds: Any = (
            seed
            if np.ndim(seed)
            else [None if seed is None else int(seed) + n for n in range(size)]
        )
        asked: Any = options.get("level")
        mask = np.asarray(options.get("reset_mask", [True] * size), bool)
        asked = asked if np.ndim(asked) else [asked] * size
        if not len(seeds) == len(asked) == mask.size == size:
            raise InputError(f"a list of seeds, of levels or a reset_mask must have {size} entries")
        if self._states is None:
            shapes = jax.eval_shape(jax.vmap(self._env.reset), np.zeros(size, np.int32))
            self._states = jax.tree.map(lambda like: np.zeros(like.shape, like.dtype), shapes)
        for slot in np.flatnonzero(mask):
            if seeds[slot] is not None:
                self._randoms[slot] = seeding.np_random(int(seeds[slot]))[0]
            self._begin(slot, asked[slot])
        return self._seen.copy(), _info(level=(self._levels, mask))

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        waiting, everyone = self._ended.copy(), np.ones(self.num_envs, bool)
        if self._states is None or (self._mode is AutoresetMode.DISABLED and waiting.any()):
            raise InputError("a game that has not begun, or has ended, needs `reset` before `step`")
        actions = check_actions(actions, self.num_envs, self._env.num_actions)
        self._states, results = self._advance(self._tables, self._states, actions, self._returns)
        self._seen, rewards, done, won = map(np.array, results)
        self._returns, self._lengths = self._returns + rewards, self._lengths + 1
        rewards, done = np.where(waiting, 0.0, rewards), done & ~waiting
        check_rewards(rewards, self._levels)
        cut = (self._lengths >= self._limit) & ~waiting
        self._ended, info = done | cut, {}
        if self._mode is AutoresetMode.SAME_STEP and (waiting := self._ended.copy()).any():
            last = np.full(self.num_envs, None)
            for slot in np.flatnonzero(waiting):
                last[slot] = self._seen[slot].copy()
            info = {"final_obs": last, "_final_obs": waiting, "_final_info": waiting}
            info["final_info"] = _info(level=(self._levels, waiting), is_success=(won, waiting))  # type: ignore[assignment]
        for slot in np.flatnonzero(waiting):
            self._begin(slot, None)
        info |= _info(level=(self._levels, everyone), is_success=(won, ~waiting))
        return self._seen.copy(), rewards.astype(float), done, cut, info

    def render(self) -> Any:
        if self.render_mode is None:
            return (None,) * self.num_envs
        states = jax.device_get(self._states)
        slots = map(operator.itemgetter, range(self.num_envs))
        return tuple(self._env.render(jax.tree.map(slot, states)) for slot in slots)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def call(self, name: str, *arguments: Any, **keywords: Any) -> tuple[Any, ...]:
        """For each game, what it would answer if it were an environment of its own."""
        if name == "render":
            return self.render(*arguments, **keywords)
        if name == "np_random":
            return tuple(self._randoms)
        own: dict[str, Any] = {
            "action_space": self.single_action_space,
            "render_mode": self.render_mode,
        }
        own |= {"observation_space": self.single_observation_space}
        own |= {"metadata": METADATA, "spec": self.spec}
        if name not in own:
            raise AttributeError(f"a game has no attribute {name!r}")
        return (own[name],) * self.num_envs

    def __getstate__(self) -> dict[str, Any]:
        """Compiled code and images are made anew."""
        kept = {
            k: v
            for k, v in vars(self).items()
            if k not in ("_env", "_tables", "_restart", "_advance")
        }
        return kept | {"_states": jax.device_get(self._states)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__init__(state["num_envs"], state["_game"], state["render_mode"], **state["_options"])  # type: ignore[misc]
        vars(self).update(state)

    def _begin(self, slot: Any, asked: Any) -> None:
        level = self._levels[slot] = next_level(asked, self._range, self._randoms[slot])
        self._states, self._seen[slot] = self._restart(
            self._tables, self._states, slot, np.int32(level)
        )
        self._returns[slot] = self._lengths[slot] = self._ended[slot] = 0


def _info(**entries: tuple[np.ndarray, np.ndarray]) -> dict[str, Any]:
    """In Gymnasium's form: each entry with a mask of the games that have it."""
    found: dict[str, Any] = {}
    for name, (values, mask) in entries.items():
        found |= {name: values * mask, f"_{name}": mask.copy()} if mask.any() else {}
    return found
