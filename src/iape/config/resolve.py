"""How the settings that a user gives combine with a method and a preset."""

import dataclasses
from contextlib import suppress
from typing import Any

from iape.config.fields import OPTIONS, defaults, read_value
from iape.config.presets import METHODS, OF_THE_PAPERS_LOSS
from iape.envs.registry import ENV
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
Values = dict[str, Any]


def resolve(given: Values, preset: Values, fitted: bool) -> Values:
    """If `fitted`, what was not given also follows the environment and the sizes that were."""
    method = METHODS[given["method"]]
    values = {**defaults(), **preset, **method, **given}
    has_papers_loss = given["method"] in OF_THE_PAPERS_LOSS and given.get("loss", "iape") == "iape"
    if has_papers_loss and values["learner_version"] > 1:
        values |= {"loss": "iape", "shuffle_steps": given.get("shuffle_steps", False)}
    for name, kind in OPTIONS.items():
        of_method = method.get(name, {}) if values[kind] == method.get(kind) else {}
        values[name] = {**preset.get(name, {}), **of_method, **given.get(name, {})}
    if "actions" in given.get("env_options", {}):  # The agent then has all that the game has.
        values["distinct_actions"] = given.get("distinct_actions", False)
    moved = _options_that_are_settings(values, given)
    given, values = given | moved, values | moved
    if entry := ENV.built_in(values["env"]):
        known, options = entry.defaults(), values["env_options"]
        for name, default in known.items():
            with suppress(
                InputError
            ):  # As with an unknown one, `train` may yet be given an object.
                options[name] = read_option(name, default, options.get(name, default))
    if fitted:
        values |= _fixed(values["env"]) | _following(values, given, preset)
    return values


def refuse_unused(given: Values) -> None:
    """Refuses settings that the environment would ignore."""
    env = given.get("env", defaults()["env"])
    for name, value in _fixed(env).items():
        if given.get(name, value) != value:
            hint = "" if ENV.built_in(env) else f": its own options are given as --env.{name}"
            raise InputError(f"{flag(name)} {given[name]} does not apply to --env {env}{hint}")


def _options_that_are_settings(values: Values, given: Values) -> Values:
    """Takes out the options, such as `--env.mode`, that are a part's name for a setting."""
    entry, moved = ENV.built_in(values["env"]), {}
    of_losses = {field.name: field.name for field in dataclasses.fields(LossSettings)}
    for kind, names in (
        ("env", entry.setting_names if entry else {}),
        ("loss", of_losses if LOSS.built_in(values["loss"]) else {}),
    ):
        options = values[f"{kind}_options"]
        for option in [option for option in options if option in names]:
            name = names[option]
            with suppress(InputError):
                value = read_value(name, options[option])
                if given.get(name, value) == value:
                    moved[name] = value
                    del options[option]
    return moved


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
    }
    if values["learner_version"] > 1 and "muon_rate" in preset and values["optimizer"] == "muon":
        # Nearly all weights take Muon's steps, so a sweep of Adam's rate alone would tune little.
        factor = values["learning_rate"] / preset["learning_rate"]
        found["muon_rate"] = float(f"{preset['muon_rate'] * factor:.6g}")
    if values["learner_version"] > 1 and values["preset"] == "quick":
        found["shared_layer"] = "own_scale" in given  # Or that flag would do nothing.
    if values["learner_version"] > 2:
        # Under a consensus no ratio is larger. A tighter bound cuts the traces of a head that
        # differs, so it learns from its own critic's noise, and comes to differ more.
        found["vtrace_clip"] = float(values["heads"])
    if "minibatch" in given:
        found["num_envs"] = -(-games // minibatch) * minibatch
    else:
        found["minibatch"] = max(size for size in range(1, minibatch + 1) if games % size == 0)
    return {name: value for name, value in found.items() if name not in given}
