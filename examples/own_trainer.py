"""A whole trainer in one jit, on our batch of games: python examples/own_trainer.py [UPDATES]"""

import sys
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

import iape

GAMES, ROLLOUT, GAMMA, LAMBDA = 64, 32, 0.97, 0.9
UPDATES = int(sys.argv[1]) if sys.argv[1:] else 1500
env = iape.envs.make("maze", actions="distinct")
games = iape.envs.batch(env, GAMES, levels=range(200))


class ActorCritic(nn.Module):
    @nn.compact
    def __call__(self, observations: Array) -> tuple[Array, Array]:
        hidden = nn.relu(nn.Dense(128)(observations / 255))
        return nn.log_softmax(nn.Dense(env.num_actions)(hidden)), nn.Dense(1)(hidden)[..., 0]


network, optimizer = ActorCritic(), optax.adam(3e-3)


def loss(params: Any, seen: Array, last: Array, actions: Array, outcomes: Any) -> Array:
    policy, values = network.apply(params, jnp.concatenate([seen, last[None]]))
    gae = jax.vmap(lambda *sequence: iape.returns.gae(*sequence, decay=LAMBDA), 1, 1)
    advantages = gae(outcomes.rewards / 10, GAMMA * ~outcomes.done, values)
    advantages, policy, values = jax.lax.stop_gradient(advantages), policy[:-1], values[:-1]
    taken = jnp.take_along_axis(policy, actions[..., None], axis=-1)[..., 0]
    error = values - jax.lax.stop_gradient(values + advantages)
    entropy = -jnp.sum(jnp.exp(policy) * policy, axis=-1)
    return jnp.mean(0.25 * error**2 - advantages * taken - 0.001 * entropy)


def update(carry: Any, key: Array) -> tuple[Any, Array]:
    params, moments, state, observations = carry

    def step(now: Any, key: Array) -> tuple[Any, Any]:
        state, observations = now
        actions = jax.random.categorical(key, network.apply(params, observations)[0])
        state, outcome = games.step(state, actions)
        return (state, outcome.observations), (observations, actions, outcome)

    now, steps = jax.lax.scan(step, (state, observations), jax.random.split(key, ROLLOUT))
    seen, actions, outcomes = steps
    changes, moments = optimizer.update(
        jax.grad(loss)(params, seen, now[1], actions, outcomes), moments
    )
    totals = jnp.array([jnp.sum(outcomes.episode_returns * outcomes.done), outcomes.done.sum()])
    return (optax.apply_updates(params, changes), moments, *now), totals


@jax.jit
def train(key: Array) -> Array:
    for_games, for_weights, for_actions = jax.random.split(key, 3)
    state, observations = games.reset(for_games)
    params = network.init(for_weights, observations)
    carry = params, optimizer.init(params), state, observations
    return jax.lax.scan(update, carry, jax.random.split(for_actions, UPDATES))[1]


for fifth in jnp.array_split(train(jax.random.key(0)), 5):
    returns, episodes = fifth.sum(axis=0)
    print(f"mean return {returns / episodes:.2f}")
