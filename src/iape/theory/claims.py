"""A claim in numbers, and the tests that decide it."""

from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

FALSE_ALARM = 1e-5
STANDARD_ERRORS = 4.5  # About the same chance of a false alarm.
ROUNDING = 1e-9
COMMON = 30  # Expected occurrences.


class Claim(NamedTuple):
    name: str
    statement: str
    relation: str  # Of the measured value to the predicted one.
    predicted: float
    measured: float
    error: float  # The standard error of the measured value.
    holds: bool


def about_mean(
    name: str, statement: str, samples: np.ndarray, relation: str, predicted: float
) -> Claim:
    """`=`, `<=` and `>=` fail only clearly outside the error; `<` and `>` hold only outside it."""
    samples = np.ravel(samples)
    mean = float(samples.mean())
    error = float(samples.std(ddof=1) / np.sqrt(len(samples))) if len(samples) > 1 else 0.0
    margin = STANDARD_ERRORS * error + ROUNDING * max(1, abs(predicted))
    above, below = mean > predicted + margin, mean < predicted - margin
    holds = {"=": not (above or below), ">": above, "<": below, ">=": not below, "<=": not above}
    return Claim(name, statement, relation, float(predicted), mean, error, bool(holds[relation]))


def about_probabilities(name: str, statement: str, cells: list[np.ndarray]) -> Claim:
    """Reports the least likely of many cells, given as arrays of [predicted, measured, samples].

    Each measured value is a mean of independent numbers in [0, 1], so Chernoff's bound applies
    however rare the outcome is.
    """
    predicted, measured, samples = np.concatenate([part.reshape(3, -1) for part in cells], axis=1)
    predicted, measured = np.clip(predicted, 0, 1 - ROUNDING), np.clip(measured, 0, 1)
    divergence = rel_entr(measured, predicted) + rel_entr(1 - measured, 1 - predicted)
    surprise = np.where(samples > 0, divergence, 0) * samples
    holds = surprise.max() <= np.log(2 * len(surprise) / FALSE_ALARM)
    # All cells are tested, but a standard error says little about a rare one.
    common = samples * np.minimum(predicted, 1 - predicted) >= COMMON
    worst = np.where(common, surprise, -1).argmax() if holds and common.any() else surprise.argmax()
    error = np.sqrt(predicted[worst] * (1 - predicted[worst]) / max(samples[worst], 1))
    statement = f"{statement} ({len(surprise):,} cells)"
    return Claim(name, statement, "=", predicted[worst], measured[worst], error, bool(holds))
