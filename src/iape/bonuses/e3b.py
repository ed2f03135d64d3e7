"""Elliptical episodic bonuses, after Henaff et al. 2022."""

from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
import optax
from jax import Array

from iape import scaling
from iape.errors import InputError


class Elliptical(nn.Module):
    """Pays f' C^-1 f over its running deviation, where C is `ridge` plus the episode's f f' so far.

    The features f are its own, and are learned by telling the action from two observations.
    """

    num_actions: int
    size: int = 16
    units: int = 64
    ridge: float = 0.1

    pays_first_step: ClassVar[bool] = False  # As in its authors' program.

    def setup(self) -> None:
        if min(self.size, self.units, self.ridge) <= 0:
            raise InputError("--bonus.size, --bonus.units and --bonus.ridge must be positive")
        self.embed = nn.Sequential(
            [nn.Dense(self.units), nn.LayerNorm(), nn.relu, nn.Dense(self.size)]
        )
        self.guess = nn.Sequential([nn.Dense(self.units), nn.relu, nn.Dense(self.num_actions)])
        self.moments = self.variable("statistics", "moments", scaling.first_moments)

    def initialize_carry(self, key: Array, shape: tuple[int, ...]) -> Array:
        return jnp.tile(jnp.eye(self.size) / self.ridge, (shape[0], 1, 1))

    def __call__(self, inverse: Array, observations: Array, features: Array) -> tuple[Array, Array]:
        own = self._features(observations)
        towards = jnp.einsum("bij,bj->bi", inverse, own)
        # Rounding can take it just below 0.
        bonus = jnp.maximum(jnp.sum(own * towards, axis=1), 0)
        inverse -= towards[:, :, None] * towards[:, None] / (1 + bonus)[:, None, None]
        if not self.is_initializing():
            self.moments.value = scaling.with_samples(self.moments.value, bonus)
        return inverse, scaling.over_deviation(bonus, self.moments.value["variance"])

    def loss(self, observations: Array, actions: Array, next_obs: Array) -> Array:
        both = jnp.concatenate([self._features(observations), self._features(next_obs)], axis=1)
        return optax.softmax_cross_entropy_with_integer_labels(self.guess(both), actions).mean()

    def _features(self, observations: Array) -> Array:
        flat = observations.reshape(len(observations), -1).astype(float)
        return self.embed(flat / 255 if observations.dtype == jnp.uint8 else flat)
