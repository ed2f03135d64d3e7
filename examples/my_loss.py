"""IAPE with a penalty that pulls each head towards the consensus.

python -m iape.experiments.train --loss examples/my_loss.py:loss
"""

import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from iape import ensemble, returns
from iape.losses import LossSettings, Outputs, Trajectory, actor_critic, owned, per_sequence

PULL = 0.1


def loss(outputs: Outputs, trajectory: Trajectory, settings: LossSettings) -> tuple[Array, dict]:
    view = owned(outputs, trajectory, settings)
    bounds = {"n": settings.n, "w_min": settings.w_min, "w_max": settings.w_max}
    targets = per_sequence(returns.clipped_iw_returns, *view.sequences, **bounds)
    advantages = per_sequence(returns.iw_advantages, *view.sequences, targets)
    total, metrics = actor_critic(view, -advantages * view.log_probs, targets, settings)

    consensus = stop_gradient(ensemble.consensus(outputs.logits))
    distance = view.mean(jnp.sum(jnp.exp(consensus) * (consensus - view.policy), axis=-1))
    return total + PULL * distance, {**metrics, "consensus_kl": distance}
