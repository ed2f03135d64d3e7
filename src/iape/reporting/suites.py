"""Normalised scores over several games."""

import dataclasses
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from iape.analysis import statistics
from iape.analysis.measurements import normalised
from iape.config.fields import defaults, flattened
from iape.config.presets import PRESETS
from iape.envs.registry import ENV, facts_of
from iape.reporting import comparison
from iape.reporting.groups import Condition, Conditions, Group, labelled

STATISTICS = {"mean": statistics.mean_over_games, "iqm": statistics.interquartile_mean}


class Suite(NamedTuple):
    conditions: list[Condition]  # One for each game.
    rows: dict[str, dict[str, statistics.Estimate]]


def make_suites(conditions: Conditions) -> list[Suite]:
    """Games with the same mode and levels. If one is on two engines, each engine has a suite."""
    alike: dict[Condition, list[Condition]] = defaultdict(list)
    for condition in conditions:
        if facts_of(condition.env, condition.mode).score_range:
            alike[condition._replace(env="", env_version="")].append(condition)
    suites = []
    for members in alike.values():
        by_engine: dict[str, list[Condition]] = defaultdict(list)
        for member in members:
            by_engine[member.env.rpartition(":")[0]].append(member)
        for games in [members] if _each_once(members) else by_engine.values():
            if len(games) > 1 and _each_once(games) and (rows := _rows(games, conditions)):
                suites.append(Suite(games, rows))
    return suites


def _each_once(games: list[Condition]) -> bool:
    return len({facts_of(game.env, game.mode).game for game in games}) == len(games)


def _rows(
    games: list[Condition], conditions: Conditions
) -> dict[str, dict[str, statistics.Estimate]]:
    agents: dict[str, dict[Condition, Group]] = defaultdict(dict)
    for game in games:
        for group in map(_without_tuning, conditions[game]):
            agents[group.key].setdefault(game, group)
    complete = [own[games[0]] for own in agents.values() if len(own) == len(games)]

    def scores(group: Group, split: str) -> list[np.ndarray]:
        return [
            normalised(
                comparison.mean_returns(own, split), facts_of(game.env, game.mode).score_range
            )
            for game, own in agents[group.key].items()
        ]

    return {
        group.label: {
            f"{split}_{name}": statistic(scores(group, split))
            for split in ("test", "train")
            for name, statistic in STATISTICS.items()
        }
        for group in (labelled(complete) if complete else [])
    }


def _without_tuning(group: Group) -> Group:
    """A preset's own values for one game do not make it another agent than on the next."""
    settings, traits = group.first.settings, dict(group.traits)
    usual = flattened(defaults() | PRESETS[settings.preset])
    own = flattened(group.first.config["preset_values"])
    entry = ENV.built_in(settings.env)
    options = flattened({"env_options": entry.defaults() if entry else {}})
    tuned = {n for n in traits.keys() & own.keys() if own[n] != usual.get(n) and n != "steps"}
    for name in traits.keys() & (tuned | options.keys()):
        if traits[name] == (options | own)[name]:
            del traits[name]
            traits |= {name: usual[name]} if name in usual else {}
        elif traits[name] == usual.get(name):
            traits[name] = f"{traits[name]}, untuned"
    return dataclasses.replace(
        group, traits=traits | ({"tuned_for_each_game": True} if tuned else {})
    )
