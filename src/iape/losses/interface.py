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
from iape.parts.declare import MAX_STEPS, SHARE, setting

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
    """Those of a run's settings that a loss is given. The defaults are Table 3's."""

    gamma: float = setting(0.99, "The discount.", **SHARE, traced=True)
    n: int = setting(256, "Steps before the target bootstraps, in Eq. 31.", most=MAX_STEPS)
    w_min: float = setting(0.5, "The lower bound on an importance weight.", **SHARE, traced=True)
    w_max: float = setting(
        2.0, "The upper bound on an importance weight.", least=1, is_bound=True, traced=True
    )
    value_weight: float = setting(
        0.5, "The weight of the squared value error.", least=0, traced=True
    )
    entropy_weight: float = setting(0.0, "The weight of the entropy bonus.", least=0, traced=True)
    vtrace_clip: float = setting(
        1.0, "For vtrace: the bound on each ratio; by default --heads.", is_bound=True, traced=True
    )
    gae_lambda: float = setting(0.95, "For ppo, leep and plr: GAE's lambda.", **SHARE, traced=True)
    ppo_clip: float = setting(
        0.2, "For ppo and leep: how far the ratio may move from 1.", is_bound=True, traced=True
    )
    leep_weight: float = setting(
        0.1, "For leep: the weight of KL(head || link).", least=0, traced=True
    )
    value_clip: float = setting(
        0.0, "For ppo and leep: the same for the value; 0 is off.", least=0, is_switch=True
    )
    advantages: str = setting(
        "auto",
        "Whether to normalise them within a minibatch; auto does for ppo and leep alone.",
        choices=("auto", "raw", "normalised"),
    )
    advantage_floor: float = setting(
        0.0,
        "Normalising divides them by at least this, so that noise stays small.",
        least=0,
        traced=True,
    )
    control_variate: bool = setting(
        False, "Let Eq. 31's weights multiply differences of values, and not whole ones."
    )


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
