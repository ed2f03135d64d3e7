"""Finds an encoder by its name, and checks it."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from iape.errors import InputError
from iape.networks.encoders import ENCODERS
from iape.networks.modules import PROBE_BATCH, make_module, module_defaults, without_options
from iape.networks.network import Network, encode
from iape.observations import ObservationSpec
from iape.parts.loading import Kind, Part
from iape.parts.options import Options
from iape.parts.source import blamed, describe
from iape.parts.traces import KEY, Trace, trace_of


def _defaults(found: Any) -> Options:
    """The sizes of the built-in ones are settings."""
    return {} if any(found is own for own in ENCODERS.values()) else module_defaults(found)


ENCODER = Kind("encoder", ENCODERS, _defaults, without_options)


def make_encoder(
    part: Part, options: Options, spec: ObservationSpec, **sizes: Any
) -> tuple[nn.Module, int]:
    """With the number of its features. `sizes` are for the built-in encoders."""
    if part.identity is None:
        return part.found(spec, **sizes), sizes["units"]
    encoder = make_module(part, options)
    observations = jax.ShapeDtypeStruct((PROBE_BATCH, *spec.shape), sizes["dtype"])
    with blamed(f"{part.label} fails on observations [N, {', '.join(map(str, spec.shape))}]"):
        features, _ = jax.eval_shape(
            lambda key, x: encoder.init_with_output(key, x, False, method=encode),
            KEY,
            observations,
        )
    shape: Any = getattr(features, "shape", ())
    if (
        len(shape) != 2
        or shape[0] != PROBE_BATCH
        or not jnp.issubdtype(features.dtype, jnp.floating)
    ):
        raise InputError(
            f"{part.label} must return real features of shape [N, F], but for N = {PROBE_BATCH} "
            f"it returns {describe(features)}"
        )
    return encoder, shape[1]


def trace_network(label: str, network: Network, options: Any) -> Trace:
    """As it acts and as it learns. That is also the last check of a user's part in it."""

    def use(key: Any) -> Any:
        variables, memory = network.initial_variables(key), network.blank_memory(PROBE_BATCH)
        inputs = network.blank_inputs(2, PROBE_BATCH)

        def size(params: Any) -> Any:
            found = network.replay({**variables, "params": params}, memory, inputs, key)
            return found[1].logits.sum(), found

        acted = network.apply(variables, memory, inputs)
        return acted, jax.grad(size, has_aux=True)(variables["params"])

    with blamed(f"{label} fails on a minibatch"):
        return trace_of(use, (KEY,), options)


def checked_critic(label: str, critic: Any, network: Network) -> nn.Module:
    if not isinstance(critic, nn.Module):
        raise InputError(f"{label}: `critic` must be a flax.linen.Module, not {describe(critic)}")
    frames = jax.ShapeDtypeStruct((PROBE_BATCH, *network.spec.shape), network.dtype)
    with blamed(f"{label}: its critic fails on observations"):
        values, own = jax.eval_shape(
            lambda key, x: critic.init_with_output(key, x, False, method=encode), KEY, frames
        )
    if (
        getattr(values, "shape", None) not in ((PROBE_BATCH,), (PROBE_BATCH, 1))
        or "params" not in own
    ):
        raise InputError(
            f"{label}: its critic must have weights and return values of shape [N], but for "
            f"N = {PROBE_BATCH} it returns {describe(values)}"
        )
    return critic.clone(name=None)


class AbsentCritic(nn.Module):
    """For an agent that is loaded without the loss that holds its critic."""

    def __call__(self, observations: Any) -> Any:
        return jnp.full(len(observations), jnp.nan)
