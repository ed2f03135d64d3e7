"""95% intervals. What is resampled is always the seed, never the episode."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

MIN_SEEDS = 3
CONFIDENCE = 0.95
RESAMPLES = 5000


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
    half = float(stats.t.ppf((1 + CONFIDENCE) / 2, len(known) - 1) * stats.sem(known))
    return Estimate(mean, mean - half, mean + half, len(known))


def mean_over_games(*scores: np.ndarray) -> float:
    return float(np.mean([np.mean(game) for game in scores]))


def interquartile_mean(*scores: np.ndarray) -> float:
    return float(stats.trim_mean(np.concatenate(scores), 0.25))


def over_games(scores: Sequence[np.ndarray], statistic: Callable[..., float]) -> Estimate:
    """`scores` holds each game's seeds. The bootstrap resamples the seeds within each game."""
    value, seeds = statistic(*scores), min(map(len, scores))
    if seeds < MIN_SEEDS:
        return Estimate(value, np.nan, np.nan, seeds)
    bounds = stats.bootstrap(
        scores,
        statistic,
        n_resamples=RESAMPLES,
        vectorized=False,
        confidence_level=CONFIDENCE,
        method="percentile",
        rng=0,
    ).confidence_interval
    return Estimate(value, float(bounds.low), float(bounds.high), seeds)
