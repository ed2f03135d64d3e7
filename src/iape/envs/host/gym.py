"""Any Gymnasium environment with discrete actions. Its instance is the seed given to `reset`."""

import difflib
import importlib
import importlib.util
import inspect
import re
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import load_env_creator

from iape.environment import HostEnvironment, HostPlayer, HostStep, Levels, Outcome
from iape.envs.host.spaces import Reader
from iape.errors import InputError, choose
from iape.parts.options import Options, defaults_of, is_plain, read_option
from iape.parts.source import blamed

MAKE_OPTIONS = {"max_episode_steps": 1, "disable_env_checker": False}  # Only their types count.
SCALED: dict[str, Any] = {"scale_observations": True}  # `quick`, where the scales are not known.


class Gym(HostEnvironment):
    """`name` is ID, or MODULE:ID to import the module that registers it."""

    engine, truncates = "gymnasium", True
    reads_own_options = True  # Only the registered class knows them.
    quick: ClassVar[dict[str, Any]] = SCALED

    def __init__(self, name: str, /, **options: Any) -> None:
        self._name, self._label = name, f"--env gym:{name}"
        self.options = self._read_options(options)
        with self._make() as env:
            if not isinstance(env.action_space, spaces.Discrete):
                raise InputError(
                    f"{self._label} has the actions {env.action_space}, which are not discrete"
                )
            self.num_actions = int(env.action_space.n)
            self.read = Reader(self._label, env.observation_space)
        self.spec, self.reading = self.read.spec, self.read.words

    @staticmethod
    def canonical_member(typed: str) -> str:
        return typed

    def player(self) -> "GymPlayer":
        return GymPlayer(self._make(), self.read)

    def batch(self, size: int, levels: Levels, seed: np.random.SeedSequence) -> "PlayerBatch":
        return PlayerBatch([self.player() for _ in range(size)], levels, seed)

    def _read_options(self, given: Options) -> Options:
        if not given:
            return {}
        spec = self._registration()
        creator = (
            spec.entry_point if callable(spec.entry_point) else load_env_creator(spec.entry_point)
        )
        parameters = inspect.signature(creator).parameters.values()
        known: Options = {p.name: None for p in parameters if p.kind is not p.VAR_KEYWORD}
        known |= defaults_of(creator) | {k: v for k, v in spec.kwargs.items() if is_plain(v)}
        known |= MAKE_OPTIONS
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
        found = {}
        for typed, value in given.items():
            name = typed if takes_any else choose(f"for {self._label}, the option", typed, known)
            found[name] = read_option(f"--env.{name}", known.get(name), value)
        return found

    def _registration(self) -> Any:
        module, _, wanted = self._name.rpartition(":")
        with blamed(f"{self._label} cannot be made"):
            if module:
                importlib.import_module(module)
        versions = [
            s for s in gymnasium.registry.values() if wanted in (s.id, s.id.rpartition("-v")[0])
        ]
        if not versions:
            raise self._unknown()
        return max(versions, key=lambda spec: spec.version or 0)

    def _make(self) -> gymnasium.Env:
        try:
            return gymnasium.make(self._name, **self.options)
        except gymnasium.error.UnregisteredEnv as error:
            raise self._unknown() from error
        except (gymnasium.error.Error, ImportError) as error:
            raise InputError(f"{self._label} cannot be made: {error}") from error
        except (TypeError, ValueError, KeyError, AssertionError) as error:
            if not self.options:
                raise
            cause = f"{type(error).__name__}: {error}".partition("\n")[0]
            raise InputError(f"{self._label} does not take {self.options} ({cause})") from error

    def _unknown(self) -> InputError:
        module, colon, wanted = self._name.rpartition(":")
        by_lower_case = {name.lower(): name for name in gymnasium.registry}
        near = difflib.get_close_matches(wanted.lower(), by_lower_case)
        names = " or ".join(module + colon + by_lower_case[name] for name in near)
        hints = [f"did you mean {names}?"] if near else []
        if not module:
            guess = _likely_module(wanted)
            hints.append(f"If a package registers it, name that module too: gym:{guess}:{wanted}")
        return InputError(f"{self._label} is unknown" + (f": {' '.join(hints)}" if hints else ""))


def _likely_module(name: str) -> str:
    """An installed package that is named as the id begins, without importing it."""
    start = re.split("[-/]", name)[0].lower()
    names = (start, f"{start}_py", f"gym_{start}") if start.isidentifier() else ()
    return next((name for name in names if importlib.util.find_spec(name)), "MODULE")


class GymPlayer:
    def __init__(self, env: gymnasium.Env, read: Reader) -> None:
        assert isinstance(env.action_space, spaces.Discrete)
        self._env, self._read, self._first_action = env, read, int(env.action_space.start)

    def reset(self, level: int) -> np.ndarray:
        self._success: bool | None = None
        return self._read(self._env.reset(seed=level)[0])

    def step(self, action: int) -> HostStep:
        observation, reward, ended, cut, info = self._env.step(self._first_action + action)
        self._success = info.get("is_success", self._success)
        return HostStep(
            self._read(observation),
            float(reward),
            done=bool(ended or cut),
            truncated=bool(cut and not ended),
            success=self._success,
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
        observations = [self._start(index, None) for index in range(len(self._players))]
        return np.stack(observations), self._levels.copy()

    def step(self, actions: np.ndarray, probs: np.ndarray | None = None) -> Outcome:
        steps = [
            player.step(int(action)) for player, action in zip(self._players, actions, strict=True)
        ]
        observations = [
            self._start(index, probs) if step.done else step.observation
            for index, step in enumerate(steps)
        ]
        return Outcome(
            np.array([step.reward for step in steps], np.float32),
            np.array([step.done for step in steps]),
            np.array([step.truncated for step in steps]),
            np.stack(observations),
            self._levels.copy(),
            last_observations=np.stack([step.observation for step in steps]),
        )

    def close(self) -> None:
        for player in self._players:
            player.close()

    def _start(self, index: int, probs: np.ndarray | None) -> np.ndarray:
        if probs is None:
            self._levels[index] = self._random.integers(self._range.start, self._range.stop)
        else:
            shares = probs.astype(float) / probs.sum(dtype=float)
            self._levels[index] = self._range.start + self._random.choice(len(shares), p=shares)
        return self._players[index].reset(int(self._levels[index]))
