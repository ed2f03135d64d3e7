"""What CoinRun pays an agent that only ever jumps right: python examples/blind_policy.py"""

import jax
import jax.numpy as jnp

import iape

JUMP_RIGHT = 8
levels = iape.make_settings().test_range.numbers()

for mode in ("easy", "hard"):
    env = iape.envs.make("coinrun", mode=mode)

    def play(level: jax.Array, env: iape.envs.Environment = env) -> jax.Array:
        start = (env.reset(level), jnp.float32(0), jnp.bool_(False))
        return jax.lax.while_loop(lambda s: ~s[2], lambda s: env.step(s[0], JUMP_RIGHT), start)[1]

    print(f"{mode}: {jax.jit(jax.vmap(play))(levels).mean():.2f}")
