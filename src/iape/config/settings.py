"""A run's settings, checked against each other, with a record of what was asked for."""

import dataclasses
import itertools
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from iape.config.fields import FIELDS, MAX_EVALUATED_EPISODES, Fields, defaults, read_setting
from iape.config.presets import PRESETS, preset_values
from iape.config.resolve import Values, refuse_unused, resolve
from iape.environment import MAX_LEVEL, Levels
from iape.envs.registry import facts_of
from iape.errors import InputError
from iape.games import GAMES
from iape.parts.typed import MAX_INT32

SPLIT_WORDS = {"train": "training", "validation": "validation", "test": "test"}


@dataclass(frozen=True, kw_only=True)
class _Request:
    # What was given, and the preset's values. It must be the first field.
    origin: dict[str, Any] = dataclasses.field(default_factory=dict, compare=False, repr=False)


@dataclass(frozen=True, kw_only=True, init=False)
class Settings(Fields, _Request):
    """Takes the settings as keywords. The others come from the method (`base`) and the preset
    (`paper`). `make_settings` has the defaults of the command line, and fits sizes to each other.

    `dataclasses.replace` gives what the same request would, with the changes added to it.
    """

    def __init__(self, **given: Any) -> None:
        # `dataclasses.replace` passes the changes first, and then all other fields in order.
        named = list(itertools.takewhile(lambda name: name != "origin", given))
        origin, given = given.pop("origin", None), _read(given)
        if origin:
            before = resolve(**origin)
            changes = {k: v for k, v in given.items() if k in named or v != before[k]}
            origin = _changed(origin, changes)
        else:
            origin = _origin({"method": "base", "preset": "paper", **given}, fitted=False)
        for name, value in {"origin": origin, **resolve(**origin)}.items():
            object.__setattr__(self, name, value)
        self._check_levels()
        self._check_sizes()

    def values(self) -> Values:
        return {name: getattr(self, name) for name in FIELDS}

    def with_preset(self, values: Values) -> "Settings":
        """What the same command gives with these as its preset's values."""
        return Settings(origin={**self.origin, "preset": values})

    def settled(self, **values: Any) -> "Settings":
        """With these values, and with no other following them."""
        given = self.values() | _read(values)
        return Settings(origin={**self.origin, "given": given, "fitted": False})

    def _check_sizes(self) -> None:
        if self.num_envs % self.minibatch:
            raise InputError(
                f"--minibatch {self.minibatch} does not divide --num-envs {self.num_envs}"
            )
        if self.bandit_p_other > self.bandit_p_best:
            raise InputError(
                f"--bandit-p-other {self.bandit_p_other} is above "
                f"--bandit-p-best {self.bandit_p_best}"
            )
        if self.updates > MAX_INT32:
            raise InputError(f"--steps {self.steps} takes more than {MAX_INT32:,} updates")

    def _check_levels(self) -> None:
        for name, levels in self.ranges.items():
            if levels.stop - 1 > MAX_LEVEL:
                raise InputError(
                    f"--{name}-start {levels.start} with --{name}-levels {levels.size} "
                    f"passes the last level, {MAX_LEVEL}"
                )
            if levels.size * self.episodes > MAX_EVALUATED_EPISODES:
                raise InputError(
                    f"--{name}-levels {levels.size} with --episodes {self.episodes} is more than "
                    f"the {MAX_EVALUATED_EPISODES:,} episodes that can be evaluated "
                    "(for unbounded training, use --method infinite)"
                )
        for one, other in itertools.combinations(self.ranges.items(), 2):
            if one[1].overlaps(other[1]):
                raise InputError(f"{_in_words(*one)} overlap {_in_words(*other)}")
        if self.heads > self.drawn_range.size:
            raise InputError(
                f"--heads {self.heads} is more than --train-levels {self.train_levels}, "
                "and each head needs a level"
            )

    @property
    def agents_actions(self) -> tuple[int, ...] | None:
        """The environment's action for each of the network's, if it has fewer."""
        game = facts_of(self.env, self.mode).game
        if game and self.distinct_actions and self.env_options.get("actions") != "distinct":
            return GAMES[game].distinct_actions
        return None

    @property
    def train_range(self) -> Levels:
        return Levels(self.train_start, self.train_levels)

    @property
    def test_range(self) -> Levels:
        return Levels(self.test_start, self.test_levels)

    @property
    def ranges(self) -> dict[str, Levels]:
        """The levels that are evaluated, by split."""
        validation = Levels(self.validation_start, self.validation_levels)
        held_apart = {"validation": validation} if validation.size else {}
        return {"train": self.train_range, **held_apart, "test": self.test_range}

    @property
    def drawn_range(self) -> Levels:
        """The levels that training draws from."""
        if not self.unbounded:
            return self.train_range
        held_out = sorted(levels for split, levels in self.ranges.items() if split != "train")
        starts = [0, *(levels.stop for levels in held_out)]
        stops = [*(levels.start for levels in held_out), MAX_LEVEL + 1]
        gaps = (Levels(start, stop - start) for start, stop in zip(starts, stops, strict=True))
        return max(gaps, key=lambda levels: levels.size)

    @property
    def rollout_steps(self) -> int:
        return self.num_envs * self.rollout

    @property
    def iterations(self) -> int:
        return -(-self.steps // self.rollout_steps)

    @property
    def total_steps(self) -> int:
        return self.iterations * self.rollout_steps

    @property
    def updates(self) -> int:
        return self.iterations * (self.passes or 1) * (self.num_envs // self.minibatch)


def make_settings(**given: Any) -> Settings:
    """The settings of a run. Takes `train`'s flags as keywords, such as `steps="2M"` or `heads=4`.

    What is given overrides the method (by default `iape`), which overrides the preset (`quick`).
    """
    given.pop("origin", None)
    given = {"preset": "quick", **_read(given)}
    given.setdefault("method", PRESETS[given["preset"]].get("method", "iape"))
    refuse_unused(given)
    return Settings(origin=_origin(given, fitted=True))


def _read(given: Values) -> Values:
    return dict(read_setting(name, value) for name, value in given.items())


def _origin(given: Values, fitted: bool) -> dict[str, Any]:
    named = given.get("env_options", {}) | given
    seen = _read_if_valid("mode", named) or "easy", _read_if_valid("observation", named)
    preset = preset_values(given["preset"], given.get("env", defaults()["env"]), *seen)
    return {"given": given, "preset": preset, "fitted": fitted}


def _read_if_valid(name: str, values: Values) -> Any:
    """An option of that name may be a user's own, with other values than the setting has."""
    with suppress(InputError, KeyError):
        return read_setting(name, values[name])[1]


def _changed(origin: dict[str, Any], changes: Values) -> dict[str, Any]:
    given = origin["given"] | changes
    if changes.keys() & {"preset", "env", "mode", "observation", "env_options"}:
        return _origin(given, origin["fitted"])
    return {**origin, "given": given}


def _in_words(split: str, levels: Levels) -> str:
    return (
        f"the {SPLIT_WORDS[split]} levels {levels.start}-{levels.stop - 1} "
        f"(--{split}-start {levels.start}, --{split}-levels {levels.size})"
    )
