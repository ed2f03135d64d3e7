"""Tiny environments whose values are known."""

import jax.numpy as jnp

from iape.environment import Environment, HostEnvironment
from iape.envs.batching import DeviceBatch
from iape.envs.player import DeviceAsHostBatch, DevicePlayer
from iape.observations import ObservationSpec


class Recall(Environment):
    """Shows the level's parity at the first of three steps, and pays 1 for naming it last."""

    num_actions = 2
    spec = ObservationSpec((4,), "float32")
    success_return = 1.0

    def reset(self, level):
        return jnp.asarray(level) % 2, jnp.int32(0)

    def step(self, state, action):
        cue, time = state
        return (cue, time + 1), ((time == 2) & (action == cue)).astype(float), time == 2

    def observe(self, state):
        cue, time = state
        return jnp.append(jnp.arange(3) == time, (time == 0) * (2 * cue - 1)).astype(float)


class Countdown(Environment):
    """Level n lasts 1 + n % 3 steps, and its last pays n. It shows the level and the time."""

    num_actions = 2
    spec = ObservationSpec((2,), "float32")

    def reset(self, level):
        return jnp.asarray(level), jnp.int32(0)

    def step(self, state, action):
        level, time = state
        done = time >= level % 3
        return (level, time + 1), (done * level).astype(float), done

    def observe(self, state):
        return jnp.array(state, float)


class OnHost(HostEnvironment):
    engine = "iape"

    def __init__(self, env, key=None):
        self.env, self.key, self.spec, self.num_actions = env, key, env.spec, env.num_actions
        self.seeds = []

    def player(self):
        return DevicePlayer(self.env)

    def batch(self, size, levels, seed):
        self.seeds.append(seed.generate_state(1)[0])
        return DeviceAsHostBatch(DeviceBatch(self.env, size, levels, shows_last=True), self.key)
