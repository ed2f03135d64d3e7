"""Splits a gap in two: what new looks cost, and what new layouts cost."""

import copy
from typing import Any

import numpy as np

from iape.environment import Levels
from iape.errors import InputError
from iape.evaluation.episodes import jobs_for
from iape.evaluation.stage import Stage
from iape.games.engine.game import Game
from iape.storage.results import LOOK_SPLITS, Rows


def check_has_looks(stage: Stage) -> None:
    if not isinstance(stage.env, Game):
        raise InputError(f"--looks is for the 16 games, and not for --env {stage.settings.env}")


def look_rows(stage: Stage, platform: str, greedy: bool) -> Rows:
    """The training levels in the test levels' looks, and the test levels in the training ones'.

    Episodes have the random keys of the usual evaluation, so they differ from it only in the look.
    """
    settings, train, test = stage.settings, stage.settings.train_range, stage.settings.test_range
    rows = []
    for split, levels, looks in zip(LOOK_SPLITS, (train, test), (test, train), strict=True):
        jobs = jobs_for(levels.numbers(), settings.episodes)
        own = stage._replace(env=_in_looks(stage.env, levels, looks))
        evaluator = own.evaluator(len(jobs.levels), platform, greedy)
        returns = evaluator.play(stage.agent.variables, jobs, settings.seed).returns
        mean = float(np.mean(returns, dtype=np.float64))
        rows.append({"split": split, "mean_return": mean, "episodes": len(returns)})
    return rows


def _in_looks(game: Any, levels: Levels, looks: Levels) -> Game:
    twin = copy.copy(game)
    twin.reset = lambda level: game.reset(
        level, game.look_of(looks.start + (level - levels.start) % looks.size)
    )
    return twin
