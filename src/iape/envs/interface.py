"""The two kinds of environment. Step t's reward and ending follow action t."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from jax import Array

from iape.errors import InputError
from iape.observations import ObservationSpec

MAX_LEVEL = 2**31 - 2


class Levels(NamedTuple):
    """The levels start, start + 1, ..., start + size - 1."""

    start: int
    size: int

    @property
    def stop(self) -> int:
        return self.start + self.size

    def numbers(self) -> np.ndarray:
        return np.arange(self.start, self.stop, dtype=np.int32)


class Environment(ABC):
    """An on-device environment: a pure function of its level and the actions, with no key."""

    num_actions: int
    spec: ObservationSpec
    success_return: float | None = None  # An episode with at least this return is a success.

    @abstractmethod
    def reset(self, level: Any) -> Any:
        """The start state of a level, an int32 scalar."""

    @abstractmethod
    def step(self, state: Any, action: Any) -> tuple[Any, Array, Array]:
        """The next state, the reward, and whether the episode has ended. It never resets."""

    @abstractmethod
    def observe(self, state: Any) -> Array:
        """An array as `spec` describes it."""

    def tables(self) -> Any:
        """Arrays too large to be compiled in as constants. Jitted code is passed them."""
        return None

    def with_tables(self, tables: Any) -> "Environment":
        """The same environment, reading those arrays from `tables`."""
        return self


class Outcome(NamedTuple):
    """What a batch of actions led to. After an ending, the last two are the next episode's."""

    rewards: Any
    done: Any
    truncated: Any
    observations: Any
    levels: Any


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

    def step(self, actions: np.ndarray) -> Outcome: ...

    def close(self) -> None: ...


class HostEnvironment(ABC):
    """An environment that Python has to step."""

    num_actions: int
    spec: ObservationSpec
    engine: str  # The distribution that provides it.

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
