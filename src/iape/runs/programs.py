"""Compiled programs, kept for runs that differ only in their seed and in numbers such as rates."""

import json
from typing import NamedTuple

import jax

from iape.envs.batching import size_in_bytes
from iape.evaluation import scoring
from iape.evaluation.episodes import Evaluator
from iape.hardware.sharding import Layout
from iape.runs.build import Experiment
from iape.storage.config import Config
from iape.training.drivers import Driver

MOST_KEPT, MOST_KEPT_BYTES = 16, 256e6


class Program(NamedTuple):
    driver: Driver
    evaluator: Evaluator


class Programs:
    """For runs on one platform, with one folder of images."""

    def __init__(self) -> None:
        self._kept: dict[str, Program] = {}

    def get(self, experiment: Experiment, config: Config, layout: Layout) -> Program:
        rates = experiment.rates._asdict().items()
        values = experiment.settings.values() | {k: v is None for k, v in rates} | {"seed": None}
        if not experiment.plan.loss.is_built_in:
            values |= vars(experiment.plan.loss.settings)
        shaping = config.fingerprints, config.observation_spec, config.format_1_repeats
        key = json.dumps([values, shaping, config.env_version], sort_keys=True, default=str)
        if key not in self._kept:
            tables = [program.driver.tables for program in self._kept.values()]
            if len(tables) >= MOST_KEPT or size_in_bytes(tables) > MOST_KEPT_BYTES:
                self._kept.clear()
                jax.clear_caches()
            self._kept[key] = _make(experiment, config, layout)
        return self._kept[key]


def _make(experiment: Experiment, config: Config, layout: Layout) -> Program:
    settings, plan = experiment.settings, experiment.plan
    episodes = settings.episodes * sum(levels.size for levels in settings.ranges.values())
    agent = experiment.env, plan.network, plan.loss.hooks.evaluate
    evaluator = scoring.make_evaluator(
        settings, config, *agent, episodes, layout.devices[0].platform
    )
    return Program(experiment.driver(layout), evaluator)
