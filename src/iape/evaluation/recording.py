"""Every step of an agent's episodes, and the probe that reads them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import psutil

from iape.analysis import probe
from iape.config.settings import Settings
from iape.envs.batching import size_in_bytes
from iape.errors import InputError
from iape.evaluation.episodes import LAST, Jobs, Rows, jobs_for
from iape.hardware.limits import host_bytes

OF_PLAY: tuple[str, ...] = ("observations", "actions")
RECORDED = (*OF_PLAY, "logits", "values", "features", "beliefs")
COPIES = 3  # As they arrive, joined, and in order.
BYTES_TO_PLAY = 3e8  # For the compiler, and a segment's steps.
Play = Callable[..., Any]  # From jobs, what to keep and who watches.


def steps_of(play: Play, jobs: Jobs, keeps: tuple[str, ...] = RECORDED) -> dict[str, np.ndarray]:
    """One row a step, episode after episode."""
    pieces: list[Rows] = []
    room = limit = (
        max(0, host_bytes() - psutil.Process().memory_info().rss - BYTES_TO_PLAY) / COPIES
    )

    def watch(rows: Rows) -> None:
        nonlocal room
        pieces.append(rows)
        if (room := room - size_in_bytes(rows)) < 0:
            raise InputError(
                f"the recording passes the {limit / 1e9:,.1f} GB that fit: record fewer --levels"
            )

    play(jobs, keeps, watch)
    order = np.argsort(np.concatenate([rows.pop("jobs") for rows in pieces]), kind="stable")
    return {name: np.concatenate([rows[name] for rows in pieces])[order] for name in pieces[0]}


def in_order(pieces: list[Rows]) -> Rows:
    names = dict.fromkeys(name for piece in pieces for name in piece)
    return {name: np.concatenate([own[name] for own in pieces if name in own]) for name in names}


def with_last(keeps: tuple[str, ...]) -> tuple[str, ...]:
    """And what each episode ends on."""
    return *keeps, *(LAST + name for name in keeps if name in ("observations", "pixels"))


def probe_rows(play: Play, settings: Settings) -> list[dict[str, Any]]:
    """On as many training levels as test levels, so that chance is the same."""
    count = min(probe.LEVELS, settings.train_levels, settings.test_levels)
    rows = []
    for split in ("train", "test"):
        jobs = jobs_for(
            settings.ranges[split].numbers()[:count], probe.FITTED_EPISODES + probe.SCORED_EPISODES
        )
        rows.append({"split": split, **probe.probe_accuracies(steps_of(play, jobs, probe.PROBED))})
    return rows
