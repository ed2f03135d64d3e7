"""Sorts runs into groups that may be compared. That goes by settings, and never by a label."""

import dataclasses
import hashlib
import itertools
import json
import os
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from iape.config.fields import FIELDS, ONLY_RECORDED, defaults, flattened
from iape.config.presets import METHODS
from iape.config.resolve import FOLLOWERS, resolve
from iape.envs.registry import facts_of
from iape.losses import BUILT_IN
from iape.losses.fingerprint import are_alike
from iape.parts.typed import flag
from iape.reporting.records import Record
from iape.storage.format import Config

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
    env_options: tuple[str, ...]  # Those of our games change only how the agent sees and acts.


@dataclass(frozen=True)
class Group:
    """The runs, by seed, that differ in nothing else."""

    traits: Traits  # All that they share, but for the condition.
    records: Mapping[int, Record]
    departures: frozenset[str] = frozenset()  # From what its method and preset would give.
    variant: tuple[str, ...] = ()  # What tells it from its method and from its neighbours.
    usual: tuple[str, ...] = ()  # What its neighbours mostly have, where that is not Table 3's.
    name: str | None = None  # A user's, in place of the method and the variant.

    @property
    def method(self) -> str:
        return self.traits["method"]

    @cached_property
    def asked(self) -> frozenset[str]:
        """What its commands named. A folder before format 3 shows only its departures."""
        named = (record.config["asked"] for record in self.records.values())
        return self.departures.union(*named).intersection(self.traits)

    @cached_property
    def key(self) -> str:
        return json.dumps(self.traits, sort_keys=True)

    @property
    def label(self) -> str:
        name = self.name or self.method
        return f"{name} ({', '.join(self.variant)})" if self.variant else name

    @property
    def first(self) -> Record:
        return next(iter(self.records.values()))


Conditions = dict[Condition, list[Group]]


def make_groups(records: list[Record]) -> tuple[Conditions, dict[str, str]]:
    """The groups, and the runs that only repeat another."""
    found: dict[Condition, dict[str, Group]] = defaultdict(dict)
    records = _with_fingerprints(_with_traces(records))
    repeats, names, lengths = {}, _names(records), _lengths(records)
    later = [record for record in records if "loss" in record.config["identities"]]
    for record in sorted(records, key=lambda record: record.settings.seed):
        condition, traits = _sort(record, later, names)
        traits["steps"] = lengths[_length(record)]
        key = Group(traits, {}).key
        group = found[condition].get(key) or Group(traits, {}, _departures(traits, record))
        if (twin := group.records.get(record.settings.seed)) is not None:
            repeats[record.name] = f"another run has the same settings and seed: {twin.name}"
        else:
            seeds = {**group.records, record.settings.seed: record}
            found[condition][key] = dataclasses.replace(group, records=seeds)
    return {key: labelled(list(found[key].values())) for key in sorted(found)}, repeats


def _with_traces(records: list[Record]) -> list[Record]:
    """Where parts with one identity computed different things, their traces stand for them."""
    versions = defaultdict(set)
    for config in (record.config for record in records):
        for kind, trace in config["traces"].items():
            versions[config["identities"][kind], trace["context"]].add(trace["sha256"])

    def identities(config: Config) -> dict[str, str]:
        return config["identities"] | {
            kind: trace["sha256"]
            for kind, trace in config["traces"].items()
            if len(versions[config["identities"][kind], trace["context"]]) > 1
        }

    return [r._replace(config=r.config | {"identities": identities(r.config)}) for r in records]


def _with_fingerprints(records: list[Record]) -> list[Record]:
    """Where a built-in loss computed different things, each version is a loss of its own."""
    versions: dict[Any, list[list[float]]] = defaultdict(list)

    def version(config: Config) -> tuple[Any, list[float]]:
        key = config["loss"], config["loss_fingerprint"]["learner"]
        own = config["loss_fingerprint"]["numbers"]
        if not any(are_alike(known, own) for known in versions[key]):
            versions[key].append(own)
        return key, next(known for known in versions[key] if are_alike(known, own))

    found = {r.name: version(r.config) for r in records if r.config["loss_fingerprint"]}
    marks = {
        name: {"loss": hashlib.sha256(repr(numbers).encode()).hexdigest()}
        for name, (key, numbers) in found.items()
        if len(versions[key]) > 1
    }
    return [
        r._replace(config=r.config | {"identities": r.config["identities"] | marks.get(r.name, {})})
        for r in records
    ]


def _length(record: Record) -> tuple[int, int]:
    return record.settings.total_steps, record.settings.rollout_steps


def _lengths(records: list[Record]) -> dict[tuple[int, int], int]:
    """The steps as they were asked for. Of several that round to one run, the fewest."""
    asked = sorted((record.config["steps_asked"], _length(record)) for record in records)
    return {length: steps for steps, length in reversed(asked)}


def _departures(traits: Traits, record: Record) -> frozenset[str]:
    def unlike(given: Traits) -> set[str]:
        plain = flattened(resolve(given, record.config["preset_values"], fitted=True))
        return {name for name, value in traits.items() if plain.get(name) != value}

    given = {name: record.config[name] for name in ("method", "preset", "env")}
    leading = unlike(given) - FOLLOWERS
    given |= {name: traits[name] for name in leading & FIELDS.keys()}
    return frozenset(leading | (unlike(given) & FOLLOWERS))


def _names(records: list[Record]) -> dict[tuple[str, Any], str]:
    """One name for each part of a user's, by whatever path it was given."""
    parts = ((kind, record.config) for record in records for kind in record.config["identities"])
    return {(kind, config["identities"][kind]): config[kind] for kind, config in parts}


def _sort(record: Record, later: list[Record], names: dict[Any, str]) -> tuple[Condition, Traits]:
    """`later` are the runs that recorded the identity of a loss."""
    config, values = record.config, record.settings.values()
    identities = dict(config["identities"])
    if config["loss_sha256"] and "loss" not in identities:
        # Format 1 kept only the hash. If that stands for one loss here, this is that loss.
        same = [r for r in later if all(r.config[k] == config[k] for k in ("loss", "loss_sha256"))]
        identities["loss"] = config["loss_sha256"]
        if len({str((r.config["identities"]["loss"], r.settings.loss_options)) for r in same}) == 1:
            identities["loss"] = same[0].config["identities"]["loss"]
            values["loss_options"] = same[0].settings.loss_options
    for kind, identity in identities.items():
        values[kind] = names.get((kind, identity), values[kind])
        values[f"{kind}_sha256"] = identity[:DIGITS]

    is_game = facts_of(values["env"], values["mode"]).game is not None
    options = {} if is_game else values.pop("env_options")
    spelled = tuple(f"env.{name}={value}" for name, value in sorted(options.items()))
    values |= {
        "env_version": str(config["env_version"]),
        "env_sha256": values.get("env_sha256", ""),
    }
    condition = Condition(*(values.pop(name) for name in Condition._fields[:-1]), spelled)  # type: ignore[call-arg]
    skipped = {"seed", *ONLY_RECORDED} - BEHIND_THE_RETURNS
    traits = {name: value for name, value in flattened(values).items() if name not in skipped}
    if config["initial_weights"]:
        traits["init_from"] = config["initial_weights"]["recipe"][:DIGITS]
    steps = record.settings.total_steps
    if since := [f"{k} from {at}" for k, at in config["learner_since"].items() if at < steps]:
        traits["learner"] = "+".join(since)
    if config["extensions"] and traits["anneal"]:  # Without annealing, it is the same run.
        traits["extended"] = "+".join(
            str(one["at"])
            + ("" if one["at"] == one["steps_before"] else f" of {one['steps_before']}")
            for one in config["extensions"]
        )
    return condition, traits


def labelled(groups: list[Group]) -> list[Group]:
    """Labels each with what sets it apart from its method and from the others that are given."""
    agents, table_3 = list({group.key: group.traits for group in groups}.values()), defaults()
    always = {"passes", "extended", "learner", "init_from", *METHOD_SETTINGS}
    names = sorted({name for agent in agents for name in agent} - {"method"})
    hashes = [name for name in names if name.endswith("_sha256")]
    common = {
        n: _commonest([a.get(n) for a in agents]) for n in names if n not in {*always, *hashes}
    }
    unsaid = [n for n in common if common[n] not in (None, table_3.get(n))]
    quiet, versions = {*hashes, *followers(groups)}, defaultdict(set)
    for agent, name in itertools.product(agents, hashes):
        versions[name, agent[name.removesuffix("_sha256")]].add(agent.get(name))
    found = []
    for group in groups:
        own = group.traits
        usual = {**table_3, **flattened(METHODS[own["method"]]), **common}
        usual["passes"] = BUILT_IN[own["loss"]].passes if own["loss"] in BUILT_IN else 1
        shown = [n for n in names if n in own and n not in quiet and own[n] != usual.get(n)]
        shown += [
            n for n in hashes if n in own and len(versions[n, own[n.removesuffix("_sha256")]]) > 1
        ]
        variant = () if group.name else spell(own | _source(group), shown)
        found.append(dataclasses.replace(group, variant=variant, usual=spell(common, unsaid)))
    order = {method: place for place, method in enumerate(METHODS)}
    return sorted(_told_apart(found), key=lambda group: (order[group.method], group.variant))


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
        more = spell(dict.fromkeys(names) | group.traits, names)
        found.append(dataclasses.replace(group, variant=group.variant + more))
    return found


def _source(group: Group) -> Traits:
    folders = [record.settings.init_from or "" for record in group.records.values()]
    start = os.path.commonprefix(folders)  # noqa: RUF071
    return {"init_from": start + "*" * (len(set(folders)) > 1)}


def spell(traits: Traits, names: list[str]) -> tuple[str, ...]:
    return tuple(f"{flag(name)[2:]}={traits[name]}" for name in names)


def _commonest(values: list[Any]) -> Any:
    """The value that most agents have, which labels leave unsaid; None if there is no such one."""
    ((text, count),) = Counter(map(repr, values)).most_common(1)
    return next(v for v in values if repr(v) == text) if 2 * count > len(values) else None
