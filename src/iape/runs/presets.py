"""Presets and methods, and how they combine with the settings that a user gives."""

from typing import Any

from iape import ensemble
from iape.envs import canonical_name
from iape.envs.coinrun.env import MODES, OBSERVATIONS
from iape.envs.procgen import GAMES_BY_MODE
from iape.errors import InputError, choose
from iape.losses import BUILT_IN
from iape.networks.encoders import ENCODERS
from iape.networks.network import NORMS
from iape.runs.settings import TYPES, Settings, flag, read_value

PRESETS: dict[str, dict[str, Any]] = {
    "quick": {
        "steps": 4_000_000,
        "observation": "tiles",
        "shared_layer": True,
        "encoder_units": 64,
        "memory_units": 64,
        "norm": "layer",
        "num_envs": 64,
        "rollout": 32,
        "minibatch": 8,
        "learning_rate": 2e-3,
        "anneal": True,
        "n": 16,
        "value_weight": 0.25,
        "entropy_weight": 0.005,
        "curve_every": 500_000,
        "log_every": 32_768,
        "checkpoint_every": 500_000,
    },
    "paper": {},
}
PICTURE_ENCODERS = {"quick": "small", "paper": "impala"}

L2 = 2e-5
METHODS: dict[str, dict[str, Any]] = {
    "base": {},
    "l2": {"l2": L2},
    "l2-cutout": {"l2": L2, "cutout": True},
    "iape": {"l2": L2, "heads": 10},
    "ensemble": {"l2": L2, "heads": 10, "actor": "owner"},
    "infinite": {"l2": L2, "unbounded": True},
    "ppo": {"loss": "ppo"},
}

CHOICES: dict[str, Any] = {
    "preset": PRESETS,
    "method": METHODS,
    "mode": GAMES_BY_MODE,
    "observation": OBSERVATIONS,
    "actor": ("auto", *ensemble.POLICIES),
    "encoder": ("auto", *ENCODERS),
    "norm": NORMS,
    "precision": ("f32", "bf16"),
}
SYNONYMS = {"float32": "f32", "fp32": "f32", "bfloat16": "bf16"}


def make_settings(**given: Any) -> Settings:
    """The settings of a run. Takes `train`'s flags as keywords, such as `steps="2M"` or `heads=4`.

    What is given overrides the method (by default `iape`), which overrides the preset (`quick`).
    """
    given = dict(read_setting(name, value) for name, value in given.items())
    preset, method = given.setdefault("preset", "quick"), given.setdefault("method", "iape")
    values = {**vars(Settings()), **PRESETS[preset], **METHODS[method], **given}
    values.update(_fit_environment(values, given))
    values.update(_fit_sizes(values, given))
    return Settings(**values)


def read_setting(typed_name: str, given: Any) -> tuple[str, Any]:
    """A setting's proper name and value."""
    name = choose("the setting", typed_name, TYPES, list_all=False)
    if name == "loss" and not isinstance(given, str):
        raise InputError(
            "make_settings takes the name of a loss; give a function as train(loss=...)"
        )
    value = read_value(name, given)
    if name in CHOICES:
        value = choose(flag(name), SYNONYMS.get(value.lower(), value), CHOICES[name])
    elif name == "env":
        value = canonical_name(value)
    elif name == "loss" and ":" not in value:
        if value.endswith(".py"):
            raise InputError(f"--loss {value} names no function: write it as {value}:NAME")
        value = choose("--loss", value, (*BUILT_IN, "FILE.py:NAME", "MODULE:NAME"))
    return name, value


def _fit_environment(values: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Refuses options that the environment would ignore, and records what it really shows."""
    family = values["env"].partition(":")[0]
    if family == "coinrun":
        choose("for coinrun, --mode", values["mode"], MODES)
        return {}
    fixed: dict[str, Any] = {"observation": "pixels", "look": True}
    if family != "procgen":
        fixed.update(observation="tiles", mode="easy", paint_vel_info=False)
    for name, value in fixed.items():
        if given.get(name, value) != value:
            raise InputError(f"{flag(name)} {given[name]} does not apply to --env {values['env']}")
    return fixed


def _fit_sizes(values: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """The preset's sizes follow the ones that were given."""
    games, minibatch = values["num_envs"], values["minibatch"]
    sizes = {"n": min(values["n"], values["rollout"])}
    if "minibatch" in given:
        sizes["num_envs"] = -(-games // minibatch) * minibatch
    else:
        sizes["minibatch"] = max(size for size in range(1, minibatch + 1) if games % size == 0)
    return {name: size for name, size in sizes.items() if name not in given}
