"""IAPE with a penalty that pulls each head towards the consensus. With --loss.pull 0 it is IAPE.

python -m iape.experiments.train --loss examples/my_loss.py:loss
"""

import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from iape import ensemble
from iape.losses import BUILT_IN, LossSettings, Outputs, Trajectory


def loss(
    outputs: Outputs, trajectory: Trajectory, settings: LossSettings, pull: float = 0.1
) -> tuple[Array, dict]:
    total, metrics = BUILT_IN["iape"].function(outputs, trajectory, settings)
    owner = ensemble.owner(outputs.logits, trajectory.heads)
    consensus = stop_gradient(ensemble.consensus(outputs.logits))
    distance = jnp.sum(jnp.exp(consensus) * (consensus - owner), axis=-1).mean()
    return total + pull * distance, {**metrics, "consensus_kl": distance}
