"""A run's folder: what run it holds, and who may write to it. docs/runs.md gives the format."""

import dataclasses
import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock

from iape import ensemble
from iape.envs.interface import HostEnvironment
from iape.errors import InputError
from iape.runs.experiment import Experiment
from iape.runs.files import read_json
from iape.runs.settings import TYPES, Settings, flag

FORMAT_VERSION = 1
CONFIG, SUMMARY = "config.json", "summary.json"
CUSTOM_POLICY = "custom"


class FolderInUse(InputError):
    """Another process is writing to the folder."""


def make_config(experiment: Experiment) -> dict[str, Any]:
    env = experiment.env
    engine = env.engine if isinstance(env, HostEnvironment) else "iape"
    names = {policy: name for name, policy in ensemble.POLICIES.items()}
    return {
        "format_version": FORMAT_VERSION,
        **dataclasses.asdict(experiment.settings),
        "loss_sha256": experiment.loss_sha256,
        "evaluation_policy": names.get(experiment.learner.loss.evaluate, CUSTOM_POLICY),
        "num_actions": env.num_actions,
        "observation_spec": dataclasses.asdict(env.spec),
        "versions": {
            **{name: version(name) for name in ("iape", "jax", "flax")},
            "engine": f"{engine} {version(engine)}",
        },
    }


def read_config(folder: Path) -> dict[str, Any]:
    path = folder / CONFIG
    if not path.is_file():
        raise InputError(f"{folder} is not a run's folder: it has no {CONFIG}")
    config = read_json(path)
    check_format(folder, config)
    needed = ("format_version", *TYPES, "loss_sha256", "evaluation_policy", "observation_spec")
    for name in needed:
        if name not in config:
            raise InputError(f"{path} is not the config of a run: it has no {name!r}")
    return config


def check_format(folder: Path, config: dict[str, Any]) -> None:
    found = config.get("format_version")
    if isinstance(found, int) and found > FORMAT_VERSION:
        raise InputError(
            f"{folder} has format_version {found}, which is newer than the {FORMAT_VERSION} "
            "that this release reads: upgrade iape"
        )


def settings_of(config: dict[str, Any]) -> Settings:
    return Settings(**{name: config[name] for name in TYPES})


def default_folder(settings: Settings) -> Path:
    """The same command gives the same folder, at any number of steps."""
    identity = json.dumps({**dataclasses.asdict(settings), "steps": None}, sort_keys=True)
    digest = hashlib.sha256(identity.encode()).hexdigest()[:6]
    return Path("runs", safe_name(f"{settings.env}-{settings.method}-seed{settings.seed}-{digest}"))


def safe_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_=.+-]+", "-", text).strip("-.")


def check_same_run(folder: Path, config: dict[str, Any]) -> None:
    """Passes if the folder is new or empty, or holds this run at no more steps."""
    if not (folder / CONFIG).exists():
        if folder.is_file() or any(not path.name.startswith(".") for path in folder.glob("*")):
            raise InputError(f"--out {folder} is not empty and holds no run: choose another folder")
        return
    saved = read_config(folder)
    changes = [
        f"{flag(name)} was {saved[name]} and is now {config[name]}"
        for name in TYPES
        if name != "steps" and saved[name] != config[name]
    ]
    if not changes and saved["loss_sha256"] != config["loss_sha256"]:
        changes.append(f"the source of --loss {config['loss']} has changed")
    if settings_of(config).total_steps < settings_of(saved).total_steps:
        changes.append(
            f"--steps was {saved['steps']} and can only rise, not fall to {config['steps']}"
        )
    if changes:
        raise InputError(
            f"--out {folder} holds a different run ({'; '.join(changes)}): "
            "choose another folder, or repeat that run's settings"
        )


def finished_summary(folder: Path, settings: Settings) -> dict[str, Any] | None:
    """The summary is written last, so it marks a finished run."""
    if not (folder / SUMMARY).exists():
        return None
    summary = read_json(folder / SUMMARY)
    return summary if summary.get("steps") == settings.total_steps else None


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system drops the lock when its holder dies, so a killed run leaves none behind."""
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout as error:
        raise FolderInUse(f"{folder} is in use by another process") from error
    except OSError as error:
        raise InputError(f"{folder} cannot be written to: {error.strerror}") from error
    try:
        yield
    finally:
        lock.release()
