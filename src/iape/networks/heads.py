"""M dense layers on one belief, as one set of stacked weights."""

import flax.linen as nn
from jax import Array


class Heads(nn.Module):
    """[..., F] -> [..., M, outputs].

    With `own_scale`, each head is a shared layer plus that multiple of its own: not in the paper.
    """

    count: int
    outputs: int
    initial_scale: float
    own_scale: float | None = None
    start_equal: bool = False

    @nn.compact
    def __call__(self, beliefs: Array) -> Array:
        initial = nn.initializers.variance_scaling(self.initial_scale**2, "fan_in", "normal")
        stacked = nn.vmap(
            nn.Dense,
            variable_axes={"params": 0},
            split_rngs={"params": not self.start_equal},
            in_axes=None,
            out_axes=-2,
            axis_size=self.count,
        )
        own = stacked(self.outputs, kernel_init=initial, name="own")(beliefs)
        if self.own_scale is None:
            return own
        shared = nn.Dense(self.outputs, kernel_init=initial, name="shared")(beliefs)
        return shared[..., None, :] + self.own_scale * own
