"""A run's settings, checked against each other, with a record of what was asked for."""

import dataclasses
import itertools
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from iape.config.fields import FIELDS, MAX_EVALUATED_EPISODES, Fields, defaults, read_setting
from iape.config.presets import PRESETS, preset_values
from iape.config.resolve import Values, refuse_unused, resolve
from iape.envs.games import GAMES
from iape.envs.interface import MAX_LEVEL, Levels
from iape.envs.registry import ENV, facts_of
from iape.errors import InputError
from iape.parts.typed import MAX_INT32

# When one of these is replaced, the settings that follow from it are worked out again.
LEADING = {"method", "preset", "env", "mode", "observation", "loss", "bonus"}
# These take another along.
MOVES = {"learning_rate": "muon_rate", "own_scale": "shared_layer", "memory": "shuffle_steps"}
SPLIT_WORDS = {"train": "training", "validation": "validation", "test": "test"}


@dataclass(frozen=True, kw_only=True, init=False)
class Settings(Fields):
    """Takes the settings as keywords. The others come from the method (`base`) and the preset
    (`paper`). `make_settings` has the defaults of the command line, and fits sizes to each other.
    """

    # What was given, and the preset's values. `dataclasses.replace` carries it over.
    origin: dict[str, Any] = dataclasses.field(default_factory=dict, compare=False, repr=False)

    def __init__(self, *, origin: dict[str, Any] | None = None, **given: Any) -> None:
        given = _read(given)
        if origin:
            origin = _changed(origin, given)
        else:
            origin = _origin({"method": "base", "preset": "paper", **given}, fitted=False)
        for name, value in {**resolve(**origin), "origin": origin}.items():
            object.__setattr__(self, name, value)
        self._check_levels()
        self._check_sizes()

    def values(self) -> Values:
        return {name: getattr(self, name) for name in FIELDS}

    def with_preset(self, values: Values) -> "Settings":
        """What the same command gives with these as its preset's values."""
        return Settings(origin={**self.origin, "preset": values})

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


def _changed(origin: dict[str, Any], values: Values) -> dict[str, Any]:
    """The origin of settings that were made from other settings, with some values replaced."""
    before = resolve(**origin)
    changes = {name: value for name, value in values.items() if value != before[name]}
    given, entry = origin["given"] | changes, ENV.built_in(before["env"])
    if "env" in changes and "env_options" in given and entry:
        usual = entry.defaults().items()
        given["env_options"] = {
            k: v for k, v in given["env_options"].items() if (k, v) not in usual
        }
    if changes.keys() & {"preset", "env", "mode", "observation"}:
        origin = _origin(given, origin["fitted"])
    origin = {**origin, "given": given}
    if changes.keys() & LEADING:
        return origin
    after = resolve(**origin)
    moved = {MOVES[name] for name in changes.keys() & MOVES}
    kept = {k: v for k, v in values.items() if v != after[k] and k not in moved}
    return {**origin, "given": given | kept}


def _in_words(split: str, levels: Levels) -> str:
    return (
        f"the {SPLIT_WORDS[split]} levels {levels.start}-{levels.stop - 1} "
        f"(--{split}-start {levels.start}, --{split}-levels {levels.size})"
    )
