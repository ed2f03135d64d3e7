"""The loss interface, the parts that losses share, and the built-in losses."""

from iape.losses import iape, leep, ppo, vtrace
from iape.losses.interface import Loss, LossSettings, Metrics, Trajectory
from iape.losses.owned import actor_critic, normalised, owned, per_sequence
from iape.networks import Outputs

BUILT_IN = {"iape": iape.LOSS, "vtrace": vtrace.LOSS, "ppo": ppo.LOSS, "leep": leep.LOSS}

__all__ = [
    "Loss",
    "LossSettings",
    "Metrics",
    "Outputs",
    "Trajectory",
    "actor_critic",
    "normalised",
    "owned",
    "per_sequence",
]
