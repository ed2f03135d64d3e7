"""The measurements of the paper's appendix A.5, level by level."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import rel_entr


def time_averaged_policies(policy_sums: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The mean policy over all steps on each level: [levels, K, A], [levels, K] -> [levels, A].

    A long episode counts for more than a short one.
    """
    return policy_sums.sum(axis=1, dtype=np.float64) / lengths.sum(axis=1, keepdims=True)


def solving_times(
    levels: np.ndarray, lengths: np.ndarray, successes: np.ndarray
) -> dict[int, float]:
    """For each level that was solved, the mean length of its successful episodes."""
    solved = successes == 1
    numbers, groups = np.unique(levels[solved], return_inverse=True)
    means = np.bincount(groups, lengths[solved]) / np.bincount(groups)
    return dict(zip(numbers.tolist(), means.tolist(), strict=True))


def time_to_reward(times: Mapping[int, float], base_times: Mapping[int, float]) -> np.ndarray:
    """For each level that both agents solve, this agent's time less base's. Positive is slower."""
    return np.array(
        [times[level] - base_times[level] for level in sorted(times) if level in base_times]
    )


def kl_to_infinite(
    policies: Mapping[int, np.ndarray], infinite_policies: Mapping[int, np.ndarray]
) -> np.ndarray:
    """For each level, KL(infinite's time-averaged policy || this agent's), in nats."""
    shared = [level for level in sorted(policies) if level in infinite_policies]
    return np.array([rel_entr(infinite_policies[level], policies[level]).sum() for level in shared])


def returns_by_ownership(
    head: int, num_heads: int, levels: np.ndarray, returns: np.ndarray
) -> tuple[float, float]:
    """A head's mean return on its own training levels, and on the other heads'."""
    own = levels % num_heads == head
    return tuple(float(returns[m].mean()) if m.any() else np.nan for m in (own, ~own))  # type: ignore[return-value]


def normalised(returns: ArrayLike, score_range: Any) -> np.ndarray:
    low, high = score_range
    return (np.asarray(returns) - low) / (high - low)
