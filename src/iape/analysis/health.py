"""Tells from a run's log whether its learning has broken down."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

MARGIN = 2  # A sound critic overshoots a little.
FIRST_SIZES = 10  # Before any reward, the values wander, as when BatchNorm's statistics lag.
PARTS, LEAST_EPISODES, LEAST_DEVIATIONS = 10, 50, 8
Row = dict[str, Any]


class ValueBound(NamedTuple):
    """What the log has shown so far."""

    largest_reward: float = 0.0
    first_size: float | None = None  # Of the values, which start where their weights put them.

    def after(self, rows: Iterable[Row]) -> "ValueBound":
        largest, first = self
        for row in (row for row in rows if "value_size" in row):
            largest = max(largest, row.get("largest_reward", 0.0))
            first = first or max(row["value_size"], 1.0)
        return ValueBound(largest, first)

    def why_passed(self, row: Row, gamma: float) -> str | None:
        """No return is larger than that of the largest reward at every step."""
        allowed = self.largest_reward / max(1 - gamma, 1 / row["step"])
        if self.first_size is None:
            return None
        if row.get("value_size", 0) <= MARGIN * allowed + FIRST_SIZES * self.first_size:
            return None
        return (
            f"the values have diverged by step {row['step']}: their mean size is "
            f"{row['value_size']:.3g}, and rewards of up to {self.largest_reward:.3g} allow at "
            f"most {allowed:.3g}"
        )


def about_collapse(rows: list[Row], steps: int) -> list[str]:
    """Whether the last tenth of training lost over half of what the best tenth had gained."""
    rows = [row for row in rows if row["step"] <= steps and "episode_return" in row]
    if len(rows) < 2 * PARTS:
        return []
    returns, counts = (np.array([row[k] for row in rows]) for k in ("episode_return", "episodes"))
    parts = np.array_split(np.arange(len(rows)), PARTS)
    means = [np.average(returns[part], weights=counts[part]) for part in parts]
    best = int(np.argmax(means))
    lost, gained = means[best] - means[-1], means[best] - min(returns[0], *means[: best + 1])
    # Neighbouring rows differ mostly by noise.
    noise = np.median(np.abs(np.diff(returns))) / len(parts[-1]) ** 0.5
    if counts[parts[-1]].sum() < LEAST_EPISODES or lost <= max(
        gained / 2, LEAST_DEVIATIONS * noise
    ):
        return []
    return [
        f"training collapsed: its return fell from {means[best]:.3g} around step "
        f"{rows[parts[best][-1]]['step']:,} to {means[-1]:.3g} at the end"
    ]
