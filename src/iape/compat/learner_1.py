"""The learner of formats 1 and 2, which their runs go on with. docs/runs.md lists its faults.

Where it differs by one line, that line reads `learner_version`.
"""

from typing import Any

from jax import Array

from iape.envs.samplers import LevelReplay


class WholeEpisodeReplay(LevelReplay):
    def _scored_after(self, done: Array) -> Array:
        return done


def sampler_as_begun(sampler: Any, learner_version: int) -> Any:
    return WholeEpisodeReplay if sampler is LevelReplay and learner_version == 1 else sampler
