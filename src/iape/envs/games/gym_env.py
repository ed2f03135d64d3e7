"""Each game as a Gymnasium environment, such as `iape/CoinRun-v0`."""

from typing import Any

import gymnasium
import numpy as np

from iape.envs.games import GAMES
from iape.envs.interface import MAX_LEVEL, check_action
from iape.envs.player import DevicePlayer
from iape.errors import InputError


class GameGymEnv(gymnasium.Env):
    """Takes the game's options. `reset(options={"level": n})` plays level n, else a random one."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012

    def __init__(self, game: str, render_mode: str | None = None, **options: Any) -> None:
        if render_mode not in (None, "rgb_array"):
            raise InputError(f"render_mode {render_mode!r} is unknown: the choice is rgb_array")
        self._env = env = GAMES[game](**options)
        self.render_mode = render_mode
        self.action_space = gymnasium.spaces.Discrete(env.num_actions)
        self.observation_space = gymnasium.spaces.Box(0, 255, env.spec.shape, np.uint8)
        self._player = DevicePlayer(env)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        level = (options or {}).get("level")
        if level is None:
            level = int(self.np_random.integers(MAX_LEVEL + 1))
        observation = self._player.reset(level)
        self._level = int(level)
        return observation, {"level": self._level}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        check_action(action, self._env.num_actions)
        step = self._player.step(int(action))
        info = {"level": self._level, "is_success": step.success}
        return step.observation, step.reward, step.done, step.truncated, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        return self._env.picture_for_people(self._player.observation())
