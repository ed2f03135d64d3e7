"""Rejax's PPO on one of our games, with our batch and as many weights as our network has."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from gymnax.environments import spaces
from jax import Array
from rejax import PPO
from rejax.networks import DiscretePolicy, VNetwork

from iape.envs.batching import DeviceBatch
from iape.runs.build import Experiment


class Game:
    """In gymnax's form. Like ours, it builds its levels once."""

    def __init__(self, batch: DeviceBatch) -> None:
        self._env, self._count = batch.env, batch.levels.size
        self._starts = jax.device_put(batch.make_tables().starts)

    def action_space(self, _: Any) -> Any:
        return spaces.Discrete(self._env.num_actions)

    def observation_space(self, _: Any) -> Any:
        return spaces.Box(0, 255, self._env.spec.shape, jnp.uint8)

    def reset(self, key: Array, _: Any) -> tuple[Array, Any]:
        state = self._start(key)
        return self._env.observe(state), state

    def step(self, key: Array, state: Any, action: Array, _: Any) -> tuple[Any, ...]:
        state, reward, done = self._env.step(state, action)
        state = jax.tree.map(lambda new, old: jnp.where(done, new, old), self._start(key), state)
        return self._env.observe(state), state, reward, done, {}

    def _start(self, key: Array) -> Any:
        index = jax.random.randint(key, (), 0, self._count)
        return jax.tree.map(lambda kept: kept[index], self._starts)


# Scaled in the network, so that Rejax too stores bytes.
class Actor(DiscretePolicy):
    def _action_dist(self, obs: Array) -> Any:
        return super()._action_dist(obs * (1 / 255))


class Critic(VNetwork):
    def __call__(self, obs: Array) -> Array:
        return super().__call__(obs * (1 / 255))


def make_ppo(experiment: Experiment) -> PPO:
    settings = experiment.settings
    # Its actor and critic cannot share a layer, so each gets half of ours.
    layers = (settings.encoder_units // 2,)
    return PPO(
        env=Game(experiment.loop().batch),
        env_params=None,
        eval_callback=None,
        actor=Actor(experiment.env.num_actions, layers, nn.relu),
        critic=Critic(layers, nn.relu),
        num_envs=settings.num_envs,
        num_steps=settings.rollout,
        num_minibatches=settings.num_envs // settings.minibatch,
        num_epochs=settings.passes,
        learning_rate=settings.learning_rate,
        max_grad_norm=settings.max_grad_norm,
    )


class Trainer:
    def __init__(self, experiment: Experiment) -> None:
        settings, algorithm = experiment.settings, make_ppo(experiment)

        def train(state: Any, count: Array) -> Any:
            return jax.lax.fori_loop(0, count, lambda _, s: algorithm.train_iteration(s), state)

        self._train = jax.jit(train)
        self.state = jax.jit(algorithm.init_state)(jax.random.PRNGKey(settings.seed))

    def advance(self, iterations: int) -> None:
        self.state = jax.block_until_ready(self._train(self.state, iterations))
