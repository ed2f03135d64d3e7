"""Prints the tables of the 16 games in docs/results.md, from the runs that study.sh has kept."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from iape.analysis import statistics
from iape.analysis.measurements import normalised
from iape.envs.games.blind import STORED_LEVELS
from iape.envs.registry import blind_return_of, facts_of
from iape.reporting import openai_ppo
from iape.reporting.tables import markdown_rows
from iape.reporting.words import game_name
from iape.storage.files import read_csv

KEPT = Path(__file__).with_name("games")
METHODS = ("base", "l2", "iape", "curious", "infinite")
STEPS = 8_000_000
Returns = dict[str, dict[str, list[float]]]  # By game and method, in the order of the seeds.


def read(split: str) -> Returns:
    returns: Returns = defaultdict(lambda: defaultdict(list))
    for path in sorted(KEPT.glob("*-runs.csv")):
        for run in sorted(read_csv(path), key=lambda run: int(run["seed"])):
            returns[run["env"]][run["method"]].append(float(run[f"{split}_return"]))
    return returns


def scores(returns: Returns, method: str) -> np.ndarray:
    """A row for each game, and a column for each seed."""
    ranges = [facts_of(game, "easy").score_range for game in returns]
    return np.array([*map(normalised, (own[method] for own in returns.values()), ranges)])


def shown(estimate: statistics.Estimate, decimals: int = 3) -> str:
    value, half = estimate.value, estimate.high - estimate.value
    return f"{value:z.{decimals}f}" + ("" if np.isnan(half) else f" ± {half:.{decimals}f}")


def by_method(test: Returns, train: Returns) -> str:
    def row(method: str) -> list[str]:
        own, base = scores(test, method), scores(test, "base")
        over = [
            shown(statistics.mean_over_games([*own - scores(test, other)])) * (other != method)
            for other in ("base", "l2")
        ]
        return [
            f"`{method}`",
            shown(statistics.mean_over_games([*own])),
            shown(statistics.interquartile_mean([*own])),
            *over,
            shown(statistics.chance_to_beat([*own], [*base]), 2) * (method != "base"),
            shown(statistics.mean_over_games([*scores(train, method) - own])),
        ]

    def published(unbounded: bool) -> list[str]:
        steps = openai_ppo.steps_beside(STEPS)
        own = scores({g: {"": [openai_ppo.mean_return(g, steps, unbounded)]} for g in test}, "")
        return [
            f"OpenAI's PPO, {'unbounded' if unbounded else 200} levels",
            shown(statistics.mean_over_games([*own])),
            shown(statistics.interquartile_mean([*own])),
            *[""] * 4,
        ]

    headings = ["Normalised mean", "Interquartile mean", "Over `base`", "Over `l2`"]
    rows = [*map(row, METHODS), published(False), published(True)]
    return markdown_rows(["Method", *headings, "Chance to beat `base`", "Gap"], *rows)


def by_game(test: Returns) -> str:
    rows = [
        [
            f"[{game_name(game, 'easy')}](results/games/{game}-runs.csv)",
            *(shown(statistics.over_seeds(own[method]), 2) for method in METHODS),
            f"{min(own['infinite']):.2f}",
            f"{blind_return_of(game, 'easy', STORED_LEVELS.numbers()):.2f}",
        ]
        for game, own in test.items()
    ]
    return markdown_rows(
        ["Game", *(f"`{method}`" for method in METHODS), "Its worst seed", "Blind"], *rows
    )


if __name__ == "__main__":
    print(by_method(read("test"), read("train")), by_game(read("test")), sep="\n\n")
