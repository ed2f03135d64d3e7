"""The two kinds of environment. Step t's reward and ending follow action t."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from jax import Array

from iape.errors import InputError
from iape.observations import ObservationSpec, with_picture

MAX_LEVEL = 2**31 - 2


class Levels(NamedTuple):
    """The levels start, start + 1, ..., start + size - 1."""

    start: int
    size: int

    @property
    def stop(self) -> int:
        return self.start + self.size

    def overlaps(self, other: "Levels") -> bool:
        return self.start < other.stop and other.start < self.stop

    def numbers(self) -> np.ndarray:
        return np.arange(self.start, self.stop, dtype=np.int32)


class Facts(NamedTuple):
    """What is known of a game in one mode, without playing it."""

    game: str | None = None  # The same for our game and for Procgen's.
    score_range: tuple[float, float] | None = None


class AnyEnvironment(ABC):
    """What both kinds of environment have."""

    num_actions: int
    spec: ObservationSpec
    version: Any = 1  # It rises when the behaviour changes. Runs of two versions are never mixed.

    def fingerprints(self, levels: np.ndarray) -> list[bytes] | None:
        """Equal for levels that are the same to play, if the environment can tell."""
        return None

    def picture_for_people(self, observation: np.ndarray) -> np.ndarray | None:
        """uint8 [height, width] or [height, width, 3], if the observation can be shown."""
        spec = with_picture(self.spec)
        if spec.picture is None or spec.dtype != "uint8":
            return None
        picture = np.asarray(spec.split(observation[None])[0][0])
        channels = picture.shape[-1] // spec.planes
        if channels in (3, 4):  # The newest frame of a stack is the last.
            return picture[..., -channels:][..., :3]
        return picture if picture.shape[-1] == 3 else picture[..., -1]

    def in_pixels(self) -> "AnyEnvironment":
        """The same game, showing its real picture."""
        picture = with_picture(self.spec).picture
        if picture is None or (len(self.spec.shape) == 1 and isinstance(self, Environment)):
            raise InputError("--pixels needs a real picture, and this environment has none to show")
        return self


class Environment(AnyEnvironment):
    """An on-device environment: a pure function of its level and the actions, with no key."""

    success_return: float | None = None  # An episode with at least this return is a success.
    num_places: int | None = None  # How many values `player_place` has, if it has any.
    costly_levels: bool = False  # Whether to build a finite training set once, and keep it.

    @abstractmethod
    def reset(self, level: Any) -> Any:
        """The start state of a level, an int32 scalar."""

    @abstractmethod
    def step(self, state: Any, action: Any) -> tuple[Any, Array, Array]:
        """The next state, the reward, and whether the episode has ended. It never resets."""

    @abstractmethod
    def observe(self, state: Any) -> Array:
        """An array as `spec` describes it."""

    def succeeded(self, state: Any, total_reward: Any) -> Any:
        """Whether an episode that ends in this state is a success, if that is defined."""
        return None if self.success_return is None else total_reward >= self.success_return

    def was_truncated(self, state: Any) -> Any:
        """Whether an episode that ends in this state was only cut short, if that can happen."""
        return None

    def player_place(self, state: Any) -> Array:
        """Where the player is, as an integer below `num_places`."""
        raise NotImplementedError("it sets num_places, and has no player_place")

    def tables(self) -> Any:
        """Arrays too large to be compiled in as constants. Jitted code is passed them."""
        return None

    def with_tables(self, tables: Any) -> "Environment":
        """The same environment, reading those arrays from `tables`."""
        return self


class Outcome(NamedTuple):
    """What a batch of actions led to. After an ending, observation and level are the next one's."""

    rewards: Any
    done: Any
    truncated: Any
    observations: Any
    levels: Any
    last_observations: Any = None  # Before any reset. The device gives them only if asked.
    novel: Any = None  # Where places are counted: whether the episode is here for the first time.
    episode_returns: Any = None  # On the device: with this step, so a whole one where `done`.


class HostStep(NamedTuple):
    observation: np.ndarray
    reward: float
    done: bool
    truncated: bool
    success: bool | None


class HostPlayer(Protocol):
    """One game on the host, which plays the levels that it is told to."""

    def reset(self, level: int) -> np.ndarray: ...

    def step(self, action: int) -> HostStep: ...

    def close(self) -> None: ...


class HostBatch(Protocol):
    """Many games on the host. Each starts a new level as soon as its episode ends."""

    def reset(self) -> tuple[np.ndarray, np.ndarray]:
        """The first observations and levels."""

    def step(self, actions: np.ndarray, probs: np.ndarray | None = None) -> Outcome:
        """New levels are drawn with these chances, or else uniformly."""

    def close(self) -> None: ...


class HostEnvironment(AnyEnvironment):
    """An environment that Python has to step."""

    engine: str  # The distribution that provides it.
    reading: str | None = None  # How its observations became one array, in words.
    truncates: bool = False  # Whether it may cut an episode short.
    trusted: bool = False  # Whether a level is known to decide its episodes.
    why_no_chosen_levels: str | None = None  # Set if a batch cannot draw with given chances.

    @abstractmethod
    def player(self) -> HostPlayer: ...

    @abstractmethod
    def batch(self, size: int, levels: Levels, seed: np.random.SeedSequence) -> HostBatch: ...


def check_level(level: Any) -> None:
    """Refuses a level that is out of range. A traced level has no value yet, and passes."""
    if isinstance(level, jax.core.Tracer):
        return
    number = np.asarray(level)
    if number.shape or number.dtype.kind not in "iu" or not 0 <= int(number) <= MAX_LEVEL:
        raise InputError(
            f"level {level} is out of range: it must be an integer from 0 to {MAX_LEVEL}"
        )


def check_action(action: Any, num_actions: int) -> None:
    """As for a level: an action that has a value must be in range."""
    if isinstance(action, jax.core.Tracer):
        return
    number = np.asarray(action)
    if number.shape or number.dtype.kind not in "iubf" or number.item() not in range(num_actions):
        raise InputError(
            f"action {action} is out of range: it must be an integer from 0 to {num_actions - 1}"
        )


def check_actions(actions: Any, games: int, num_actions: int) -> Any:
    """One for each game, as an array."""
    found = actions if isinstance(actions, jax.core.Tracer) else np.asarray(actions)
    if found.shape != (games,):
        raise InputError(f"{games} games need actions of shape [{games}], not {list(found.shape)}")
    if isinstance(found, jax.core.Tracer):
        return found
    for action in np.unique(found):
        check_action(action, num_actions)
    return found.astype(np.int32)
