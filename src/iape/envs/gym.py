"""Any Gymnasium environment with discrete actions. Its instance is the seed given to `reset`."""

import difflib

import gymnasium
import numpy as np
from gymnasium import spaces

from iape.envs.interface import HostEnvironment, HostPlayer, HostStep, Levels, Outcome
from iape.errors import InputError
from iape.observations import ObservationSpec

MIN_PICTURE_SIDE = 8


class Gym(HostEnvironment):
    engine = "gymnasium"

    def __init__(self, name: str) -> None:
        self._name = name
        with self._make() as env:
            if not isinstance(env.action_space, spaces.Discrete):
                raise InputError(
                    f"--env gym:{name} has the actions {env.action_space}, which are not discrete"
                )
            self.num_actions = int(env.action_space.n)
            self.spec = _spec(name, env.observation_space)

    def player(self) -> "GymPlayer":
        return GymPlayer(self._make(), self.spec)

    def batch(self, size: int, levels: Levels, seed: np.random.SeedSequence) -> "PlayerBatch":
        return PlayerBatch([self.player() for _ in range(size)], levels, seed)

    def _make(self) -> gymnasium.Env:
        try:
            return gymnasium.make(self._name)
        except gymnasium.error.UnregisteredEnv as error:
            by_lower_case = {name.lower(): name for name in gymnasium.registry}
            near = difflib.get_close_matches(self._name.lower(), by_lower_case)
            hint = f": did you mean {' or '.join(by_lower_case[n] for n in near)}?" if near else ""
            raise InputError(f"--env gym:{self._name} is unknown{hint}") from error
        except (gymnasium.error.Error, ImportError) as error:
            raise InputError(f"--env gym:{self._name} cannot be made: {error}") from error


class GymPlayer:
    def __init__(self, env: gymnasium.Env, spec: ObservationSpec) -> None:
        assert isinstance(env.action_space, spaces.Discrete)
        self._first_action = int(env.action_space.start)
        is_box = isinstance(env.observation_space, spaces.Box)
        self._env = env if is_box else gymnasium.wrappers.FlattenObservation(env)
        self._dtype = spec.dtype

    def reset(self, level: int) -> np.ndarray:
        return np.array(self._env.reset(seed=level)[0], self._dtype)

    def step(self, action: int) -> HostStep:
        observation, reward, ended, cut, info = self._env.step(self._first_action + action)
        return HostStep(
            np.array(observation, self._dtype),
            float(reward),
            done=bool(ended or cut),
            truncated=bool(cut and not ended),
            success=info.get("is_success"),
        )

    def close(self) -> None:
        self._env.close()


class PlayerBatch:
    def __init__(
        self, players: list[HostPlayer], levels: Levels, seed: np.random.SeedSequence
    ) -> None:
        self._players = players
        self._range = levels
        self._random = np.random.default_rng(seed)
        self._levels = np.zeros(len(players), np.int32)

    def reset(self) -> tuple[np.ndarray, np.ndarray]:
        observations = [self._start(index) for index in range(len(self._players))]
        return np.stack(observations), self._levels.copy()

    def step(self, actions: np.ndarray) -> Outcome:
        steps = [
            player.step(int(action)) for player, action in zip(self._players, actions, strict=True)
        ]
        observations = [
            self._start(index) if step.done else step.observation
            for index, step in enumerate(steps)
        ]
        return Outcome(
            np.array([step.reward for step in steps], np.float32),
            np.array([step.done for step in steps]),
            np.array([step.truncated for step in steps]),
            np.stack(observations),
            self._levels.copy(),
        )

    def close(self) -> None:
        for player in self._players:
            player.close()

    def _start(self, index: int) -> np.ndarray:
        self._levels[index] = self._random.integers(self._range.start, self._range.stop)
        return self._players[index].reset(int(self._levels[index]))


def _spec(name: str, space: spaces.Space) -> ObservationSpec:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        return ObservationSpec((spaces.flatdim(space),), "float32")
    if not isinstance(space, spaces.Box):
        raise InputError(f"--env gym:{name} has the observations {space}, which are not one array")
    shape = tuple(int(side) for side in space.shape)
    dtype = "uint8" if space.dtype == np.uint8 else "float32"
    if len(shape) in (2, 3) and min(shape[:2]) >= MIN_PICTURE_SIDE:
        return ObservationSpec(shape, dtype, (shape[0], shape[1], (*shape, 1)[2]))
    return ObservationSpec(shape, dtype)
