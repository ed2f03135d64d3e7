"""Random network distillation, after Burda et al. 2019, as a bonus.

python -m iape.experiments.train --env maze --method ppo --bonus examples/rnd.py:Distillation

The paper gives the bonus a value head of its own, whose return goes on across episodes. Here one
head values both rewards, within an episode. Its networks are convolutional, and these are dense.
"""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient


class Moments(nn.Module):
    """The running mean and deviation of rows, which are saved with the agent."""

    @nn.compact
    def __call__(self, rows: Array, counts: bool) -> tuple[Array, Array]:
        count = self.variable("statistics", "count", jnp.zeros, ())
        mean = self.variable("statistics", "mean", jnp.zeros, rows.shape[1:])
        variance = self.variable("statistics", "variance", jnp.ones, rows.shape[1:])
        if counts and not self.is_initializing():
            count.value += len(rows)
            share, shift = len(rows) / count.value, rows.mean(axis=0) - mean.value
            mean.value += share * shift
            variance.value += share * (rows.var(axis=0) - variance.value + (1 - share) * shift**2)
        return mean.value, jnp.sqrt(variance.value + 1e-8)


class Distillation(nn.Module):
    width: int = 128
    gamma: float = 0.99

    def setup(self) -> None:
        self.target = nn.Sequential([nn.Dense(self.width), nn.relu, nn.Dense(self.width)])
        hidden = [nn.Dense(self.width), nn.relu, nn.Dense(self.width), nn.relu]
        self.predictor = nn.Sequential([*hidden, nn.Dense(self.width)])
        self.of_observations, self.of_returns = Moments(), Moments()

    def initialize_carry(self, key: Array, shape: tuple[int, ...]) -> Array:
        return jnp.zeros(shape[0])

    def __call__(self, returns: Array, observations: Array, features: Array) -> tuple[Array, Array]:
        errors = self._errors(observations, counts=True)
        returns = self.gamma * returns + errors
        return returns, errors / self.of_returns(returns, counts=True)[1]

    def loss(self, observations: Array, actions: Array, next_obs: Array) -> Array:
        return self._errors(next_obs, counts=False).mean()

    def _errors(self, observations: Array, counts: bool) -> Array:
        flat = observations.reshape(len(observations), -1).astype(float)
        mean, deviation = self.of_observations(flat, counts)
        seen = jnp.clip((flat - mean) / deviation, -5, 5)
        return jnp.mean((self.predictor(seen) - stop_gradient(self.target(seen))) ** 2, axis=1)
