"""Sorts runs into groups that may be compared. That goes by settings, and never by a label."""

import dataclasses
import json
import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from iape.config.fields import KINDS, ONLY_RECORDED, flattened, nested
from iape.config.presets import METHODS
from iape.config.request import FOLLOWERS
from iape.envs.registry import facts_of
from iape.games import GAMES
from iape.parts.fingerprints import LEARNER_VERSION, digest
from iape.parts.typed import flag
from iape.reporting.records import Record

Traits = dict[str, Any]
METHOD_SETTINGS = {name for method in METHODS.values() for name in flattened(method)}
# A baseline that departs from its method in one of these is no longer the plain one.
DEFINING = {*METHOD_SETTINGS, "memory", "sampler", "init_from", "extended", "learner"}
DEFINING |= {"encoder_sha256", "memory_sha256", "bonus_sha256"}
# These leave the agent alone, but change what its returns mean.
BEHIND_THE_RETURNS = {"max_episode_steps", "validation_levels", "validation_start"}
DIGITS = 12


class Condition(NamedTuple):
    """Runs share a table only if they agree on all of this."""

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
    env_version: str
    env_sha256: str
    env_options: tuple[str, ...]  # Of our games, only those that change play.

    @property
    def has_layouts(self) -> bool:
        return any(word.startswith("env.layouts=") for word in self.env_options)


@dataclass(frozen=True)
class Group:
    """The runs, by seed, that differ in nothing else."""

    traits: Traits  # All that they share, but for the condition.
    records: Mapping[int, Record]
    departures: frozenset[str] = frozenset()  # From what its method and preset would give.
    variant: tuple[str, ...] = ()  # Those, in words.
    shared: tuple[str, ...] = ()  # Its words that all rows have. Figures and LaTeX leave them out.
    name: str | None = None  # A user's, in place of the method and the variant.

    @property
    def method(self) -> str:
        return self.traits["method"]

    @cached_property
    def asked(self) -> frozenset[str]:
        """What its commands named."""
        named = (flattened(record.settings.request.given) for record in self.records.values())
        return self.departures.union(*named).intersection(self.traits)

    @cached_property
    def key(self) -> str:
        return json.dumps(self.traits, sort_keys=True)

    @property
    def label(self) -> str:
        name = self.name or self.method
        return f"{name} ({', '.join(self.variant)})" if self.variant else name

    @property
    def own_words(self) -> tuple[str, ...]:
        return tuple(word for word in self.variant if word not in self.shared)

    @property
    def short_label(self) -> str:
        return dataclasses.replace(self, variant=self.own_words).label

    @property
    def first(self) -> Record:
        return next(iter(self.records.values()))


Conditions = dict[Condition, list[Group]]


def make_groups(records: list[Record]) -> tuple[Conditions, dict[str, str]]:
    """The groups, and the runs that only repeat another."""
    found: dict[Condition, dict[str, Group]] = defaultdict(dict)
    repeats, versions = {}, _versions(records)
    # Of several numbers of steps that round to one run, the fewest stands for all.
    steps = {_length(r): r.settings.steps for r in sorted(records, key=lambda r: -r.settings.steps)}
    for record in sorted(records, key=lambda record: record.settings.seed):
        condition, traits = _sort(record, versions[record.name] | {"steps": steps[_length(record)]})
        key = Group(traits, {}).key
        group = found[condition].get(key) or Group(traits, {}, _departures(traits, record))
        if (twin := group.records.get(record.settings.seed)) is not None:
            repeats[record.name] = f"another run has the same settings and seed: {twin.name}"
        else:
            seeds = {**group.records, record.settings.seed: record}
            found[condition][key] = dataclasses.replace(group, records=seeds)
    return {key: labelled(list(found[key].values())) for key in sorted(found)}, repeats


def _versions(records: list[Record]) -> dict[str, Traits]:
    """For each run, its parts that are a user's or were edited: one name and hash a version."""
    found: dict[str, Traits] = {record.name: {} for record in records}
    for kind in KINDS:
        by_name: dict[str, list[list[Record]]] = defaultdict(list)
        for record in records:
            name = getattr(record.settings, kind)
            versions = by_name[
                name if KINDS[kind].built_in(name) else name.rpartition(":")[2] + ":"
            ]
            alike = (v for v in versions if not any(_differ(kind, record, other) for other in v))
            if (version := next(alike, None)) is None:
                versions.append(version := [])
            version.append(record)
        for versions in by_name.values():
            for first, *others in versions:
                name, own = getattr(first.settings, kind), first.config.fingerprint(kind)
                if KINDS[kind].built_in(name) is None or versions[1:]:
                    mark = own.label or digest(own)
                    for record in (first, *others):
                        found[record.name] |= {kind: name, f"{kind}_sha256": mark[:DIGITS]}
    return found


def _differ(kind: str, one: Record, other: Record) -> bool:
    own, theirs = (record.config.fingerprint(kind) for record in (one, other))
    if own.label and theirs.label and own.label != theirs.label:
        return True
    return own.differs_from(theirs) or (kind == "loss" and own.has_other_source(theirs))


def _length(record: Record) -> tuple[int, int]:
    return record.settings.total_steps, record.settings.rollout_steps


def _departures(traits: Traits, record: Record) -> frozenset[str]:
    """What it asked for, and would not have had anyway."""
    request = record.settings.request
    given = flattened(request.given)

    def without(name: str | None) -> Any:
        others = nested({other: value for other, value in given.items() if other != name})
        return request._replace(given=others).merged()

    asked, whole = given.keys() & traits.keys() - {"method", "preset"}, without(None)
    own = {name for name in asked if without(name) != whole}
    own |= {"preset"} if traits["preset"] != "quick" else set()
    own |= {"learner_version"} if traits["learner_version"] < LEARNER_VERSION else set()
    return frozenset(own | traits.keys() & {"extended", "learner"})


def _sort(record: Record, own: Traits) -> tuple[Condition, Traits]:
    config = record.config
    values: Traits = {"env_sha256": "", **record.settings.values(), **own}
    options = dict(values.pop("env_options"))
    if game := facts_of(values["env"], values["mode"]).game:
        of_play = {"layouts", *["restrict_themes"] * GAMES[game].themes_change_play}
        values["env_options"] = {k: v for k, v in options.items() if k != "layouts"}
        options = {name: value for name, value in options.items() if name in of_play and value}
    spelled = tuple(f"env.{name}={value}" for name, value in sorted(options.items()))
    values["env_version"] = str(config.env_version)
    condition = Condition(*(values.pop(name) for name in Condition._fields[:-1]), spelled)  # type: ignore[call-arg]
    skipped = {"seed", *ONLY_RECORDED} - BEHIND_THE_RETURNS
    traits = {name: value for name, value in flattened(values).items() if name not in skipped}
    if config.initial_weights:
        traits["init_from"] = config.initial_weights["recipe"][:DIGITS]
    steps = record.settings.total_steps
    if since := [f"{k} from {at}" for k, at in config.learner_since.items() if at < steps]:
        traits["learner"] = "+".join(since)
    if config.extensions and traits["anneal"]:  # Without annealing, it is the same run.
        traits["extended"] = "+".join(
            str(one["at"])
            + ("" if one["at"] == one["steps_before"] else f" of {one['steps_before']}")
            for one in config.extensions
        )
    return condition, traits


def labelled(groups: list[Group]) -> list[Group]:
    """A label is the row's request, so it does not depend on the other rows."""
    found = []
    for group in groups:
        shown = sorted(group.departures - BEHIND_THE_RETURNS)
        variant = () if group.name else spell(group.traits | _source(group), shown)
        found.append(dataclasses.replace(group, variant=variant))
    found = _told_apart(found)
    shared = [word for word in found[0].variant if all(word in group.variant for group in found)]
    found = [dataclasses.replace(group, shared=tuple(shared) * bool(found[1:])) for group in found]
    order = {method: place for place, method in enumerate(METHODS)}
    return sorted(found, key=lambda group: (order[group.method], group.own_words))


def followers(groups: list[Group]) -> frozenset[str]:
    """The settings that nobody asked for, and that differ only because they follow others."""
    unasked = FOLLOWERS.difference(*(group.asked for group in groups))
    return frozenset(n for n in unasked if len({group.traits[n] for group in groups}) > 1)


def _told_apart(groups: list[Group]) -> list[Group]:
    """Two agents never share a label, even if one only lacks an option that the other has."""
    found, by_label = [], defaultdict(list)
    for group in groups:
        by_label[group.label].append(group.traits)
    for group in groups:
        twins = by_label[group.label]
        names = sorted(
            {n for twin in twins for n in twin if any(t.get(n) != twin[n] for t in twins)}
        )
        names = [
            name
            for name in names
            if name not in group.departures - BEHIND_THE_RETURNS or name == "init_from"
        ]
        more = spell(dict.fromkeys(names) | group.traits, names)
        found.append(dataclasses.replace(group, variant=group.variant + more))
    return found


def _source(group: Group) -> Traits:
    folders = [record.settings.init_from or "" for record in group.records.values()]
    start = os.path.commonprefix(folders)  # noqa: RUF071
    return {"init_from": start + "*" * (len(set(folders)) > 1)}


def spell(traits: Traits, names: list[str]) -> tuple[str, ...]:
    return tuple(f"{flag(name)[2:]}={_briefly(name, traits[name])}" for name in names)


def _briefly(name: str, value: Any) -> Any:
    is_round = name == "steps" and isinstance(value, int) and value % 100_000 == 0
    return f"{value / 1e6:.10g}M" if is_round else value
