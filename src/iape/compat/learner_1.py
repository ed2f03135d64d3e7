"""The learner of formats 1 and 2, which their runs go on with. docs/runs.md lists its faults."""

from typing import Any, NamedTuple

from jax import Array

from iape.envs.samplers import LevelReplay


class Corrections(NamedTuple):
    """What later learners do and learner 1 did not. `losses/owned.py` has one more."""

    decays_outside_muon: bool
    spares_frozen_weights: bool
    ignores_constant_entries: bool


def corrections(learner_version: int) -> Corrections:
    return Corrections(*[learner_version > 1] * len(Corrections._fields))


class WholeEpisodeReplay(LevelReplay):
    def _scored_after(self, done: Array) -> Array:
        return done


def sampler_as_begun(sampler: Any, learner_version: int) -> Any:
    return WholeEpisodeReplay if sampler is LevelReplay and learner_version == 1 else sampler
