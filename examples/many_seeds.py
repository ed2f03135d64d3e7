"""Trains four seeds at once, as one program: python examples/many_seeds.py"""

import jax

import iape

settings = iape.make_settings(env="bandit", method="infinite", steps="100k")
loop = iape.make_loop(settings)

states = jax.jit(jax.vmap(loop.init))(jax.random.split(jax.random.PRNGKey(0), 4))
iterate = jax.jit(jax.vmap(loop.iterate), donate_argnums=0)
for _ in range(settings.iterations):
    states, metrics = iterate(states)
print("Return of each seed:", metrics["episode_return"] / metrics["episodes"])
