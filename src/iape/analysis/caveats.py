"""What a mean over episodes would hide."""

from typing import Any

import numpy as np

from iape.analysis.health import about_collapse
from iape.envs.registry import facts_of
from iape.games import GAMES

MOST_CLIPPED = 0.8


def about_episodes(
    env: str,
    split: str,
    returns: np.ndarray,
    lengths: np.ndarray,
    truncated: np.ndarray,
    max_steps: int,
) -> list[str]:
    notes, total = [], len(lengths)
    if cut := np.sum((truncated == 1) & (lengths >= max_steps)):
        notes.append(
            f"{cut} of the {total} {split} episodes were cut off at --max-episode-steps "
            f"{max_steps}, so their returns are incomplete"
        )
    # In our own games, an episode that short is the level's doing.
    if 0 < (instant := np.sum(lengths == 1)) < total and env not in GAMES:
        notes.append(f"{instant} of the {total} {split} episodes ended on their first step")
    if facts_of(env, "easy").game == "jumper" and (
        doomed := np.sum((lengths == 1) & (returns == 0))
    ):
        notes.append(
            f"{doomed} of the {total} {split} episodes began on a spike, which kills at once, "
            "as in Procgen"
        )
    return notes


def about_successes(successes: np.ndarray) -> list[str]:
    if 0 < (silent := np.isnan(successes).sum()) < len(successes):
        return [
            f"{silent} of the {len(successes)} episodes had no is_success, and count as failures"
        ]
    return []


def about_training(rows: list[dict[str, Any]], steps: int) -> list[str]:
    return about_collapse(rows, steps) + about_clipping(rows, steps)


def about_clipping(rows: list[dict[str, Any]], steps: int) -> list[str]:
    """From the last fifth of the log up to `steps`. Early on, a sound run may clip as much."""
    shares = [row.get("clipped_share", 0) for row in rows if 0.8 * steps < row["step"] <= steps]
    if not shares or np.mean(shares) <= MOST_CLIPPED:
        return []
    return [
        f"{np.mean(shares):.0%} of the importance weights were clipped at the end of training, so "
        "the heads may have diverged from the policy that acts: see head_entropy in the log"
    ]
