"""config.json, and how older ones are brought up to date. docs/runs.md gives the format."""

import copy
from pathlib import Path
from typing import Any

from iape.config.fields import FIELDS, OLDER, read_value
from iape.config.settings import Settings
from iape.errors import InputError
from iape.observations import ObservationSpec
from iape.parts.typed import MAX_INT32
from iape.storage.files import read_json, write_json

FORMAT_VERSION = 3
CONFIG, SPARE_CONFIG = "config.json", ".config.spare"
CUSTOM_POLICY = "custom"
Config = dict[str, Any]

# What a folder records of its own past, as it is when a run begins.
HISTORY: Config = {"extensions": [], "initial_weights": None, "format_1_repeats": 0, "notes": []}
HISTORY |= {"asked": []}
FORMAT_1_PRESETS: dict[str, dict[str, Any]] = {
    "quick": {
        **{"steps": 4_000_000, "observation": "tiles", "shared_layer": True, "norm": "layer"},
        **{"encoder_units": 64, "memory_units": 64, "num_envs": 64, "rollout": 32, "minibatch": 8},
        **{"learning_rate": 2e-3, "anneal": True, "n": 16},
        **{"value_weight": 0.25, "entropy_weight": 0.005},
        **{"curve_every": 500_000, "log_every": 32_768, "checkpoint_every": 500_000},
    },
    "paper": {"curve_every": 8_000_000},
}


def read_config(folder: Path, name: str = CONFIG) -> Config:
    """In today's format. The file is left as it is."""
    path = folder / name
    if not path.is_file():
        raise InputError(f"{folder} is not a run's folder: it has no {CONFIG}")
    config = read_json(path)
    check_format(folder, config)
    config = copy.deepcopy(OLDER) | config
    for key in ("format_version", *FIELDS, "loss_sha256", "evaluation_policy", "observation_spec"):
        if key not in config:
            raise InputError(f"{path} is not the config of a run: it has no {key!r}")
    if config["format_version"] == 1:
        config = _from_format_1(config)
    known = {"preset_values": {}, "identities": {}, "traces": {}, "env_version": 1}
    config = known | copy.deepcopy(HISTORY) | config
    return _from_format_2(config) if config["format_version"] == 2 else config


def _from_format_1(config: Config) -> Config:
    # Its evaluation keys are kept, so that its results repeat. But at seed 0 they were the
    # bandit's own keys, from the second repeat on.
    shared_keys = (config["env"], config["seed"]) == ("bandit", 0)
    return {
        **config,
        "format_version": 2,
        "preset_values": FORMAT_1_PRESETS.get(config["preset"], {}),
        "format_1_repeats": 1 if shared_keys else MAX_INT32,
    }


def _from_format_2(config: Config) -> Config:
    # As a value of its preset, the learner is also that of the command that resumes it.
    preset = config["preset_values"] | {"learner_version": config["learner_version"]}
    return {**config, "format_version": 3, "preset_values": preset}


def write_config(folder: Path, config: Config) -> None:
    for name in (CONFIG, SPARE_CONFIG):
        write_json(folder / name, config)


def check_format(folder: Path, config: Config) -> None:
    found = config.get("format_version")
    if isinstance(found, int) and found > FORMAT_VERSION:
        raise InputError(
            f"{folder} has format_version {found}, which is newer than the {FORMAT_VERSION} "
            "that this release reads: upgrade iape"
        )


def settings_of(config: Config) -> Settings:
    given = {name: read_value(name, config[name]) for name in FIELDS}
    return Settings(origin={"given": given, "preset": config["preset_values"], "fitted": False})


def spec_of(config: Config) -> ObservationSpec:
    return ObservationSpec(**config["observation_spec"])


def extended(saved: Config, step: int, total_steps: int) -> list[dict[str, int]]:
    """The folder's `extensions`, once the run goes on from `step` towards `total_steps`.

    Each is a step at which the goal changed, and the goal until then. One that no kept step was
    trained under leaves no trace.
    """
    kept = [one for one in saved["extensions"] if one["at"] < step]
    undone = saved["extensions"][len(kept) :]
    before = undone[0]["steps_before"] if undone else settings_of(saved).total_steps
    return (
        kept
        if step == 0 or before == total_steps
        else [*kept, {"at": step, "steps_before": before}]
    )
