"""What a user asks for, and the one merge of it with the defaults, a preset and a method."""

import dataclasses
from contextlib import suppress
from typing import Any, NamedTuple

from iape.config.fields import OPTIONS, defaults, read_value
from iape.config.presets import METHODS, OF_THE_PAPERS_LOSS, preset_values
from iape.envs.registry import ENV, in_our_words
from iape.errors import InputError
from iape.losses import LossSettings
from iape.losses.registry import LOSS
from iape.parts.options import read_option
from iape.parts.typed import flag

CURVE_POINTS = 10
# What is recorded for an environment that does not have these settings.
NOT_APPLICABLE = {"mode": "easy", "observation": "tiles", "look": True, "paint_vel_info": False}
# Unless they are given, these are worked out from other settings.
FOLLOWERS = frozenset({"n", "minibatch", "shuffle_steps", "muon_rate", "vtrace_clip"})
UNFOLLOWED = "unfollowed"  # Under this name, a preset lists settings that follow no other.
Values = dict[str, Any]


class Request(NamedTuple):
    given: Values  # It always names the method and the preset.
    preset_values: Values
    fitted: bool = True  # Whether what is not given follows the environment and the given sizes.

    @staticmethod
    def of(given: Values, fitted: bool = True) -> "Request":
        """With today's values of its preset."""
        named = defaults() | given | _options_that_are_settings(given)[0]
        is_named = "observation" in given | given.get("env_options", {})
        seen = named["observation"] if is_named else None
        return Request(
            given, preset_values(named["preset"], named["env"], named["mode"], seen), fitted
        )

    @property
    def plain(self) -> Values:
        """What is given, with `--env.mode` as `--mode`, and so on."""
        moved, options = _options_that_are_settings(self.given)
        return self.given | moved | options

    def merged(self) -> Values:
        """Every setting. What is given overrides the method, which overrides the preset."""
        given, preset, method = self.plain, dict(self.preset_values), METHODS[self.given["method"]]
        unfollowed = preset.pop(UNFOLLOWED, ())
        values = {**defaults(), **preset, **method, **given}
        has_papers_loss = given["method"] in OF_THE_PAPERS_LOSS and "loss" not in unfollowed
        if has_papers_loss and given.get("loss", "iape") == "iape":
            values |= {"loss": "iape", "shuffle_steps": given.get("shuffle_steps", False)}
        for name, kind in OPTIONS.items():
            of_method = method.get(name, {}) if values[kind] == method.get(kind) else {}
            values[name] = {**preset.get(name, {}), **of_method, **given.get(name, {})}
        if "actions" in given.get("env_options", {}):  # The agent then has all that the game has.
            values["distinct_actions"] = given.get("distinct_actions", False)
        entry, options = ENV.built_in(values["env"]), values["env_options"]
        for name, default in entry.defaults().items() if entry else ():
            with suppress(InputError):  # `train` may yet be given an object that takes it.
                options[name] = read_option(name, default, options.get(name, default))
        if self.fitted:
            following = _following(values, given, preset).items()
            values |= {k: v for k, v in following if k not in given and k not in unfollowed}
            values |= _fixed(values["env"])
        return values

    def giving(self, values: Values) -> "Request":
        """This request, with as much added as it takes to give those values."""
        request = self
        for _ in range(2):  # The second round holds those that follow the first round's.
            merged = request.merged()
            unlike = {name: value for name, value in values.items() if merged[name] != value}
            request = request._replace(given=request.given | unlike)
        return request


def refuse_unused(given: Values) -> None:
    """Refuses settings that the environment would ignore."""
    env = given.get("env", defaults()["env"])
    for name, value in _fixed(env).items():
        if given.get(name, value) != value:
            hint = "" if ENV.built_in(env) else f": its own options are given as --env.{name}"
            raise InputError(f"{flag(name)} {given[name]} does not apply to --env {env}{hint}")


def _options_that_are_settings(given: Values) -> tuple[Values, Values]:
    """Those, such as `--env.mode`, as settings; and the options that are left."""
    named = defaults() | given
    entry, moved, left = ENV.built_in(named["env"]), Values(), Values()
    of_losses = {field.name: field.name for field in dataclasses.fields(LossSettings)}
    for kind, names in (
        ("env_options", entry.setting_names if entry else {}),
        ("loss_options", of_losses if LOSS.built_in(named["loss"]) else {}),
    ):
        left[kind] = in_our_words(named[kind]) if "mode" in names else dict(named[kind])
        for option in names.keys() & left[kind].keys():
            with suppress(InputError):  # `build` says what is wrong with it.
                name, value = names[option], read_value(names[option], left[kind][option])
                if (given | moved).get(name, value) == value:
                    moved[name] = value
                    del left[kind][option]
    return moved, left


def _fixed(env: str) -> Values:
    entry = ENV.built_in(env)
    fixed = NOT_APPLICABLE | (getattr(entry.maker, "fixed_settings", {}) if entry else {})
    return {k: v for k, v in fixed.items() if not entry or k not in entry.setting_names.values()}


def _following(values: Values, given: Values, preset: Values) -> Values:
    games, minibatch = values["num_envs"], values["minibatch"]
    found = {
        "n": min(values["n"], values["rollout"]),
        "curve_every": preset.get("curve_every", -(-values["steps"] // CURVE_POINTS)),
        "shuffle_steps": values["shuffle_steps"] and values["memory"] == "none",
        # Under a consensus no ratio is larger. A tighter bound cuts the traces of a head that
        # differs, so it learns from its own critic's noise, and comes to differ more.
        "vtrace_clip": float(values["heads"]),
    }
    if "muon_rate" in preset and values["optimizer"] == "muon":
        # Nearly all weights take Muon's steps, so a sweep of Adam's rate alone would tune little.
        factor = values["learning_rate"] / preset["learning_rate"]
        found["muon_rate"] = float(f"{preset['muon_rate'] * factor:.6g}")
    if values["preset"] == "quick":
        found["shared_layer"] = "own_scale" in given  # Or that flag would do nothing.
    if "minibatch" in given:
        found["num_envs"] = -(-games // minibatch) * minibatch
    else:
        found["minibatch"] = max(size for size in range(1, minibatch + 1) if games % size == 0)
    return found
