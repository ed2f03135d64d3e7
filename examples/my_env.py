"""An environment of your own: remember which door the level showed, and open it at the end.

python -m iape.experiments.train --env examples/my_env.py:Doors --env.doors 4 --steps 200k
"""

import jax
import jax.numpy as jnp
from jax import Array

from iape.envs import Environment, ObservationSpec

State = tuple[Array, Array]  # The right door, and the time.


class Doors(Environment):
    success_return = 1.0

    def __init__(self, doors: int = 3, corridor: int = 2) -> None:
        self.num_actions, self.corridor = doors, corridor
        self.spec = ObservationSpec((doors + 1,), "float32")

    def reset(self, level: Array) -> State:
        door = jax.random.randint(jax.random.PRNGKey(level), (), 0, self.num_actions)
        return door, jnp.int32(0)

    def step(self, state: State, action: Array) -> tuple[State, Array, Array]:
        door, time = state
        done = time == self.corridor
        return (door, time + 1), jnp.float32(done & (action == door)), done

    def observe(self, state: State) -> Array:
        door, time = state
        sign = jax.nn.one_hot(door, self.num_actions) * (time == 0)
        return jnp.append(sign, time == self.corridor)
