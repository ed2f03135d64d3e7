"""LEEP (Ghosh et al. 2021): PPO for the owning head, pulled towards the heads' link.

Unlike theirs, these heads share one belief and own disjoint levels.
"""

import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from iape import ensemble
from iape.losses.interface import Loss, LossSettings, Metrics, Trajectory
from iape.losses.owned import owned
from iape.losses.ppo import PASSES, ppo, prepare
from iape.networks import Outputs


def leep(outputs: Outputs, trajectory: Trajectory, settings: LossSettings) -> tuple[Array, Metrics]:
    total, metrics = ppo(outputs, trajectory, settings)
    view = owned(outputs, trajectory, settings)
    link = stop_gradient(ensemble.link(outputs.logits))
    divergence = view.mean(jnp.sum(jnp.exp(view.policy) * (view.policy - link), axis=-1))
    return total + settings.leep_weight * divergence, {**metrics, "link_kl": divergence}


LOSS = Loss(
    leep, act=ensemble.owner, evaluate=ensemble.link, prepare=prepare, passes=PASSES, stepwise=True
)
