"""Finds the values that a study swept, and chooses among them on validation levels alone."""

import dataclasses
import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property, reduce
from statistics import fmean
from typing import Any

from iape.analysis.statistics import MIN_SEEDS
from iape.config.presets import METHODS
from iape.reporting.groups import BEHIND_THE_RETURNS, DEFINING, Group, Traits, followers, spell

# Rows that differ in one of these are different experiments, and never rivals for one choice.
NEVER_CHOSEN = {"method", "preset", "steps", "observation", "look", "encoder", "shared_layer"}
NEVER_CHOSEN |= {"learner_version", "loss_sha256", "sampler_sha256", *BEHIND_THE_RETURNS, *DEFINING}
NEVER_CHOSEN -= {name for name in DEFINING if name.startswith(("bonus_weight", "bonus."))}
OFF = {"l2": 0, "novelty_bonus": 0, "heads": 1}  # Their amounts are chosen, but not their use.


@dataclass(frozen=True)
class Sweep:
    """One method's rows, and the settings and options in which they differ."""

    groups: list[Group]
    names: list[str]

    @cached_property
    def best(self) -> Group | None:
        """A row with fewer seeds must also win on the seeds that both have, or it may be luck."""
        if "validation" not in self.groups[0].first.played:
            return None
        rows_with = Counter(seed for group in self.groups for seed in group.records)

        def scores(group: Group) -> dict[int, float]:
            """Where seeds are too few for an interval, one that no rival has does not count."""
            seeds = [
                s for s in group.records if rows_with[s] > 1 or len(group.records) >= MIN_SEEDS
            ]
            return {
                seed: group.records[seed].played["validation"].returns.mean()
                for seed in seeds or group.records
            }

        rows = sorted(((scores(g), g) for g in self.groups), key=lambda row: -len(row[0]))
        return reduce(lambda best, row: row if _beats(row[0], best[0]) else best, rows)[1]

    def lines(self, name: str) -> list[list[Group]]:
        """The rows that differ in `name` alone: those through the best, if there is one."""
        found = defaultdict(list)
        for group in self.groups:
            found[_key([group.traits.get(other) for other in self.names if other != name])].append(
                group
            )
        best = self.best
        lines = [line for line in found.values() if len(line) > 1]
        return [line for line in lines if any(group is best for group in line)] or lines


def find_sweeps(groups: list[Group]) -> list[Sweep]:
    families = defaultdict(list)
    for group in groups:
        families[_key(family_of(group))].append(group)
    return [Sweep(family, _varying(family)) for family in families.values()]


def chosen(sweeps: list[Sweep]) -> list[Group]:
    """Each method's best row, labelled with the chosen values. Empty if there was no choice."""
    if not any(sweep.names and sweep.best for sweep in sweeps):
        return []
    found = []
    for sweep in sweeps:
        if (best := sweep.best) is None:
            found += [] if sweep.names else sweep.groups
            continue
        values = spell(best.traits, [name for name in sweep.names if name in best.traits])
        variant = best.variant if best.name else tuple(dict.fromkeys(best.variant + values))
        found.append(dataclasses.replace(best, variant=variant))
    return found


def _beats(own: dict[int, float], other: dict[int, float]) -> bool:
    leads = [own[seed] - other[seed] for seed in own.keys() & other.keys()]
    return fmean(own.values()) > fmean(other.values()) and (not leads or sum(leads) > 0)


def family_of(group: Group) -> Traits:
    """What rivals for one choice have in common."""
    family = {name: value for name, value in group.traits.items() if name in NEVER_CHOSEN}
    for name, off in OFF.items():
        family[name] = name in METHODS[group.method] or family[name] != off
    return family


def _varying(groups: list[Group]) -> list[str]:
    names = sorted({name for group in groups for name in group.traits} - followers(groups))
    return [name for name in names if len({_key(g.traits.get(name)) for g in groups}) > 1]


def _key(value: Any) -> str:
    return json.dumps(value, sort_keys=True)
