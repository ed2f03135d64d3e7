"""Reads the finished runs under a folder, and sorts them into groups that may be compared."""

import dataclasses
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from iape.analysis.comparison import SPLITS, Group, Played, Record
from iape.errors import InputError
from iape.losses import BUILT_IN
from iape.runs import folder, logs, results
from iape.runs.files import read_csv
from iape.runs.presets import METHODS
from iape.runs.settings import TYPES, Settings, flag
from iape.runs.study import read_manifest

METHOD_SETTINGS = {name for method in METHODS.values() for name in method}
# These change what is recorded of an agent, and not the agent.
BOOKKEEPING = {
    *("seed", "episodes", "evaluate_heads"),
    *("curve_every", "curve_levels", "log_every", "checkpoint_every"),
}


class Condition(NamedTuple):
    """Runs are compared only if they agree on all of this."""

    env: str
    mode: str
    bandit_actions: int
    bandit_horizon: int
    bandit_p_best: float
    bandit_p_other: float
    train_start: int
    train_levels: int
    test_start: int
    test_levels: int


class Run(NamedTuple):
    settings: dict[str, Any]
    record: Record


def read_runs(root: Path) -> tuple[dict[Condition, list[Group]], dict[str, str]]:
    """The groups, and why each other run or cell is left out."""
    if not root.is_dir():
        raise InputError(f"{root} is not a folder")
    listed = read_manifest(root)
    paths = sorted(path.parent for path in root.rglob(folder.CONFIG))
    left_out = {
        name: f"failed: {cause}" if cause else "not started" for name, cause in listed.items()
    }
    if not paths and not listed:
        raise InputError(f"{root} holds no run and no study")
    runs: dict[Condition, dict[str, dict[int, Run]]] = defaultdict(lambda: defaultdict(dict))
    for path in paths:
        name = path.relative_to(root).as_posix()
        try:
            run = _read_run(path)
        except (InputError, KeyError, TypeError, ValueError) as error:
            left_out[name] = f"cannot be read: {error}"
            continue
        if run is None:
            left_out[name] = left_out[name] if listed.get(name) else "not finished"
            continue
        condition = Condition(*(run.settings[field] for field in Condition._fields))
        seeds = runs[condition][
            str({k: v for k, v in run.settings.items() if k not in BOOKKEEPING})
        ]
        left_out.pop(name, None)
        if seeds.setdefault(run.settings["seed"], run) is not run:
            left_out[name] = "another run has the same settings and seed"
    return {key: _groups(list(runs[key].values())) for key in sorted(runs)}, left_out


def _read_run(path: Path) -> Run | None:
    config = folder.read_config(path)
    settings = folder.settings_of(config)
    if folder.finished_summary(path, settings) is None:
        return None
    episodes, policy_rows = (read_csv(path / name) for name in (results.EPISODES, results.POLICIES))
    played = {
        split: _played([row for row in episodes if row["split"] == split]) for split in SPLITS
    }
    for split, levels in zip(SPLITS, (settings.train_range, settings.test_range), strict=True):
        found, counts = np.unique(played[split].levels, return_counts=True)
        if not np.array_equal(found, levels.numbers()) or len(set(counts)) > 1:
            raise InputError(f"{results.EPISODES} does not hold every {split} level equally often")
    policies: dict[str, dict[int, np.ndarray]] = {split: {} for split in SPLITS}
    for row in policy_rows:
        policy = [float(row[f"p{action}"]) for action in range(config["num_actions"])]
        policies[row["split"]][int(row["level"])] = np.array(policy)
    curve = [row for row in logs.read_rows(path) if "test_return" in row]
    values = {**dataclasses.asdict(settings), "steps": settings.total_steps}
    values["loss_sha256"] = config["loss_sha256"] and config["loss_sha256"][:12]
    return Run(values, Record(played, policies, _read_heads(path / results.HEADS), curve))


def _read_heads(path: Path) -> dict[str, dict[int, Played]]:
    rows: dict[str, dict[int, list[dict[str, str]]]] = defaultdict(lambda: defaultdict(list))
    for row in read_csv(path) if path.exists() else []:
        rows[row["split"]][int(row["head"])].append(row)
    return {split: {h: _played(own) for h, own in heads.items()} for split, heads in rows.items()}


def _played(rows: list[dict[str, str]]) -> Played:
    required = (
        np.array([float(row[name]) for row in rows]) for name in ("level", "return", "length")
    )
    optional = (
        np.array([float(row.get(name) or "nan") for row in rows])
        for name in ("success", "new_layout")
    )
    levels, *rest = *required, *optional
    return Played(levels.astype(int), *rest)


def _groups(agents: list[dict[int, Run]]) -> list[Group]:
    """Labels each agent with what sets it apart from its method and from the other agents."""
    settings, table_3 = [next(iter(seeds.values())).settings for seeds in agents], vars(Settings())
    skipped = {"method", "passes", *BOOKKEEPING, *METHOD_SETTINGS, *Condition._fields}
    common = {n: _commonest([own[n] for own in settings]) for n in TYPES if n not in skipped}
    unsaid = _spell(common, [n for n in common if common[n] not in (None, table_3[n])])
    groups = []
    for own, seeds in zip(settings, agents, strict=True):
        usual = {**table_3, **METHODS.get(own["method"], {}), **common}
        usual["passes"] = BUILT_IN[own["loss"]].passes if own["loss"] in BUILT_IN else 1
        shown = [n for n in sorted({"passes", *METHOD_SETTINGS, *common}) if own[n] != usual[n]]
        if len({other["loss_sha256"] for other in settings if other["loss"] == own["loss"]}) > 1:
            shown.append("loss_sha256")
        records = {seed: seeds[seed].record for seed in sorted(seeds)}
        groups.append(Group(own["method"], _spell(own, shown), records, unsaid))
    order = {method: place for place, method in enumerate(METHODS)}
    return sorted(groups, key=lambda group: (order.get(group.method, len(order)), group.variant))


def _spell(settings: dict[str, Any], names: list[str]) -> tuple[str, ...]:
    return tuple(f"{flag(name)[2:]}={settings[name]}" for name in names)


def _commonest(values: list[Any]) -> Any:
    """The value that most agents have, which labels leave unsaid; None if there is no such one."""
    commonest = max(values, key=values.count)
    return commonest if 2 * values.count(commonest) > len(values) else None
