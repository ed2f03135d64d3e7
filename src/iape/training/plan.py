"""What a training step is told: a plan that is compiled in, and rates that are passed to it."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple

from iape import ensemble
from iape.bonuses.interface import BONUS_NAME, BoundBonus
from iape.environment import Levels
from iape.envs.samplers import Sampler
from iape.losses.calling import BoundLoss
from iape.networks import Network
from iape.networks.network import CRITIC

SWITCHES = ("l2", "novelty_bonus", "value_clip")


@dataclass(frozen=True)
class Plan:
    network: Network
    loss: BoundLoss
    policy: ensemble.Policy  # The one that acts.
    sampler: Sampler
    bonus: BoundBonus | None
    truncates: bool  # Whether the environment may cut an episode short.
    # The rest are the run's settings of the same names.
    train_range: Levels
    num_envs: int
    rollout: int
    iterations: int
    minibatch: int
    passes: int
    shuffle_steps: bool
    cutout: bool
    scale_rewards: bool
    reward_gamma: float | None
    optimizer: str
    anneal: bool
    slow_heads: bool

    @property
    def trained_apart(self) -> dict[str, int]:
        """The parts that have an optimiser of their own, and their passes over a rollout."""
        critic = {CRITIC: self.loss.hooks.critic_passes} if self.network.critic else {}
        return critic | ({BONUS_NAME: 1} if self.bonus and self.bonus.trains else {})


class Rates(NamedTuple):
    """The settings of these names. As one pytree of arguments, they let a sweep compile once.

    A switch that is 0 is None here, and its work is left out of the program.
    """

    learning_rate: Any
    muon_rate: Any
    adam_epsilon: Any
    max_grad_norm: Any
    l2: Any
    novelty_bonus: Any
    bonus_weight: Any
    reward_scale: Any
    gamma: Any
    gae_lambda: Any
    w_min: Any
    w_max: Any
    value_weight: Any
    entropy_weight: Any
    advantage_floor: Any
    vtrace_clip: Any
    ppo_clip: Any
    value_clip: Any
    leep_weight: Any


def rates_of(settings: Any) -> Rates:
    values = {name: float(getattr(settings, name)) for name in Rates._fields}
    return Rates(**values | {name: values[name] or None for name in SWITCHES})


def loss_at(loss: BoundLoss, rates: Rates) -> BoundLoss:
    """A user's loss keeps its plain floats, since it may branch on them."""
    if not loss.is_built_in:
        return loss
    known = vars(loss.settings)
    own = {k: v for k, v in rates._asdict().items() if k in known and v is not None}
    return dataclasses.replace(loss, settings=dataclasses.replace(loss.settings, **own))
