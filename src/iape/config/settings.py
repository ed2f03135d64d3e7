"""A run's settings, checked against each other, with the request that they came from."""

import dataclasses
import itertools
from dataclasses import dataclass
from typing import Any

from iape.config.fields import FIELDS, MAX_EVALUATED_EPISODES, Fields, defaults, read_setting
from iape.config.presets import PRESETS
from iape.config.request import Request, Values, refuse_unused
from iape.environment import MAX_LEVEL, Levels
from iape.envs.registry import facts_of, in_our_words
from iape.errors import InputError
from iape.games import GAMES
from iape.parts.typed import MAX_INT32

SPLIT_WORDS = {"train": "training", "validation": "validation", "test": "test"}


@dataclass(frozen=True, kw_only=True, init=False)
class Settings(Fields):
    """Takes the settings as keywords. The others come from the method (`base`) and the preset
    (`paper`). `make_settings` has the defaults of the command line, and fits sizes to each other.

    `dataclasses.replace` changes the values that it is given, and no other.
    """

    request: Request = dataclasses.field(compare=False, repr=False)

    def __init__(self, request: Request | None = None, **given: Any) -> None:
        values = _read(given)
        if request is None:
            request = Request.of({"method": "base", "preset": "paper", **values}, fitted=False)
            values = request.merged()
        for name in ("method", "preset"):
            if values[name] != request.given[name]:
                raise InputError(
                    f"another {name} changes other settings too, which a copy would keep: "
                    f"use make_settings({name}={values[name]!r}, ...)"
                )
        vars(self).update(defaults() | values, request=request)
        self._check_levels()
        self._check_sizes()

    @classmethod
    def of(cls, request: Request) -> "Settings":
        return cls(request, **request.merged())

    def values(self) -> Values:
        return {name: getattr(self, name) for name in FIELDS}

    @property
    def asked(self) -> Request:
        """The request, with whatever was replaced since."""
        return self.request.giving(self.values())

    def with_preset(self, values: Values) -> "Settings":
        """What the same command gives with these as its preset's values."""
        return Settings.of(self.asked._replace(preset_values=values))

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
    given.pop("request", None)
    given = {"preset": "quick", **_read(given)}
    given.setdefault("method", PRESETS[given["preset"]].get("method", "iape"))
    refuse_unused(given)
    return Settings.of(Request.of(given))


def _read(given: Values) -> Values:
    if "distribution_mode" in given:
        given = in_our_words(given)
    return dict(read_setting(name, value) for name, value in given.items())


def _in_words(split: str, levels: Levels) -> str:
    return (
        f"the {SPLIT_WORDS[split]} levels {levels.start}-{levels.stop - 1} "
        f"(--{split}-start {levels.start}, --{split}-levels {levels.size})"
    )
