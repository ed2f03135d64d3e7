"""The whole agent: encoder, belief, and M policy and value heads."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from iape.networks.belief import Belief, Memory
from iape.networks.encoders import BATCH_NORM_MOMENTUM, Encoder
from iape.networks.heads import Heads
from iape.observations import ObservationSpec

NORMS = ("batch", "layer", "none")
# Small, so that all heads start near the uniform policy and near each other.
POLICY_INITIAL_SCALE = 0.01
VALUE_INITIAL_SCALE = 0.1


class Inputs(NamedTuple):
    """What the agent has at a step. Where `first` is set, the past is ignored."""

    observations: Array
    previous_actions: Array
    first: Array


class Outputs(NamedTuple):
    """Every head's logits [..., M, A] and values [..., M], in float32."""

    logits: Array
    values: Array


class Network(nn.Module):
    spec: ObservationSpec
    num_actions: int
    heads: int = 1
    encoder: str = "dense"
    encoder_units: int = 256
    memory_units: int = 256
    norm: str = "batch"
    own_scale: float | None = None
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(
        self, memory: Memory, inputs: Inputs, *, learning: bool = False
    ) -> tuple[Memory, Outputs]:
        """Runs over [T, B] steps. `learning` selects batch statistics over running ones."""
        steps, batch = inputs.first.shape
        encoder = Encoder(
            self.encoder,
            self.spec,
            self.encoder_units,
            self.norm,
            self.dtype,
            name="encoder",
        )
        # Sequence by sequence, so that a batch split over devices stays split when flattened.
        frames = inputs.observations.swapaxes(0, 1).reshape(batch * steps, *self.spec.shape)
        features = encoder(frames, learning).reshape(batch, steps, -1).swapaxes(0, 1)
        previous = jnp.where(inputs.first, -1, inputs.previous_actions)
        previous = jax.nn.one_hot(previous, self.num_actions, dtype=self.dtype)
        memory, beliefs = Belief(self.memory_units, self.dtype, name="belief")(
            memory, jnp.concatenate([features, previous], axis=-1), inputs.first
        )
        for_policy, for_value = self._normalise(beliefs, learning)
        policy = Heads(
            self.heads, self.num_actions, POLICY_INITIAL_SCALE, self.own_scale, name="policy"
        )
        value = Heads(self.heads, 1, VALUE_INITIAL_SCALE, self.own_scale, name="value")
        return memory, Outputs(policy(for_policy), value(for_value).squeeze(-1))

    def _normalise(self, beliefs: Array, learning: bool) -> tuple[Array, Array]:
        if self.norm == "batch":
            for_policy, for_value = (
                nn.BatchNorm(not learning, momentum=BATCH_NORM_MOMENTUM, name=name)(beliefs)
                for name in ("policy_norm", "value_norm")
            )
            return for_policy, for_value
        if self.norm == "layer":
            beliefs = nn.LayerNorm(name="belief_norm")(beliefs)
        return beliefs, beliefs

    @nn.nowrap
    def blank_memory(self, batch: int) -> Memory:
        return Memory(*(jnp.zeros((batch, self.memory_units)) for _ in Memory._fields))

    @nn.nowrap
    def initial_variables(self, key: Array) -> Any:
        observations = jnp.zeros((1, 1, *self.spec.shape), self.spec.dtype)
        inputs = Inputs(observations, jnp.zeros((1, 1), jnp.int32), jnp.ones((1, 1), bool))
        return self.init(key, self.blank_memory(1), inputs)

    @nn.nowrap
    def step(self, variables: Any, memory: Memory, inputs: Inputs) -> tuple[Memory, Outputs]:
        """One step of [B] agents, with running statistics."""
        result: Any = self.apply(variables, memory, jax.tree.map(lambda x: x[None], inputs))
        memory, outputs = result
        return memory, jax.tree.map(lambda x: x[0], outputs)
