"""The whole agent: encoder, belief, and M policy and value heads."""

import inspect
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from iape import scaling
from iape.networks.belief import Belief, Memory
from iape.networks.encoders import BATCH_NORM_MOMENTUM
from iape.networks.heads import HEAD_INITS, Heads
from iape.networks.memories import unroll
from iape.networks.modules import kept, statistics
from iape.observations import ObservationSpec
from iape.parts.fingerprints import KEY

NORMS = ("batch", "layer", "none")
OBSERVATION_SCALING = "observation_scaling"  # The collection that holds its statistics.
CRITIC = "critic"  # The name of its variables.


class Inputs(NamedTuple):
    """What the agent has at a step. Where `first` is set, the past is ignored."""

    observations: Array
    previous_actions: Array
    first: Array


class Outputs(NamedTuple):
    """In float32. Without memory, the beliefs are the features."""

    logits: Array  # [..., M, A]
    values: Array  # [..., M]
    features: Any = None  # [..., F]
    beliefs: Any = None  # [..., H]


def for_loss(outputs: Outputs) -> Outputs:
    """Of T + 1 steps. The last is there for its value, and has no action."""
    return outputs._replace(logits=outputs.logits[:-1])


def exact_products() -> Any:
    """Left alone, a TPU multiplies float32 in bfloat16, and a recent GPU in TF32."""
    return jax.default_matmul_precision("highest")


def encode(encoder: nn.Module, observations: Array, learning: bool) -> Any:
    """An encoder is told whether it is learning only if it asks."""
    asks = "learning" in inspect.signature(type(encoder).__call__).parameters
    return encoder(observations, **({"learning": learning} if asks else {}))


class Network(nn.Module):
    spec: ObservationSpec
    num_actions: int
    encoder: nn.Module
    heads: int = 1
    memory_units: int | None = 256  # None for no memory, and no previous action either.
    norm: str = "batch"
    own_scale: float | None = None
    skip: bool = False
    scale_observations: bool = False
    dtype: Any = jnp.float32
    equal_heads: bool = False
    head_init: str = "small"
    cell: nn.Module | None = None  # In place of the LSTM.
    critic: nn.Module | None = None  # In place of the value heads.

    @nn.compact
    def __call__(
        self, memory: Any, inputs: Inputs, *, learning: bool = False
    ) -> tuple[Any, Outputs]:
        """Runs over [T, B] steps. `learning` selects batch statistics over running ones."""
        steps, batch = inputs.first.shape
        # Sequence by sequence, so that a batch split over devices stays split when flattened.
        frames = inputs.observations.swapaxes(0, 1).reshape(batch * steps, *self.spec.shape)
        with exact_products():
            frames = self.as_floats(self.variables, frames)
            features = encode(self.encoder, frames, learning)
            features = features.reshape(batch, steps, -1).swapaxes(0, 1)
            memory, beliefs = self._believe(memory, features, inputs)
            features = features.astype(jnp.float32)
            for_policy, for_value = (
                jnp.concatenate([part, features], -1) if self.skip and self.memory_units else part
                for part in self._normalise(beliefs, learning)
            )
            heads = partial(
                Heads, self.heads, own_scale=self.own_scale, start_equal=self.equal_heads
            )
            policy_init, value_init = HEAD_INITS[self.head_init]
            logits = heads(self.num_actions, policy_init, name="policy")(for_policy)
            if self.critic is None:
                values = heads(1, value_init, name="value")(for_value).squeeze(-1)
            else:  # It learns in passes of its own.
                values = jax.lax.stop_gradient(encode(self.critic, frames, False))
                values = values.reshape(batch, steps, 1).swapaxes(0, 1).astype(jnp.float32)
                values = jnp.broadcast_to(values, logits.shape[:-1])
        return memory, Outputs(logits, values, features, beliefs)

    @nn.nowrap
    def as_floats(self, variables: Any, frames: Array) -> Array:
        """[N, *shape], as an encoder gets them."""
        if OBSERVATION_SCALING not in variables:
            floats = frames.astype(self.dtype)
            return floats * (1 / 255) if self.spec.dtype == "uint8" else floats
        parts = {
            name: scaling.standardised(variables[OBSERVATION_SCALING][name], part)
            for name, part in self._scaled_parts(frames).items()
        }
        if "picture" not in parts:
            return parts["entries"].reshape(frames.shape).astype(self.dtype)
        rest = parts.get("entries", jnp.zeros((len(frames), 0)))
        return self.spec.join(parts["picture"], rest).astype(self.dtype)

    def _believe(self, memory: Any, features: Array, inputs: Inputs) -> tuple[Any, Array]:
        if self.memory_units is None:
            return None, features.astype(jnp.float32)
        previous = jnp.where(inputs.first, -1, inputs.previous_actions)
        previous = jax.nn.one_hot(previous, self.num_actions, dtype=self.dtype)
        steps = jnp.concatenate([features, previous], axis=-1), inputs.first
        if self.cell is not None:
            return unroll(self.cell, memory, *steps)
        return Belief(self.memory_units, self.dtype, name="belief")(memory, *steps)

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
    def _scaled_parts(self, frames: Array) -> dict[str, Array]:
        """A picture is scaled channel by channel, and all else entry by entry."""
        floats = frames.astype(jnp.float32)
        if self.spec.picture is None:
            return {"entries": floats.reshape(len(floats), -1)}
        picture, rest = self.spec.split(floats)
        return {"picture": picture, **({"entries": rest} if rest.size else {})}

    @nn.nowrap
    def having_seen(self, variables: Any, observations: Array) -> Any:
        """The variables, with observations [T, B, *shape] in their running statistics."""
        if not self.scale_observations:
            return variables

        def add(moments: Any, frames: Array) -> tuple[Any, None]:
            return {
                name: scaling.with_samples(moments[name], part.reshape(-1, part.shape[-1]))
                for name, part in self._scaled_parts(frames).items()
            }, None

        moments, _ = jax.lax.scan(add, variables[OBSERVATION_SCALING], observations)
        return {**variables, OBSERVATION_SCALING: moments}

    @nn.nowrap
    def blank_memory(self, batch: int) -> Any:
        if self.memory_units is None:
            return None
        if self.cell is not None:  # Its values are never read, since an episode's start clears it.
            return jax.tree.map(
                lambda row: jnp.zeros((batch, *row.shape[1:]), row.dtype), self._carry()
            )
        return Memory(*(jnp.zeros((batch, self.memory_units)) for _ in Memory._fields))

    @nn.nowrap
    def _carry(self) -> Any:
        def first(key: Array) -> Any:
            return self.init_with_output(key, None, self.blank_inputs(1, 1))[0][0]

        return jax.eval_shape(first, KEY)

    @nn.nowrap
    def blank_inputs(self, steps: int, batch: int) -> Inputs:
        observations = jnp.zeros((steps, batch, *self.spec.shape), self.spec.dtype)
        return Inputs(observations, jnp.zeros((steps, batch), int), jnp.ones((steps, batch), bool))

    @nn.nowrap
    def initial_variables(self, key: Array) -> Any:
        inputs = self.blank_inputs(1, 1)
        variables = dict(self.init(key, self.blank_memory(1), inputs))
        if self.scale_observations:
            parts = self._scaled_parts(inputs.observations[0]).items()
            variables[OBSERVATION_SCALING] = {
                name: scaling.first_ranged_moments(part.shape[-1:]) for name, part in parts
            }
        return variables

    @nn.nowrap
    def replay(
        self, variables: Any, memory: Any, inputs: Inputs, key: Array
    ) -> tuple[Any, Outputs]:
        """For learning: the variables with new statistics, and outputs as a loss gets them."""
        (_, outputs), changed = self.apply(
            variables, memory, inputs, learning=True, mutable=statistics(variables), rngs=key
        )
        return variables | kept(variables, changed), for_loss(outputs)

    @nn.nowrap
    def minibatch_shapes(self, steps: int, batch: int) -> tuple[Outputs, Any]:
        """Of the outputs that a loss gets, and of the observations behind them."""

        def blank(key: Array) -> tuple[Outputs, Array]:
            memory, inputs = self.blank_memory(batch), self.blank_inputs(steps + 1, batch)
            outputs = self.replay(self.initial_variables(key), memory, inputs, key)[1]
            return outputs, inputs.observations

        return jax.eval_shape(blank, KEY)

    @nn.nowrap
    def step(self, variables: Any, memory: Any, inputs: Inputs) -> tuple[Any, Outputs]:
        """One step of [B] agents, with running statistics."""
        result: Any = self.apply(variables, memory, jax.tree.map(lambda x: x[None], inputs))
        memory, outputs = result
        return memory, jax.tree.map(lambda x: x[0], outputs)
