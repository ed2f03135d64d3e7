"""A linear probe of the level from the belief, scored on episodes that it has not seen."""

import itertools
from collections.abc import Mapping

import numpy as np

from iape.errors import InputError

LEVELS, FITTED_EPISODES, SCORED_EPISODES, STEPS_AN_EPISODE = 100, 6, 2, 32
SHRINKAGE = 1e-3  # Of each unit's variance, so that a unit that never varies does no harm.
PROBED = ("beliefs", "features")


def probe_accuracies(steps: Mapping[str, np.ndarray]) -> dict[str, float]:
    """`steps` is a recording. Every episode counts alike, so that its length gives no hint."""
    starts, stops = np.flatnonzero(steps["times"] == 0), np.flatnonzero(steps["done"]) + 1
    # A copy of a fitted episode would be recalled, and not told apart.
    is_fitted = steps["repeats"][starts] < FITTED_EPISODES
    episodes = [
        (steps["levels"][start], *(hash(steps[name][start:stop].tobytes()) for name in PROBED))
        for start, stop in zip(starts, stops, strict=True)
    ]
    known = set(itertools.compress(episodes, is_fitted))
    is_scored = np.array([episode not in known for episode in episodes])
    if not is_scored.any():
        raise InputError(
            "--probe needs episodes that differ, and this agent plays each level alike"
        )
    starts, stops = starts[is_fitted | is_scored], stops[is_fitted | is_scored]
    shares = (np.arange(STEPS_AN_EPISODE) + 0.5) / STEPS_AN_EPISODE
    rows = (starts[:, None] + shares * (stops - starts)[:, None]).astype(int).ravel()
    levels, labels = np.unique(steps["levels"][rows], return_inverse=True)
    fitted = steps["repeats"][rows] < FITTED_EPISODES
    found = {name: _accuracy(steps[name][rows].astype(float), labels, fitted) for name in PROBED}
    return {**found, "chance": 1 / len(levels), "episodes": int(is_scored.sum())}


def _accuracy(points: np.ndarray, labels: np.ndarray, fitted: np.ndarray) -> float:
    """Of linear discriminant analysis, which has one solution and nothing to tune."""
    spread = points[fitted].std(axis=0)
    points = (points - points[fitted].mean(axis=0)) / np.where(spread > 0, spread, 1)
    means = np.array([points[fitted & (labels == k)].mean(axis=0) for k in range(labels.max() + 1)])
    within = (points - means[labels])[fitted]
    covariance = within.T @ within / len(within) + SHRINKAGE * np.eye(points.shape[1])
    weights = np.linalg.solve(covariance, means.T)
    scores = points[~fitted] @ weights - 0.5 * np.sum(means.T * weights, axis=0)
    return float(np.mean(scores.argmax(axis=1) == labels[~fitted]))
