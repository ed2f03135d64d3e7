"""config.json. docs/runs.md gives the format."""

import copy
from pathlib import Path
from typing import Any

from iape.config.fields import FIELDS, LEARNER_VERSION, OLDER, read_value
from iape.config.settings import Settings
from iape.errors import InputError
from iape.observations import ObservationSpec
from iape.storage.files import read_json, write_json
from iape.storage.migrations import MIGRATIONS

FORMAT_VERSION = 4
CONFIG, SPARE_CONFIG = "config.json", ".config.spare"
CUSTOM_POLICY = "custom"
Config = dict[str, Any]

# What a folder records of its own past, as it is when a run begins.
HISTORY: Config = {"extensions": [], "initial_weights": None, "format_1_repeats": 0, "notes": []}
HISTORY |= {"asked": [], "learner_since": {}}


def read_config(folder: Path, name: str = CONFIG) -> Config:
    """In today's format. The file is left as it is."""
    path = folder / name
    if not path.is_file():
        raise InputError(f"{folder} is not a run's folder: it has no {CONFIG}")
    try:
        config = read_json(path)
    except InputError as error:
        if name == CONFIG and (folder / SPARE_CONFIG).is_file():
            raise InputError(f"{error}; copy its spare, {SPARE_CONFIG}, over it") from error
        raise
    check_format(folder, config)
    config = copy.deepcopy(OLDER) | config
    for key in ("format_version", *FIELDS, "loss_sha256", "evaluation_policy", "observation_spec"):
        if key not in config:
            raise InputError(f"{path} is not the config of a run: it has no {key!r}")
    known: Config = {"preset_values": {}, "identities": {}, "traces": {}, "env_version": 1}
    known |= {"loss_fingerprint": None}
    config = known | copy.deepcopy(HISTORY) | config
    while migrate := MIGRATIONS.get(config["format_version"]):
        config = migrate(config)
    return config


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


def learner_since(config: Config, step: int) -> dict[str, int]:
    """The step from which each later learner trained the run, once today's goes on from `step`."""
    kept = {version: at for version, at in config["learner_since"].items() if at < step}
    if config["learner_version"] < LEARNER_VERSION:
        kept.setdefault(str(LEARNER_VERSION), step)
    return kept
