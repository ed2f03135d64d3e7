"""Each game as a Gymnasium environment, such as `iape/CoinRun-v0`."""

import os
from typing import Any

import gymnasium
import jax
import numpy as np

from iape.environment import MAX_LEVEL, Levels, check_action, check_level
from iape.envs.player import DevicePlayer
from iape.envs.registry import make
from iape.errors import InputError, RunError
from iape.jax_settings import jax_has_started
from iape.parts.typed import read_count

METADATA = {"render_modes": ["rgb_array"], "render_fps": 15}
FORKED = (
    "JAX hangs in a process that was forked after it started: use gymnasium.make_vec without a "
    'vectorization_mode, which is quicker too, or start the processes with "spawn"'
)
_forks: list[bool] = []  # For each fork above this process, whether JAX had started by then.
_spaces: dict[str, tuple[Any, Any]] = {}  # A forked game takes them from its parent's.
if hasattr(os, "register_at_fork"):
    # Asking JAX takes a lock, so the parent asks.
    os.register_at_fork(before=lambda: _forks.append(jax_has_started()), after_in_parent=_forks.pop)


def check_not_forked() -> None:
    if any(_forks):
        raise InputError(FORKED)


def level_range(start_level: int, num_levels: int) -> Levels:
    """0 levels means all from the start on."""
    start = read_count("start_level", start_level, 0, MAX_LEVEL)
    count = read_count("num_levels", num_levels, 0, MAX_LEVEL + 1 - start)
    return Levels(start, count or MAX_LEVEL + 1 - start)


def make_game(game: str, render_mode: str | None, options: dict[str, Any]) -> tuple[Any, Any, Any]:
    """The game, its actions and its observations."""
    if render_mode not in (None, "rgb_array"):
        raise InputError(f"render_mode {render_mode!r} is unknown: the choice is rgb_array")
    env = make(game, **options)
    env = env.keeping_all() if render_mode else env
    observations = gymnasium.spaces.Box(0, 255, env.spec.shape, np.uint8)
    return env, gymnasium.spaces.Discrete(env.num_actions), observations


def check_rewards(rewards: Any, levels: Any) -> None:
    """Compiled code cannot raise, so a game pays NaN where it has left Procgen's episode."""
    if (broken := np.isnan(rewards)).any():
        level = np.asarray(levels)[broken][0]
        raise RunError(f"on level {level}, the episode has passed a bound of this port's")


def next_level(asked: Any, levels: Levels, random: np.random.Generator) -> int:
    if asked is None:
        return levels.start + int(random.integers(levels.size))
    check_level(asked)
    return int(asked)


class GameGymEnv(gymnasium.Env):
    """`reset(options={"level": n})` plays level n, and a plain `reset` one of the range."""

    metadata = METADATA

    def __init__(
        self,
        game: str,
        render_mode: str | None = None,
        start_level: int = 0,
        num_levels: int = 0,
        **options: Any,
    ) -> None:
        self._levels, self.render_mode = level_range(start_level, num_levels), render_mode
        self._game, self._options, name = game, options, repr((game, options))
        if not any(_forks):
            self._env, *spaces = make_game(game, render_mode, options)
            self._player, _spaces[name] = DevicePlayer(self._env), tuple(spaces)
        elif name not in _spaces:
            raise InputError(FORKED)
        self.action_space, self.observation_space = _spaces[name]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        check_not_forked()  # Only from here does Gymnasium carry an error back to the parent.
        super().reset(seed=seed)
        self._level = next_level((options or {}).get("level"), self._levels, self.np_random)
        return self._player.reset(self._level), {"level": self._level}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        check_action(action, self._env.num_actions)
        step = self._player.step(int(action))
        check_rewards(step.reward, self._level)
        info = {"level": self._level, "is_success": step.success}
        return step.observation, step.reward, step.done, step.truncated, info

    def __getstate__(self) -> dict[str, Any]:
        """Compiled code and images are made anew."""
        kept = {name: value for name, value in vars(self).items() if name != "_env"}
        return kept | {"_player": jax.device_get(self._player.episode)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__init__(state["_game"], state["render_mode"], **state["_options"])  # type: ignore[misc]
        self._player.episode = state.pop("_player")
        vars(self).update(state)

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        return self._env.render(self._player.episode[0])
