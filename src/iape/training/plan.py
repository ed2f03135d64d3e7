"""What a training step is told: a plan that is compiled in, and rates that are passed to it."""

import dataclasses
from collections import namedtuple
from dataclasses import dataclass
from typing import Any

from iape import ensemble
from iape.bonuses.interface import BONUS_NAME, BoundBonus
from iape.config.fields import DECLARED, TRACED
from iape.config.settings import Settings
from iape.envs.samplers import Sampler
from iape.losses.calling import BoundLoss
from iape.networks import Network
from iape.networks.network import CRITIC


@dataclass(frozen=True)
class Plan:
    network: Network
    loss: BoundLoss
    policy: ensemble.Policy  # The one that acts.
    sampler: Sampler
    bonus: BoundBonus | None
    truncates: bool  # Whether the environment may cut an episode short.
    settings: Settings  # Those that are traced must be read from the rates.

    @property
    def passes(self) -> int:
        return self.settings.passes or self.loss.hooks.passes

    @property
    def trained_apart(self) -> dict[str, int]:
        """The parts that have an optimiser of their own, and their passes over a rollout."""
        critic = {CRITIC: self.loss.hooks.critic_passes} if self.network.critic else {}
        return critic | ({BONUS_NAME: 1} if self.bonus and self.bonus.trains else {})


Rates = Any  # A named tuple of the traced settings.
_RATES: Any = namedtuple("_RATES", TRACED)  # type: ignore[misc]


def rates_of(settings: Settings) -> Rates:
    """The traced settings, as one pytree of arguments. A switch that is 0 is None."""
    values = {name: float(getattr(settings, name)) for name in TRACED}
    return _RATES(**{k: v or None if DECLARED[k].is_switch else v for k, v in values.items()})


def loss_at(loss: BoundLoss, rates: Rates) -> BoundLoss:
    """A user's loss keeps its plain floats, since it may branch on them."""
    if not loss.is_built_in:
        return loss
    known = vars(loss.settings)
    own = {k: v for k, v in rates._asdict().items() if k in known and v is not None}
    return dataclasses.replace(loss, settings=dataclasses.replace(loss.settings, **own))
