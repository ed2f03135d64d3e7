"""What Ninja pays a policy that sees nothing: python examples/blind_policy.py"""

from typing import Any

import jax
import jax.numpy as jnp

import iape

env = iape.envs.make("ninja", mode="easy")
levels = iape.make_settings().test_range.numbers()


def step(carry: tuple[Any, ...]) -> tuple[Any, ...]:
    state, total, _, key = carry
    key, now = jax.random.split(key)
    state, reward, done = env.step(state, jax.random.choice(now, 15, p=env.blind_policy))
    return state, total + reward, done, key


def play(level: jax.Array) -> jax.Array:
    start = env.reset(level), jnp.float32(0), jnp.bool_(False), jax.random.key(level)
    return jax.lax.while_loop(lambda carry: ~carry[2], step, start)[1]


print(f"{jax.jit(jax.vmap(play))(levels).mean():.2f}")
