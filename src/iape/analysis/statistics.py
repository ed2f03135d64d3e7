"""95% intervals. What varies is always the seed, never the episode."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

MIN_SEEDS = 3
# With fewer of both, no interval that we simulated covers 92% of the time.
MIN_SEEDS_FOR_IQM, MIN_GAMES_FOR_IQM = 10, 4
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
    if not (seeds := min(map(len, scores))):
        return over_seeds([])
    value = float(np.mean([np.mean(game) for game in scores]))
    if seeds < MIN_SEEDS:
        return Estimate(value, np.nan, np.nan, seeds)
    return _student(value, *_welch(scores, [1 / len(scores)] * len(scores)), seeds)


def interquartile_mean(scores: Sequence[np.ndarray]) -> Estimate:
    """Of all seeds, with every game weighing the same.

    Its variance is that of the scores held to the quartiles.
    """
    pooled, seeds = np.concatenate(scores), min(map(len, scores))
    order, count = np.argsort(pooled), seeds * len(scores)
    weights = np.concatenate([np.full(len(game), seeds / len(game)) for game in scores])[order]
    # Whole scores are trimmed, so that with equally many seeds this is rliable's.
    reached = np.clip(np.cumsum([0, *weights]), count // 4, count - count // 4)
    value = float(np.average(pooled[order], weights=np.diff(reached)))
    if seeds < (MIN_SEEDS if len(scores) >= MIN_GAMES_FOR_IQM else MIN_SEEDS_FOR_IQM):
        return Estimate(value, np.nan, np.nan, seeds)
    quartiles = np.interp(
        (0.25, 0.75), (np.cumsum(weights) - weights) / (count - weights[-1]), pooled[order]
    )
    held = [np.clip(game, *quartiles) for game in scores]
    error, freedom = _welch(held, [2 / len(scores)] * len(scores))
    # Half of the scores are trimmed, and so is half of the freedom.
    return _student(value, error, max(freedom // 2, seeds - 1), seeds)


def chance_to_beat(scores: Sequence[np.ndarray], others: Sequence[np.ndarray]) -> Estimate:
    """That a random seed beats a random one of the other's, on a random game. A tie is half."""
    pairs = zip(scores, others, strict=True)
    chances = [np.mean(1 + np.sign(np.subtract.outer(own, other))) / 2 for own, other in pairs]
    return Estimate(float(np.mean(chances)), np.nan, np.nan, min(map(len, scores)))


def _welch(scores: Sequence[np.ndarray], weights: Sequence[float]) -> tuple[float, float]:
    """The standard error of a weighted sum of the games' means, and its degrees of freedom."""
    counts = np.array([*map(len, scores)])
    variances = np.square(weights) * [np.var(game, ddof=1) for game in scores] / counts
    spread = np.sum(variances**2 / (counts - 1))
    freedom = np.floor(variances.sum() ** 2 / spread + 1e-9) if spread else 1
    return np.sqrt(variances.sum()), freedom


def _student(value: float, error: float, freedom: float, seeds: int) -> Estimate:
    half = float(stats.t.ppf((1 + CONFIDENCE) / 2, freedom) * error)
    return Estimate(value, value - half, value + half, seeds)
