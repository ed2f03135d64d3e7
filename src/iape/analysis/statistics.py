"""95% intervals. What varies is always the seed, never the episode."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

MIN_SEEDS = 3
MIN_SEEDS_FOR_IQM = 10  # With fewer, no interval that we simulated covers 92% of the time.
CONFIDENCE = 0.95


class Estimate(NamedTuple):
    """The bounds are NaN with fewer than MIN_SEEDS seeds, and so is the value with none."""

    value: float
    low: float
    high: float
    seeds: int


def over_seeds(values: Iterable[float]) -> Estimate:
    """The mean of one number a seed, with Student's interval. A seed with NaN does not count."""
    known = np.array([value for value in values if not np.isnan(value)])
    mean = float(known.mean()) if len(known) else np.nan
    if len(known) < MIN_SEEDS or np.isinf(mean):
        return Estimate(mean, np.nan, np.nan, len(known))
    return _student(mean, stats.sem(known), len(known) - 1, len(known))


def mean_over_games(scores: Sequence[np.ndarray]) -> Estimate:
    """`scores` holds each game's seeds. Welch's interval: a bootstrap of few is too narrow."""
    value, counts = (
        float(np.mean([np.mean(game) for game in scores])),
        np.array([*map(len, scores)]),
    )
    if counts.min() < MIN_SEEDS:
        return Estimate(value, np.nan, np.nan, int(counts.min()))
    variances = np.array([stats.sem(game) / len(scores) for game in scores]) ** 2
    spread = np.sum(variances**2 / (counts - 1))
    freedom = np.floor(variances.sum() ** 2 / spread + 1e-9) if spread else 1
    return _student(value, np.sqrt(variances.sum()), freedom, int(counts.min()))


def interquartile_mean(scores: Sequence[np.ndarray]) -> Estimate:
    """Of all games' seeds together, with the jackknife's variance."""

    def of(games: Sequence[np.ndarray]) -> float:
        return float(stats.trim_mean(np.concatenate(games), 0.25))

    seeds, variance = min(map(len, scores)), 0.0
    if seeds < MIN_SEEDS_FOR_IQM:
        return Estimate(of(scores), np.nan, np.nan, seeds)
    for index, game in enumerate(scores):
        others = [*scores[:index], *scores[index + 1 :]]
        without_one = [of([np.delete(game, seed), *others]) for seed in range(len(game))]
        variance += (len(game) - 1) * float(np.var(without_one))
    return _student(of(scores), np.sqrt(variance), seeds - 1, seeds)


def _student(value: float, error: float, freedom: float, seeds: int) -> Estimate:
    half = float(stats.t.ppf((1 + CONFIDENCE) / 2, freedom) * error)
    return Estimate(value, value - half, value + half, seeds)
