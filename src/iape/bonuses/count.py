"""Pays 1 the first time that an episode sees an observation."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.errors import InputError

MAX_BITS = 2**20
EARLY_STEPS = 1000  # Of each game.
GOLDEN = np.uint32(0x9E3779B1)


class Count(nn.Module):
    """Observations are hashed into `bits` bits. A new one is missed if its bit is already set.

    Where things move by themselves, every step is new, and the bonus only pays for staying alive.
    So it is multiplied by (1 - p) ** `damping`, where p is the share of new steps in random play.
    """

    bits: int = 4096
    damping: float = 0.0

    @property
    def random_steps(self) -> int:
        """An agent's first habits, such as pushing at a wall, would make p a matter of luck."""
        return EARLY_STEPS if self.damping else 0

    def initialize_carry(self, key: Array, shape: tuple[int, ...]) -> Array:
        if not 1 <= self.bits <= MAX_BITS:
            raise InputError(f"--bonus.bits {self.bits} must be from 1 to {MAX_BITS:,}")
        if self.damping < 0:
            raise InputError(f"--bonus.damping {self.damping} must be at least 0")
        return jnp.zeros((shape[0], -(-self.bits // 32)), jnp.uint32)

    @nn.compact
    def __call__(self, seen: Array, observations: Array, features: Array) -> tuple[Array, Array]:
        word, bit = jnp.divmod(_hash(observations.reshape(len(seen), -1)) % self.bits, 32)
        own = jnp.where(np.arange(seen.shape[1]) == word[:, None], 1 << bit[:, None], 0)
        new = jnp.any(own & ~seen, axis=1).astype(float)
        if not self.damping:
            return seen | own, new
        steps, share = (
            self.variable("statistics", name, jnp.zeros, ()) for name in ("steps", "share")
        )
        if not self.is_initializing():
            is_early = steps.value < EARLY_STEPS
            steps.value += is_early
            share.value += is_early * (new.mean() - share.value) / steps.value
        return seen | own, new * (1 - share.value) ** self.damping


def _hash(rows: Array) -> Array:
    if jnp.issubdtype(rows.dtype, jnp.floating):
        # 0 and -0 are one value. A float's low bits are often all 0, so it is mixed first.
        rows = jnp.where(rows == 0, 0.0, rows.astype(jnp.float32))
        rows = _mixed(jax.lax.bitcast_convert_type(rows, jnp.uint32))
    factors = np.random.RandomState(0).randint(2**32, size=rows.shape[1], dtype=np.uint32) | 1
    return _mixed(_mixed(jnp.sum(rows.astype(jnp.uint32) * factors, axis=1)))


def _mixed(words: Array) -> Array:
    words = (words ^ words >> 16) * GOLDEN
    return words ^ words >> 15
