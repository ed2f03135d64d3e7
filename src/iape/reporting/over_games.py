"""Normalised scores over several games."""

import dataclasses
import json
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from iape.analysis import statistics
from iape.analysis.measurements import normalised
from iape.envs.registry import facts_of
from iape.reporting import comparison
from iape.reporting.groups import Condition, Group, Traits, labelled
from iape.reporting.sweeps import OFF, Sweep, chosen, family_of

STATISTICS = {"mean": statistics.mean_over_games, "iqm": statistics.interquartile_mean}
# An agent is the same in these on every game, whether or not they were asked for.
ALWAYS = {"method", "preset", "learner_version", "sees_pixels", *OFF}
Agent = list[Group]  # One row of each game.


class Row(NamedTuple):
    named: Group  # It stands for all games, and has the row's label.
    agent: Agent
    figures: dict[str, statistics.Estimate]


class OverGames(NamedTuple):
    conditions: list[Condition]  # One for each game.
    rows: list[Row]
    drawn: list[Row]  # Those that validation chose, if it had a choice.
    reference: str  # Its label. Empty if no row is the reference on every game.
    left_out: Mapping[str, list[str]]  # Rows that some game lacks, with the games that have them.


def over_games(sweeps: Mapping[Condition, list[Sweep]], baseline: str) -> list[OverGames]:
    """Games with the same mode and levels. If one is on two engines, each engine has a table."""
    alike: dict[Condition, list[Condition]] = defaultdict(list)
    for condition in sweeps:
        if facts_of(condition.env, condition.mode).score_range and not condition.has_layouts:
            alike[condition._replace(env="", env_version="", env_options=())].append(condition)
    found = []
    for members in alike.values():
        by_engine: dict[str, list[Condition]] = defaultdict(list)
        for member in members:
            by_engine[member.env.rpartition(":")[0]].append(member)
        for games in [members] if _each_once(members) else by_engine.values():
            if len(games) > 1 and _each_once(games):
                found.append(_table(games, sweeps, baseline))
    return found


def _each_once(games: list[Condition]) -> bool:
    return len({facts_of(game.env, game.mode).game for game in games}) == len(games)


def _table(
    games: list[Condition], sweeps: Mapping[Condition, list[Sweep]], baseline: str
) -> OverGames:
    every = [[group for sweep in sweeps[game] for group in sweep.groups] for game in games]
    complete = _agents(every, lambda group: group.traits)
    picked = []
    if any(chosen(sweeps[game]) for game in games):
        picked = _agents([_winners(sweeps[game]) for game in games], family_of)
    named = _named(picked, ("chosen on validation levels",)) + _named(complete, ())
    label, reference = _reference(named, baseline)
    rows = [Row(group, agent, _measure(agent, reference, games)) for group, agent in named]
    left_out = defaultdict(list)
    for place, game in enumerate(games):
        used = {agent[place].key for agent in complete}
        for group in every[place]:
            if group.key not in used:
                left_out[group.label].append(game.env)
    return OverGames(games, rows, rows[: len(picked) or None], label, left_out)


def _winners(sweeps: list[Sweep]) -> list[Group]:
    return [best for sweep in sweeps if (best := sweep.best if sweep.names else sweep.groups[0])]


def _agents(by_game: list[list[Group]], view: Callable[[Group], Traits]) -> list[Agent]:
    """Each request that exactly one row of every game answers, in what `view` shows of them.

    A row answers if it has the values that were asked for and takes the rest from its preset.
    So a value that was asked for counts the same whether or not one game's preset has it too.
    """
    shown = [[(group, view(group) | _kind(group)) for group in groups] for groups in by_game]
    requests = {
        json.dumps({n: v for n, v in traits.items() if n in names or n in ALWAYS}, sort_keys=True)
        for rows in shown
        for group, traits in rows
        for names in (group.asked, group.departures)
    }
    agents: dict[tuple[str, ...], Agent] = {}
    for request in map(json.loads, sorted(requests)):
        answers = [
            [
                group
                for group, traits in rows
                if request.items() <= traits.items()
                and traits.keys() & group.departures <= request.keys()
            ]
            for rows in shown
        ]
        if all(len(groups) == 1 for groups in answers):
            agents[tuple(group.key for (group,) in answers)] = [group for (group,) in answers]
    return list(agents.values())


def _kind(group: Group) -> Traits:
    return {"sees_pixels": group.traits["observation"] == "pixels"}


def _named(agents: list[Agent], remarks: tuple[str, ...]) -> list[tuple[Group, Agent]]:
    def as_one(agent: Agent) -> Group:
        """A value that differs between the games is given for each, as in 0.001/0.003."""
        traits = dict(agent[0].traits)
        for name in traits:
            values = [str(group.traits.get(name)) for group in agent]
            traits[name] = "/".join(values) if len(set(values)) > 1 else traits[name]
        departures = frozenset.union(*(group.departures for group in agent)) & traits.keys()
        return dataclasses.replace(agent[0], traits=traits, departures=departures)

    merged = [as_one(agent) for agent in agents]
    by_key = {group.key: agent for group, agent in zip(merged, agents, strict=True)}
    return [
        (dataclasses.replace(group, variant=group.variant + remarks), by_key[group.key])
        for group in (labelled(merged) if merged else [])
    ]


def _reference(named: list[tuple[Group, Agent]], baseline: str) -> tuple[str, Agent | None]:
    by_game = zip(*(agent for _, agent in named), strict=True)
    own = (comparison.references([*{g.key: g for g in gs}.values()], baseline) for gs in by_game)
    keys = [found.baseline and found.baseline.key for found in own]
    found = ((group.label, agent) for group, agent in named if [g.key for g in agent] == keys)
    return next(found, ("", None))


def _measure(
    agent: Agent, reference: Agent | None, games: list[Condition]
) -> dict[str, statistics.Estimate]:
    def scores(agent: Agent, split: str) -> list[np.ndarray]:
        return [
            normalised(comparison.mean_returns(own, split), facts_of(g.env, g.mode).score_range)
            for g, own in zip(games, agent, strict=True)
        ]

    def summary(split: str) -> dict[str, statistics.Estimate]:
        return {f"{split}_{name}": of(scores(agent, split)) for name, of in STATISTICS.items()}

    over = chance = statistics.over_seeds([])
    if reference:
        own, theirs = scores(agent, "test"), scores(reference, "test")
        over = statistics.mean_over_games([*map(_paired, agent, own, reference, theirs)])
        chance = statistics.chance_to_beat(own, theirs)
    return {
        **summary("test"),
        "test_mean_over_base": over,
        "test_chance": chance,
        **summary("train"),
    }


def _paired(group: Group, scores: np.ndarray, other: Group, others: np.ndarray) -> np.ndarray:
    """The differences at the seeds that both have."""
    _, own, theirs = np.intersect1d([*group.records], [*other.records], return_indices=True)
    return scores[own] - others[theirs]
