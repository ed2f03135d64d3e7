"""Reads the finished runs under a folder. What cannot be used is named, with its cause."""

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from iape.analysis import caveats
from iape.config.settings import Settings
from iape.errors import InputError
from iape.storage import logs, results
from iape.storage.config import Config
from iape.storage.manifest import read_manifest
from iape.storage.results import Played
from iape.storage.run_dir import CONFIG, RunDir

REPAIR = "run its command again to repair it"


class Record(NamedTuple):
    """What one finished run measured. `played`, `policies` and `heads` are by split."""

    name: str
    config: Config  # Its steps and extensions are those behind the results.
    played: Mapping[str, Played]
    policies: Mapping[str, Mapping[int, np.ndarray]]
    heads: Mapping[str, Mapping[int, Played]]
    probe: Mapping[str, float]
    looks: Mapping[str, float]
    curve: list[dict[str, Any]]
    notes: list[str]

    @property
    def settings(self) -> Settings:
        return self.config.settings


def read_records(root: Path) -> tuple[list[Record], dict[str, str]]:
    """The finished runs, and why each other run or cell is left out."""
    if not root.is_dir():
        raise InputError(f"{root} is not a folder")
    listed = read_manifest(root)
    left_out = {name: f"failed: {why}" if why else "not started" for name, why in listed.items()}
    runs = list(RunDir.under(root))
    if not runs and not listed:
        raise InputError(f"{root} holds no run and no study")
    records = []
    for run in runs:
        name = run.path.relative_to(root).as_posix()
        try:
            record = _read(run, name)
        except InputError as error:
            left_out[name] = f"cannot be read: {error}"
            continue
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            left_out[name] = f"cannot be read: one of its files is damaged ({error!r})"
            continue
        if record is None:
            left_out[name] = left_out[name] if listed.get(name) else "not finished"
        else:
            left_out.pop(name, None)
            records.append(record)
    return records, left_out


def _read(run: RunDir, name: str) -> Record | None:
    if not run.path.exists():
        raise InputError("it is a link to a folder that does not exist")
    if not run.has_config:
        raise InputError(f"it has no {CONFIG}: {REPAIR}")
    config = _as_finished(run.config(), run.finished_steps)
    if config is None:
        return None
    settings = config.settings
    try:
        found = run.results(config)
    except InputError as error:
        raise InputError(f"{error}; {REPAIR}") from error
    notes, played = list(found.summary.get("notes", [])), dict(found.played)
    flags = np.concatenate([own.successes for own in played.values()])
    notes += caveats.about_successes(flags)
    for split, own in played.items():
        notes += caveats.about_episodes(
            settings.env, split, own.returns, own.lengths, own.truncated, settings.max_episode_steps
        )
        if not np.isnan(flags).all():
            played[split] = own._replace(successes=np.nan_to_num(own.successes))
    if settings.evaluate_heads and settings.heads > 1 and not found.heads:
        notes.append(f"its heads are left out, since {results.HEADS} is missing: {REPAIR}")
    rows = run.rows()
    notes += caveats.about_training(rows, settings.total_steps)
    curve = _curve(run.path, rows, settings.total_steps)
    if not curve:
        notes.append(f"its curve is left out, since {logs.METRICS} is short or damaged")
    notes = [*dict.fromkeys(notes)]
    return Record(name, config, played, *found[2:], curve, notes)


def _as_finished(config: Config, steps: int | None) -> Config | None:
    """The run as it was at those steps. One that is being extended keeps its earlier results."""
    if steps == config.settings.total_steps:
        return config
    for index, extension in enumerate(config.extensions):
        if extension["at"] == extension["steps_before"] == steps:
            settings = dataclasses.replace(config.settings, steps=steps)
            earlier = config.extensions[:index]
            return dataclasses.replace(config, settings=settings, extensions=earlier)
    return None


def _curve(path: Path, rows: list[dict[str, Any]], steps: int) -> list[dict[str, Any]]:
    points = [row for row in rows if row["step"] <= steps and "test_return" in row]
    figures = (value for row in points for name, value in row.items() if name.endswith("_return"))
    is_whole = points and points[-1]["step"] == steps and not logs.has_damaged_rows(path)
    return points if is_whole and all(map(math.isfinite, figures)) else []
