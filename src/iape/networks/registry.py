"""Finds an encoder by its name, and checks it."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from iape.errors import InputError
from iape.networks.encoders import ENCODERS
from iape.networks.modules import PROBE_BATCH, make_module, module_defaults
from iape.networks.network import Inputs, Network, encode
from iape.observations import ObservationSpec
from iape.parts.fingerprints import KEY, Probe, made_up
from iape.parts.loading import Kind, Part
from iape.parts.options import Options
from iape.parts.source import blamed, describe

PROBED_SPEC = ObservationSpec((8, 8, 3), "uint8", (8, 8, 3))


def _defaults(found: Any) -> Options:
    """The sizes of the built-in ones are settings."""
    return {} if any(found is own for own in ENCODERS.values()) else module_defaults(found)


ENCODER = Kind("encoder", ENCODERS, _defaults)


def make_encoder(
    part: Part, options: Options, spec: ObservationSpec, **sizes: Any
) -> tuple[nn.Module, int]:
    """With the number of its features. `sizes` are for the built-in encoders."""
    if not part.is_users:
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


def probe_network(part: Part, network: Network, options: Options, width: int) -> Probe:
    """Of an encoder, or of a memory with the heads, on `width` features.

    A built-in one is probed at a small size, and a user's as the run has it.
    """
    spec, units = ObservationSpec((width,), "float32"), network.memory_units
    if part.kind is ENCODER and part.is_users:
        probed = Network(network.spec, 2, network.encoder, memory_units=None, norm="none")
    elif part.kind is ENCODER:
        probed = Network(PROBED_SPEC, 2, part.found(PROBED_SPEC, 4, 2), memory_units=None)
    elif part.is_users:
        probed = Network(
            spec, network.num_actions, Unchanged(), 1, units, "none", cell=network.cell
        )
    else:
        spec, cell = ObservationSpec((3,), "float32"), network.cell and nn.GRUCell(4)
        probed = Network(spec, 2, Unchanged(), 2, units and 4, "layer", cell=cell)

    def use(key: Any, inputs: Inputs) -> Any:
        memory = probed.blank_memory(2)
        if not part.is_users:  # Its first weights take longer to compile than all else.
            variables = made_up(jax.eval_shape(probed.initial_variables, key))
            return probed.replay(variables, memory, inputs, key)[1]
        variables = probed.initial_variables(key)

        def size(params: Any) -> Any:
            found = probed.replay({**variables, "params": params}, memory, inputs, key)
            return jnp.square(found[1].beliefs).mean(), (found[0], found[1][2:])

        acted = probed.apply(variables, memory, inputs)
        return acted, jax.grad(size, has_aux=True)(variables["params"])

    inputs = made_up(jax.eval_shape(lambda: probed.blank_inputs(3, 2)))
    inputs = inputs._replace(first=np.array([[1, 1], [0, 0], [0, 1]], bool))
    return Probe(use, (np.zeros(2, np.uint32), inputs), options)


class Unchanged(nn.Module):
    def __call__(self, observations: Any) -> Any:
        return observations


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
