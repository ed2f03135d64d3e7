"""Finds the values that a study swept, and chooses among them on validation levels alone."""

import dataclasses
import json
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from iape.config.presets import METHODS
from iape.reporting.groups import BEHIND_THE_RETURNS, DEFINING, Group, Traits, followers, spell

# Rows that differ in one of these are different experiments, and never rivals for one choice.
NEVER_CHOSEN = {"method", "preset", "steps", "observation", "look", "encoder", "shared_layer"}
NEVER_CHOSEN |= {"learner_version", "loss_sha256", "sampler_sha256", *BEHIND_THE_RETURNS, *DEFINING}
OFF = {"l2": 0, "novelty_bonus": 0, "heads": 1}  # Their amounts are chosen, but not their use.


class Sweep(NamedTuple):
    """One method's rows, and the settings and options in which they differ."""

    groups: list[Group]
    names: list[str]

    @property
    def best(self) -> Group | None:
        """By the seeds that all rows have, if there are any, so that no row is just luckier."""
        if "validation" not in self.groups[0].first.played:
            return None
        shared = set.intersection(*(set(group.records) for group in self.groups))

        def validation_return(group: Group) -> float:
            records = (group.records[seed] for seed in shared or group.records)
            return float(np.mean([r.played["validation"].returns.mean() for r in records]))

        return max(self.groups, key=validation_return)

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
        families[_key(_family(group))].append(group)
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


def _family(group: Group) -> Traits:
    family = {name: value for name, value in group.traits.items() if name in NEVER_CHOSEN}
    for name, off in OFF.items():
        family[name] = name in METHODS[group.method] or family[name] != off
    return family


def _varying(groups: list[Group]) -> list[str]:
    names = sorted({name for group in groups for name in group.traits} - followers(groups))
    return [name for name in names if len({_key(g.traits.get(name)) for g in groups}) > 1]


def _key(value: Any) -> str:
    return json.dumps(value, sort_keys=True)
