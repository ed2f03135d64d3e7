"""Procgen's games and streams of levels, behind Gymnasium's interfaces."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from iape.envs.gym_env import METADATA, check_not_forked
from iape.procgen.engine import GIVE_UP
from iape.procgen.env import ProcgenEnv
from iape.procgen.window import Window


class ProcgenGymEnv(gymnasium.Env):
    """`reset(seed=n)` begins the stream of `rand_seed=n`. A plain one goes on to the next level."""

    metadata = {**METADATA, "render_modes": ["rgb_array", "human"]}  # noqa: RUF012

    def __init__(
        self, env_name: str, render_mode: str | None = None, render: bool = False, **options: Any
    ) -> None:
        check_not_forked()
        self.render_mode = "human" if render else render_mode
        self._window = Window(env_name) if self.render_mode == "human" else None
        large = "rgb_array" if self._window else render_mode
        self._vector = ProcgenEnv(1, env_name, render_mode=large, **options)
        self.env, self.action_space = self._vector.env, self._vector.action_space
        self.observation_space = self._vector.observation_space["rgb"]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        _restart(self._vector, seed)
        self._picture = self.env.observe()[1]["rgb"][0]
        return self._picture, self._shown(self.env.get_info()[0])

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """At an ending it repeats the picture before, since Procgen never draws the last one."""
        seen, rewards, done, infos = self._vector.step([action])
        self._picture = self._picture.copy() if done[0] else seen["rgb"][0]
        return self._picture, float(rewards[0]), bool(done[0]), False, self._shown(infos[0])

    def render(self) -> Any:
        return self._vector.render("rgb_array") if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        if self._window:
            self._window.close()

    def _shown(self, info: dict[str, Any]) -> dict[str, Any]:
        if self._window:
            self._window.show(info["rgb"])
        return info


class ProcgenVectorEnv(VectorEnv):
    """A `ProcgenEnv` for Gymnasium's vector wrappers. A game restarts in the step that ends it."""

    metadata = {**METADATA, "autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012

    def __init__(self, env: ProcgenEnv) -> None:
        self._vector, self.num_envs, self.render_mode = env, env.num_envs, env.env.render_mode
        self.single_observation_space = env.observation_space["rgb"]
        self.single_action_space = env.action_space
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)
        self.action_space = batch_space(self.single_action_space, env.num_envs)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        _restart(self._vector, seed)
        self._pictures = self._vector.env.observe()[1]["rgb"]
        return self._pictures, _by_key(self._vector.env.get_info())

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """`final_obs` is the picture before the ending, since Procgen never draws the last one."""
        seen, rewards, done, infos = self._vector.step(actions)
        info = _by_key(infos)
        if done.any():
            last = np.full(self.num_envs, None)
            for index in np.flatnonzero(done):
                last[index] = self._pictures[index]
            info |= {
                "final_obs": last,
                "_final_obs": done,
                "final_info": dict(info),
                "_final_info": done,
            }
        self._pictures = seen["rgb"]
        return self._pictures, rewards, done, np.zeros_like(done), info

    def render(self) -> Any:
        return tuple(info.get("rgb") for info in self._vector.env.get_info())


def make_vector(num_envs: int, env_name: str, **options: Any) -> ProcgenVectorEnv:
    return ProcgenVectorEnv(ProcgenEnv(num_envs, env_name, **options))


def _restart(vector: ProcgenEnv, seed: int | None) -> None:
    """Afterwards every game is at an episode's start."""
    if seed is not None:
        vector.env.restart(seed)
    while not vector.env.observe()[2].all():  # With sequential levels, giving up can win instead.
        vector.env.act(np.full(vector.num_envs, GIVE_UP))


def _by_key(infos: list[dict[str, Any]]) -> dict[str, Any]:
    found = {key: np.array([info[key] for info in infos]) for key in infos[0]}
    return found | {f"_{key}": np.ones(len(infos), bool) for key in found}
