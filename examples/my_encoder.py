"""An encoder of your own: floats [N, *shape] -> features [N, F].

python -m iape.experiments.train --encoder examples/my_encoder.py:Wide --encoder.width 128
"""

import flax.linen as nn
from jax import Array


class Wide(nn.Module):
    width: int = 64

    @nn.compact
    def __call__(self, observations: Array) -> Array:
        flat = observations.reshape(len(observations), -1)
        return nn.gelu(nn.LayerNorm()(nn.Dense(self.width)(flat)))
