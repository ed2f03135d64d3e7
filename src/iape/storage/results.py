"""The result files of an evaluation. They are checked whole when they are read."""

import math
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from iape.analysis.probe import PROBED
from iape.environment import Levels
from iape.errors import InputError
from iape.storage.files import read_csv, read_json, write_csv, write_json, writing

SUMMARY, EPISODES, POLICIES, HEADS = "summary.json", "episodes.csv", "policies.csv", "heads.csv"
PROBE, LOOKS = "probe.csv", "looks.csv"
LOOK_SPLITS = ("new_looks", "new_layouts")
EPISODE_COLUMNS = ("split", "level", "return", "length")
POLICY_TOLERANCE = 1e-3
Rows = list[dict[str, Any]]


class Played(NamedTuple):
    """One entry an episode. What is not known is NaN."""

    levels: np.ndarray
    returns: np.ndarray
    lengths: np.ndarray
    successes: np.ndarray
    new_layouts: np.ndarray
    truncated: np.ndarray


class Results(NamedTuple):
    """All but the summary are by split."""

    summary: dict[str, Any]
    played: Mapping[str, Played]
    policies: Mapping[str, Mapping[int, np.ndarray]]
    heads: Mapping[str, Mapping[int, Played]]
    probe: Mapping[str, float]  # Under names such as `train_beliefs`.
    looks: Mapping[str, float]  # The mean return in each of LOOK_SPLITS.


def finished_steps(folder: Path) -> int | None:
    """The step of the results that the folder holds. The summary is written last, so it tells."""
    try:
        return read_json(folder / SUMMARY).get("steps")
    except InputError:
        return None


def write(
    folder: Path, summary: dict[str, Any], tables: Mapping[str, Rows], keeps_others: bool
) -> None:
    """Older results stay until all the new files are on the disk.

    `keeps_others` says that any other tables there are of the same agent and levels.
    """
    stale = (
        [] if keeps_others and finished_steps(folder) == summary["steps"] else [HEADS, PROBE, LOOKS]
    )
    for name, rows in tables.items():
        write_csv(folder / f".{name}.new", rows)
    write_json(folder / f".{SUMMARY}.new", summary)
    with writing(folder):
        for name in (SUMMARY, *stale):
            (folder / name).unlink(missing_ok=True)
        for name in (*tables, SUMMARY):
            (folder / f".{name}.new").replace(folder / name)


def read(folder: Path, ranges: Mapping[str, Levels], num_actions: int, heads: int) -> Results:
    """Raises InputError with the first thing that is wrong."""
    summary = read_json(folder / SUMMARY)
    rows = read_csv(folder / EPISODES, EPISODE_COLUMNS)
    played = {split: _played(EPISODES, rows, split, levels) for split, levels in ranges.items()}
    for split, own in played.items():
        if summary.get(split, {}).get("episodes", len(own.levels)) != len(own.levels):
            raise InputError(f"{EPISODES} does not hold as many {split} episodes as {SUMMARY} says")
    rows = read_csv(folder / POLICIES, ("split", "level", *(f"p{a}" for a in range(num_actions))))
    policies = {
        split: _policies(rows, split, levels, num_actions) for split, levels in ranges.items()
    }
    alone: dict[str, dict[int, Played]] = {}
    if (folder / HEADS).exists():
        rows = read_csv(folder / HEADS, ("head", *EPISODE_COLUMNS))
        by_head = [[row for row in rows if row["head"] == str(head)] for head in range(heads)]
        for split in ("train", "test"):
            alone[split] = {
                head: _played(f"{HEADS}, for head {head},", own, split, ranges[split])
                for head, own in enumerate(by_head)
            }
    rows = read_csv(folder / PROBE, ("split", *PROBED)) if (folder / PROBE).exists() else []
    probe = {f"{r['split']}_{name}": _column(PROBE, [r], name)[0] for r in rows for name in PROBED}
    rows = read_csv(folder / LOOKS, ("split", "mean_return")) if (folder / LOOKS).exists() else []
    looks = {row["split"]: _column(LOOKS, [row], "mean_return")[0] for row in rows}
    return Results(summary, played, policies, alone, probe, looks)


def _played(name: str, rows: Rows, split: str, levels: Levels) -> Played:
    own = [row for row in rows if row["split"] == split]
    numbers = _column(name, own, "level").astype(int)
    _check_levels(name, numbers, split, levels)
    required = (_column(name, own, column) for column in ("return", "length"))
    optional = (
        _column(name, own, c, blank=math.nan) for c in ("success", "new_layout", "truncated")
    )
    return Played(numbers, *required, *optional)


def _policies(rows: Rows, split: str, levels: Levels, num_actions: int) -> dict[int, np.ndarray]:
    own = [row for row in rows if row["split"] == split]
    numbers = _column(POLICIES, own, "level").astype(int)
    _check_levels(POLICIES, numbers, split, levels)
    policies = np.column_stack([_column(POLICIES, own, f"p{a}") for a in range(num_actions)])
    for level in numbers[np.abs(policies.sum(axis=1) - 1) > POLICY_TOLERANCE]:
        raise InputError(f"in {POLICIES}, the probabilities of level {level} do not sum to 1")
    return dict(zip(numbers.tolist(), policies, strict=True))


def _check_levels(name: str, found: np.ndarray, split: str, levels: Levels) -> None:
    counts = Counter(found.tolist())
    if sorted(counts) != levels.numbers().tolist() or len(set(counts.values())) > 1:
        raise InputError(f"{name} does not hold every {split} level equally often")


def _column(name: str, rows: Rows, column: str, blank: float | None = None) -> np.ndarray:
    def number(text: str) -> float:
        if not text and blank is not None:
            return blank
        try:
            if math.isfinite(value := float(text)):
                return value
        except ValueError:
            pass
        raise InputError(f"{name} has {text!r} in the column {column!r}, which is no finite number")

    return np.array([number(row.get(column, "")) for row in rows])
