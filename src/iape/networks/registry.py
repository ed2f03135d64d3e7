"""Finds an encoder by its name, and checks it."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from iape.errors import InputError
from iape.networks.encoders import ENCODERS
from iape.networks.network import encode
from iape.observations import ObservationSpec
from iape.parts.loading import Kind, Part
from iape.parts.options import Options, defaults_of, is_plain
from iape.parts.source import blamed, describe

NOT_OPTIONS = ("parent", "name")
PROBE_BATCH = 13  # Unlikely to be the size of any other axis.


def _defaults(found: Any) -> Options:
    if any(found is own for own in ENCODERS.values()):
        return {}  # Their sizes are settings.
    if isinstance(found, nn.Module):
        values = {field.name: getattr(found, field.name) for field in dataclasses.fields(found)}
        return {k: v for k, v in values.items() if k not in NOT_OPTIONS and is_plain(v)}
    return defaults_of(found, NOT_OPTIONS) if callable(found) else {}


def _without_options(found: Any) -> Any:
    """So that a module and its class, with the same options, are one encoder."""
    if not isinstance(found, nn.Module):
        return found, {}
    options = (*_defaults(found), *NOT_OPTIONS)
    fields = (field for field in dataclasses.fields(found) if field.name not in options)
    values = ((field, getattr(found, field.name)) for field in fields)
    return type(found), {field.name: value for field, value in values if value is not field.default}


ENCODER = Kind("encoder", ENCODERS, _defaults, _without_options)


def make_encoder(part: Part, options: Options, spec: ObservationSpec, **sizes: Any) -> nn.Module:
    """`sizes` are for the built-in encoders. A user's is traced, and nothing is compiled."""
    if part.identity is None:
        return part.found(spec, **sizes)
    with blamed(f"{part.label} cannot be made"):
        is_made = isinstance(part.found, nn.Module)
        encoder = part.found.clone(**options) if is_made else part.found(**options)
    if not isinstance(encoder, nn.Module):
        raise InputError(f"{part.label} must be a flax.linen.Module, not {describe(encoder)}")
    encoder = encoder.clone(name=None)  # Its weights are saved under the name `encoder`.
    observations = jax.ShapeDtypeStruct((PROBE_BATCH, *spec.shape), sizes["dtype"])
    with blamed(f"{part.label} fails on observations [N, {', '.join(map(str, spec.shape))}]"):
        features, _ = jax.eval_shape(
            lambda key, x: encoder.init_with_output(key, x, False, method=encode),
            jax.ShapeDtypeStruct((2,), jnp.uint32),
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
    return encoder
