"""An auxiliary loss: an adversary that keeps the owning head's identity out of the belief.

python -m iape.experiments.train --env maze --loss examples/adversary.py:loss --loss.beta 0.1
"""

import flax.linen as nn
import jax
import optax
from jax import Array
from jax.lax import stop_gradient

from iape.losses import BUILT_IN, Loss, LossSettings, Outputs, Trajectory


class Guesser(nn.Module):
    @nn.compact
    def __call__(self, beliefs: Array, heads: int) -> Array:
        return nn.Dense(heads)(nn.relu(nn.Dense(32)(beliefs)))


def with_adversary(
    outputs: Outputs,
    trajectory: Trajectory,
    settings: LossSettings,
    *,
    module: Guesser,
    key: Array,
    beta: float = 0.1,
    noise: float = 0.05,
) -> tuple[Array, dict]:
    total, metrics = BUILT_IN["iape"].function(outputs, trajectory, settings)
    beliefs = outputs.beliefs[:-1]
    # The same numbers, with the gradient turned round: the guesser learns, and the belief resists.
    beliefs = stop_gradient(beliefs) - beta * (beliefs - stop_gradient(beliefs))
    beliefs += noise * jax.random.normal(key, beliefs.shape)
    guesses = module(beliefs, heads=outputs.values.shape[-1])
    error = optax.softmax_cross_entropy_with_integer_labels(guesses, trajectory.heads).mean()
    right = (guesses.argmax(axis=-1) == trajectory.heads).mean()
    return total + error, {**metrics, "adversary_accuracy": right}


loss = Loss(with_adversary, module=Guesser())
