"""A user's runs on pixels, beside the methods of the literature."""

from collections import defaultdict

import numpy as np

from iape.analysis.measurements import normalised
from iape.envs.registry import facts_of
from iape.reporting import comparison
from iape.reporting.groups import Condition, Conditions, Group
from iape.reporting.tables import markdown_rows, markdown_text
from iape.reporting.words import game_name

SOURCE = (
    "Mean test returns. The last five columns are from Table 2 of Jiang et al., *Prioritized Level "
    "Replay* (arXiv 2010.03934): Impala's network on pixels, after 25M steps on 200 easy levels. "
    "They compare with yours only at as many steps."
)
TRAIN_LEVELS = 200
METHODS = ("PPO", "mixreg", "UCB-DrAC", "PLR", "UCB-DrAC+PLR")
RETURNS = {
    "bigfish": (3.7, 6.9, 8.7, 10.9, 14.3),
    "bossfight": (7.7, 8.1, 7.7, 8.9, 8.8),
    "caveflyer": (5.4, 6.0, 4.6, 6.3, 6.8),
    "chaser": (5.2, 5.7, 6.8, 6.9, 8.0),
    "climber": (5.9, 6.6, 6.4, 6.3, 6.8),
    "coinrun": (8.6, 8.6, 8.6, 8.8, 9.0),
    "dodgeball": (1.7, 1.8, 5.1, 1.8, 10.3),
    "fruitbot": (27.3, 27.7, 27.0, 28.0, 27.6),
    "heist": (2.8, 2.7, 3.2, 2.9, 4.9),
    "jumper": (5.7, 6.1, 5.6, 5.8, 5.9),
    "leaper": (4.2, 5.2, 4.4, 6.8, 8.7),
    "maze": (5.5, 5.4, 6.2, 5.5, 7.2),
    "miner": (8.7, 9.5, 10.1, 9.6, 10.0),
    "ninja": (6.0, 6.9, 5.8, 7.2, 7.0),
    "plunder": (5.1, 5.7, 7.8, 8.7, 7.7),
    "starpilot": (26.8, 32.7, 31.7, 27.9, 29.6),
}


def beside_published(conditions: Conditions) -> list[str]:
    """A table in Markdown for each set of levels on which some runs saw what theirs saw."""
    families: dict[Condition, Conditions] = defaultdict(dict)
    for condition, groups in conditions.items():
        is_standard = (condition.mode, condition.train_levels) == ("easy", TRAIN_LEVELS)
        is_standard &= not condition.env_options
        alike = [g for g in groups if g.traits["observation"] == "pixels"]
        alike = [g for g in alike if not g.traits["unbounded"]]
        if is_standard and alike and facts_of(condition.env, condition.mode).game:
            families[condition._replace(env="", env_version="")][condition] = alike
    return [_table(family) for family in families.values()]


def _table(games: Conditions) -> str:
    labels = list(dict.fromkeys(_heading(group) for groups in games.values() for group in groups))
    rows, scores = [], []
    for condition, groups in games.items():
        facts = facts_of(condition.env, condition.mode)
        own = {_heading(group): comparison.mean_returns(group, "test").mean() for group in groups}
        returns = [*(own.get(label, np.nan) for label in labels), *RETURNS[str(facts.game)]]
        rows.append([game_name(condition.env, condition.mode), *_cells(returns, 1)])
        scores.append(normalised(returns, facts.score_range))
    mean = ["Normalised mean", *_cells(np.mean(scores, axis=0).tolist(), 2)]
    return markdown_rows(["Game", *map(markdown_text, labels), *METHODS], *rows, mean)


def _heading(group: Group) -> str:
    return f"{group.label}, after {group.traits['steps'] / 1e6:.3g}M steps"


def _cells(values: list[float], decimals: int) -> list[str]:
    return ["n/a" if np.isnan(value) else f"{value:z.{decimals}f}" for value in values]
