"""The real recurrent learner on sets of instances, valued exactly."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape import ensemble
from iape.environment import Levels
from iape.envs.tabular import POMDP
from iape.networks import Inputs, Network
from iape.theory.values import Policy, branches
from iape.training.step import Loop


def train_seeds(loop: Loop, iterations: int, seeds: Array, starts: Array, sizes: Array) -> Any:
    """The final variables of one run for each seed, each on its own range of levels."""

    def run(seed: Array, start: Any, size: Any) -> Any:
        own = replace(loop, batch=replace(loop.batch, levels=Levels(start, size)))
        state = own.init(jax.random.PRNGKey(seed))
        state = jax.lax.fori_loop(0, iterations, lambda _, state: own.iterate(state)[0], state)
        return state.progress.learner.variables

    return jax.vmap(run)(seeds, starts, sizes)


def policy_table(model: POMDP, network: Network, variables: Any) -> Policy:
    """The consensus after every observable history, numbered as in `values`."""
    count = model.num_observations
    shape = (model.num_actions, len(model.rewards), count)
    actions, rewards, seen = np.unravel_index(np.arange(branches(model)), shape)
    following = np.column_stack([np.eye(count)[seen], model.rewards[rewards]]).astype(np.float32)
    memory = network.blank_memory(count)
    inputs = Inputs(jnp.eye(count, count + 1), jnp.zeros(count, int), jnp.ones(count, bool))
    table: list[Any] = []
    for depth in range(model.horizon):
        if depth:
            parents = len(inputs.first)
            memory = jax.tree.map(lambda part: jnp.repeat(part, len(actions), axis=0), memory)
            previous = jnp.tile(actions, parents)
            inputs = Inputs(
                jnp.tile(following, (parents, 1)), previous, jnp.zeros_like(previous, bool)
            )
        memory, outputs = network.step(variables, memory, inputs)
        table.append(jnp.exp(ensemble.consensus(outputs.logits)))
    return table
