"""Compares agents that were tested on the same levels. Every figure is first taken seed by seed."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from iape.analysis import measurements
from iape.analysis.probe import PROBED
from iape.analysis.statistics import Estimate, over_seeds
from iape.reporting.groups import DEFINING, Group
from iape.reporting.records import Record
from iape.reporting.sweeps import chosen, find_sweeps
from iape.storage.results import LOOK_SPLITS, Played

SPLITS = ("train", "test")


class References(NamedTuple):
    """What the rows of a table are compared with."""

    baseline: Group | None
    infinite: Group | None


def references(groups: list[Group], baseline: str) -> References:
    """One for each column of a table, so that its figures compare with each other."""
    return References(*(_plainest(groups, method) for method in (baseline, "infinite")))


def _plainest(groups: list[Group], method: str) -> Group | None:
    """Of several forms of the method, one that validation chose, and then the longest."""

    def loss(group: Group) -> list[tuple[str, Any]]:
        return [(name, value) for name, value in group.traits.items() if name.startswith("loss")]

    def rank(form: Group) -> tuple[int, bool, int, int]:
        counts = len(form.departures & DEFINING), len(form.departures - {"steps"})
        return counts[0], form.key not in best, counts[1], -form.traits["steps"]

    forms = [group for group in groups if group.method == method]
    best = {group.key for group in chosen(find_sweeps(forms))}
    # With another loss it is a new method, unless the rows that it is compared with have it too.
    losses = [loss(group) for group in groups if group.method != method]
    fair = [form for form in forms if "loss" not in form.departures or loss(form) in losses]
    return min(fair, key=rank, default=None)


def time_differences(group: Group, others: References, split: str) -> list[np.ndarray]:
    """For each seed, each level's time to reward against the baseline of the same seed."""

    def times(record: Record) -> dict[int, float]:
        played = record.played[split]
        return measurements.solving_times(played.levels, played.lengths, played.successes)

    pairs = _pairs(group, others.baseline)
    return [measurements.time_to_reward(times(own), times(base)) for own, base in pairs]


def divergences(group: Group, others: References, split: str) -> list[np.ndarray]:
    """For each seed, each level's KL to `infinite` of the same seed."""
    return [
        measurements.kl_to_infinite(own.policies[split], infinite.policies[split])
        for own, infinite in _pairs(group, others.infinite)
        if _actions(own) == _actions(infinite)
    ]


def _actions(record: Record) -> int:
    return len(next(iter(record.policies["test"].values())))


def mean_returns(group: Group, split: str) -> np.ndarray:
    records = (record for record in group.records.values() if split in record.played)
    return np.array([record.played[split].returns.mean() for record in records])


def curve(group: Group, split: str) -> dict[int, Estimate]:
    """The return at each step at which it was measured."""
    points = defaultdict(list)
    for row in (row for record in group.records.values() for row in record.curve):
        if f"{split}_return" in row:
            points[row["step"]].append(row[f"{split}_return"])
    return {step: over_seeds(points[step]) for step in sorted(points)}


def gap(group: Group) -> Estimate:
    return over_seeds(mean_returns(group, "train") - mean_returns(group, "test"))


def measure(group: Group, others: References) -> dict[str, Estimate]:
    """A row of the report's table. What cannot be measured has no seeds."""

    def each(split: str, of: Callable[[Played], np.ndarray]) -> Estimate:
        return over_seeds(_mean(of(record.played[split])) for record in group.records.values())

    row = {
        "test_return": over_seeds(mean_returns(group, "test")),
        "validation_return": over_seeds(mean_returns(group, "validation")),
        "train_return": over_seeds(mean_returns(group, "train")),
        "gap": gap(group),
        **{
            f"{split}_gap": over_seeds(
                record.played["train"].returns.mean() - record.looks.get(split, np.nan)
                for record in group.records.values()
            )
            for split in LOOK_SPLITS
        },
        "test_success": each("test", lambda played: played.successes),
        "train_success": each("train", lambda played: played.successes),
        "new_layout_return": each("test", lambda played: played.returns[played.new_layouts == 1]),
    }
    for split in SPLITS:
        row[f"{split}_time_to_reward"] = over_seeds(
            map(_mean, time_differences(group, others, split))
        )
    for split in SPLITS:
        row[f"{split}_kl"] = over_seeds(map(_mean, divergences(group, others, split)))
    for split in SPLITS:
        row[f"{split}_kl_spread"] = over_seeds(map(stats.iqr, divergences(group, others, split)))
    for name in (f"{split}_{probed}" for split in SPLITS for probed in PROBED):
        row[f"probe_{name}"] = over_seeds(r.probe.get(name, np.nan) for r in group.records.values())
    row["test_return_over_base"] = over_seeds(
        own.played["test"].returns.mean() - other.played["test"].returns.mean()
        for own, other in _pairs(group, others.baseline)
    )
    return row


def measure_heads(group: Group) -> dict[str, dict[str, Estimate]]:
    """Each head's return on its own levels, the others' and the test levels, and the ensemble's."""
    records = [record for record in group.records.values() if record.heads]
    if not records:
        return {}
    count = len(records[0].heads["train"])

    def returns(head: int, train: Played, test: Played) -> list[float]:
        owned = measurements.returns_by_ownership(head, count, train.levels, train.returns)
        return [*owned, test.returns.mean()]

    alone = np.array(
        [
            [
                returns(head, *(record.heads[split][head] for split in SPLITS))
                for head in range(count)
            ]
            for record in records
        ]
    )
    whole = np.array(
        [
            [record.played[split].returns.mean() for split in ("train", *SPLITS)]
            for record in records
        ]
    )
    rows = {f"head {head}": alone[:, head] for head in range(count)}
    rows |= {"mean of heads": alone.mean(axis=1), "consensus": whole}
    names = ("own_levels", "other_levels", "test_levels")
    return {
        player: dict(zip(names, map(over_seeds, seeds.T), strict=True))
        for player, seeds in rows.items()
    }


def _pairs(group: Group, reference: Group | None) -> list[tuple[Record, Record]]:
    # An altered baseline would only be 0 above itself.
    if reference is None or (reference.key == group.key and group.departures & DEFINING):
        return []
    others = reference.records
    return [(record, others[seed]) for seed, record in group.records.items() if seed in others]


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else np.nan
