"""Prints the tables of docs/results.md, from the runs that are kept beside it."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from iape.analysis import statistics
from iape.analysis.measurements import normalised
from iape.envs.registry import blind_return_of, facts_of
from iape.games.blind import STORED_LEVELS
from iape.reporting import openai_ppo
from iape.reporting.tables import markdown_rows
from iape.reporting.words import game_name
from iape.storage.files import read_csv

TILES = Path(__file__).with_name("tiles")
LONGER = Path(__file__).with_name("30m")
METHODS = ("base", "l2", "iape", "curious", "infinite")
AS_PRINTED = "iape:control-variate=false"
LONGER_METHODS = ("base", "l2", "l2-cutout", "iape", "ensemble", AS_PRINTED)
PROBES = {
    "Belief, training levels": ("beliefs", "train"),
    "Belief, test levels": ("beliefs", "test"),
    "Features, training levels": ("features", "train"),
    "Features, test levels": ("features", "test"),
}
STEPS = 8_000_000
Returns = dict[str, dict[str, list[float]]]  # By game and method, in the order of the seeds.


def method_of(run: dict[str, str]) -> str:
    return run["method"] if run["control_variate"] == "True" else AS_PRINTED


def runs_in(kept: Path) -> list[dict[str, str]]:
    """In the order of the seeds. The returns that split a run's gap join its others."""
    runs = [run for path in sorted(kept.glob("*-runs.csv")) for run in read_csv(path)]
    by_name = {run["run"]: run for run in runs}
    for path in kept.glob("*-looks.csv"):
        for row in read_csv(path):
            by_name[row["run"]][f"{row['split']}_return"] = row["mean_return"]
    return sorted(runs, key=lambda run: int(run["seed"]))


def read(kept: Path, split: str) -> Returns:
    returns: Returns = defaultdict(lambda: defaultdict(list))
    for run in runs_in(kept):
        returns[run["env"]][method_of(run)].append(float(run[f"{split}_return"]))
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
            f"[{game_name(game, 'easy')}](results/tiles/{game}-runs.csv)",
            *(shown(statistics.over_seeds(own[method]), 2) for method in METHODS),
            f"{min(own['infinite']):.2f}",
            f"{blind_return_of(game, 'easy', {}, STORED_LEVELS.numbers()):.2f}",
        ]
        for game, own in test.items()
    ]
    return markdown_rows(
        ["Game", *(f"`{method}`" for method in METHODS), "Its worst seed", "Blind"], *rows
    )


def longer(game: str) -> str:
    train, test, new_looks, new_layouts = (
        read(LONGER, split)[game] for split in ("train", "test", "new_looks", "new_layouts")
    )

    def row(method: str) -> list[str]:
        gaps = (np.subtract(train[method], new[method]) for new in (test, new_looks, new_layouts))
        lead = np.subtract(test["iape"], test[method])
        cells = [
            shown(statistics.over_seeds(seeds), 2)
            for seeds in (train[method], test[method], *gaps, lead)
        ]
        label = "`iape`, Eq. 31 as printed" if method == AS_PRINTED else f"`{method}`"
        return [label, *cells[:-1], cells[-1] * (method != "iape")]

    name = f"[{game_name(game, 'easy')}](results/30m/{game}-runs.csv)"
    headings = [name, "Train", "Test", "Gap", "From looks", "From layouts", "IAPE's lead"]
    return markdown_rows(headings, *map(row, LONGER_METHODS))


def probe_accuracies(game: str, method: str) -> np.ndarray:
    """In percent. A row for each of PROBES, and a column for each seed."""
    found = {(row["run"], row["split"]): row for row in read_csv(LONGER / f"{game}-probe.csv")}
    names = [
        run["run"] for run in runs_in(LONGER) if (run["env"], method_of(run)) == (game, method)
    ]
    return 100 * np.array(
        [[float(found[name, split][probed]) for name in names] for probed, split in PROBES.values()]
    )


def probes(games: list[str]) -> str:
    rows = []
    for game in games:
        base, iape = probe_accuracies(game, "base"), probe_accuracies(game, "iape")
        for label, accuracies in {
            "`base`": base,
            "`iape`": iape,
            "difference": iape - base,
        }.items():
            cells = (shown(statistics.over_seeds(seeds), 1) for seeds in accuracies)
            rows.append([f"{game_name(game, 'easy')}, {label}", *cells])
    return markdown_rows(["Accuracy, in %", *PROBES], *rows)


if __name__ == "__main__":
    print(
        by_method(read(TILES, "test"), read(TILES, "train")),
        by_game(read(TILES, "test")),
        *map(longer, read(LONGER, "test")),
        probes([*read(LONGER, "test")]),
        sep="\n\n",
    )
