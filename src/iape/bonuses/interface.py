"""What a bonus is, and how training calls it.

A bonus is a Flax module with these methods:

    initialize_carry(key, shape)             What an episode starts with. The shape is (B, F).
    __call__(carry, observations, features)  Of what a step led to -> (carry, bonus [B]).
    loss(observations, actions, next_obs)    Optional. A scalar over N steps, to train its weights.

Before training it is shown `random_steps` of random play in each game, if it has that attribute.
It is called on an episode's first observation too, and that call is not paid.
Observations are as the environment gave them. Features are the agent's, and carry no gradient.
"""

from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from iape.networks.modules import apply_part, restarted, with_part
from iape.observations import ObservationSpec
from iape.parts.fingerprints import KEY

BONUS_NAME = "bonus"  # The name of its variables among the agent's.


@dataclass(frozen=True)
class BoundBonus:
    module: nn.Module
    spec: ObservationSpec
    width: int  # Of the features.

    @property
    def trains(self) -> bool:
        return callable(getattr(type(self.module), "loss", None))

    def on_zeros(self, key: Array, num_envs: int) -> tuple[Any, Any]:
        """A first carry, a call's result and the loss; and the module's first variables."""
        seen = jnp.zeros((num_envs, *self.spec.shape), self.spec.dtype)

        def use(module: Any) -> Any:
            carry = module.initialize_carry(key, (num_envs, self.width))
            result = module(carry, seen, jnp.zeros((num_envs, self.width)))
            return carry, result, self.trains and module.loss(seen, jnp.zeros(num_envs, int), seen)

        return self.module.init_with_output(key, method=use)

    def with_first_variables(self, variables: Any, key: Array) -> Any:
        return with_part(variables, BONUS_NAME, self.on_zeros(key, 1)[1])

    def blank_carry(self, num_envs: int) -> Any:
        """Its values are never read, since an episode's start makes it anew."""
        return jax.tree.map(
            jnp.zeros_like, jax.eval_shape(lambda key: self.on_zeros(key, num_envs)[0][0], KEY)
        )

    def started(
        self, variables: Any, carry: Any, first: Array, seen: Array, features: Array, key: Array
    ) -> Any:
        """The carry, made anew and shown the start in the rows where an episode begins."""
        for_carry, for_call = jax.random.split(key)

        def use(module: Any) -> Any:
            return module(module.initialize_carry(for_carry, features.shape), seen, features)[0]

        # Most rows are no start, so the statistics of this call are dropped.
        fresh = apply_part(self.module, BONUS_NAME, variables, use, for_call)[1]
        return restarted(first, _in_types_of(carry, fresh), carry)

    def pay(
        self, variables: Any, carry: Any, first: Array, next_obs: Array, features: Array, key: Array
    ) -> tuple[Any, tuple[Any, Array]]:
        """For one step of B games: the variables with new statistics, the carry and the bonus."""
        variables, (after, bonus) = apply_part(
            self.module,
            BONUS_NAME,
            variables,
            lambda module: module(carry, next_obs, features),
            key,
        )
        if not getattr(self.module, "pays_first_step", True):
            bonus = jnp.where(first, 0, bonus)
        return variables, (_in_types_of(carry, after), bonus.astype(float))

    def error(self, steps: tuple[Array, Array, Array], key: Array, variables: Any) -> Any:
        variables, loss = apply_part(
            self.module, BONUS_NAME, variables, lambda m: m.loss(*steps), key
        )
        return loss, (variables, {"loss": loss})


def _in_types_of(carry: Any, values: Any) -> Any:
    return jax.tree.map(lambda old, new: new.astype(old.dtype), carry, values)
