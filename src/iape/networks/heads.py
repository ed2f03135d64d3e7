"""M dense layers on one belief, as one set of stacked weights."""

import flax.linen as nn
from jax import Array
from jax.nn.initializers import Initializer, orthogonal, variance_scaling

# For the policy and for the value.
HEAD_INITS: dict[str, tuple[Initializer, ...]] = {
    # Little gradient reaches the shared layers until such heads have grown.
    "small": tuple(variance_scaling(scale**2, "fan_in", "normal") for scale in (0.01, 0.1)),
    "full": (variance_scaling(1.0, "fan_in", "normal"),) * 2,
    # Within 1 / sqrt(inputs), as in the authors' program.
    "uniform": (variance_scaling(1 / 3, "fan_in", "uniform"),) * 2,
    "orthogonal": (orthogonal(0.01), orthogonal(1.0)),  # As in OpenAI's PPO.
}


class Heads(nn.Module):
    """[..., F] -> [..., M, outputs].

    With `own_scale`, each head is a shared layer plus that multiple of its own: not in the paper.
    """

    count: int
    outputs: int
    kernel_init: Initializer
    own_scale: float | None = None
    start_equal: bool = False

    @nn.compact
    def __call__(self, beliefs: Array) -> Array:
        stacked = nn.vmap(
            nn.Dense,
            variable_axes={"params": 0},
            split_rngs={"params": not self.start_equal},
            in_axes=None,
            out_axes=-2,
            axis_size=self.count,
        )
        own = stacked(self.outputs, kernel_init=self.kernel_init, name="own")(beliefs)
        if self.own_scale is None:
            return own
        shared = nn.Dense(self.outputs, kernel_init=self.kernel_init, name="shared")(beliefs)
        return shared[..., None, :] + self.own_scale * own
