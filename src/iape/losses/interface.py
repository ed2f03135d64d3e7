"""What a loss is given, and what it returns.

The time convention, for the whole package: step t holds what the agent saw, the action it took,
and the reward and ending that followed. Its level is the one that the action was taken in.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import flax.linen as nn
from jax import Array

from iape import ensemble

Metrics = dict[str, Array]


class Trajectory(NamedTuple):
    """Arrays of [T, B]: time, then sequence."""

    actions: Array
    # What the learner is paid: with any bonus and scaling, and at a truncated step with the
    # discounted value of the episode's last observation.
    rewards: Array
    done: Array  # The episode ended with this step, for whatever reason.
    truncated: Array  # It ended only because the environment cut it short.
    levels: Array
    heads: Array  # The head that owns the level.
    behaviour_log_probs: Array  # Of the action, under the policy that acted.
    behaviour_values: Array  # The owning head's value when the action was taken.
    prepared: Any = None  # What the loss's `prepare` hook returned.
    observations: Any = None  # [T, B, *shape], as the environment gave them, after any cutout.


@dataclass(frozen=True)
class LossSettings:
    """The run's settings of the same names."""

    gamma: float = 0.99
    n: int = 256
    w_min: float = 0.5
    w_max: float = 2.0
    value_weight: float = 0.5
    entropy_weight: float = 0.0
    vtrace_clip: float = 1.0
    gae_lambda: float = 0.95
    ppo_clip: float = 0.2
    leep_weight: float = 0.1
    value_clip: float = 0.0
    advantages: str = "auto"
    advantage_floor: float = 0.0
    control_variate: bool = False


@dataclass(frozen=True)
class Loss:
    """A loss function with its hooks. A bare function counts as `Loss(function)`.

    function: gets logits [T, B, M, A] and values [T+1, B, M]; returns a scalar and named scalars.
        It gets `key`, `module` and `forward` if it has arguments of those names.
    act, evaluate: the policies that collect data and that are evaluated (see `iape.ensemble`).
    prepare: runs once a rollout on the trajectory, the value [B] after its last step and the
        settings. It returns arrays of [T, B, ...], which arrive as `trajectory.prepared`.
        It too can ask for `key` and `module`, and for `final_observations`.
    passes: the default number of passes over a rollout.
    module: a Flax module that is trained and saved with the agent.
    stepwise: whether the function treats each step on its own, so that steps may be shuffled.
    critic: a Flax module from observations to values [N], in place of the value heads. It is
        trained apart, on GAE's targets, in `critic_passes` passes.
    """

    function: Callable[..., Any]
    act: ensemble.Policy = ensemble.consensus
    evaluate: ensemble.Policy = ensemble.consensus
    prepare: Callable[..., Any] | None = None
    passes: int = 1
    module: nn.Module | None = None
    stepwise: bool = False
    critic: nn.Module | None = None
    critic_passes: int = 1

    def __getstate__(self) -> dict[str, Any]:
        """A loss is identified by this, so hooks that came later count only where they are used."""
        later = () if self.critic is not None else ("critic", "critic_passes")
        return {name: value for name, value in vars(self).items() if name not in later}
