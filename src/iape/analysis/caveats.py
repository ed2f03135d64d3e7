"""What a mean over episodes would hide."""

import numpy as np

from iape.envs.games import GAMES


def about_episodes(
    env: str, split: str, lengths: np.ndarray, truncated: np.ndarray, max_steps: int
) -> list[str]:
    notes, total = [], len(lengths)
    if cut := np.sum((truncated == 1) & (lengths >= max_steps)):
        notes.append(
            f"{cut} of the {total} {split} episodes were cut off at --max-episode-steps "
            f"{max_steps}, so their returns are incomplete"
        )
    # In our own games, an episode that short was won.
    if 0 < (instant := np.sum(lengths == 1)) < total and env not in GAMES:
        notes.append(f"{instant} of the {total} {split} episodes ended on their first step")
    return notes


def about_successes(successes: np.ndarray) -> list[str]:
    if 0 < (silent := np.isnan(successes).sum()) < len(successes):
        return [
            f"{silent} of the {len(successes)} episodes had no is_success, and count as failures"
        ]
    return []
