"""Parts that are Flax modules: their options, and their place among the agent's variables."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from iape.errors import InputError
from iape.parts.loading import Part
from iape.parts.options import Options, defaults_of, is_plain
from iape.parts.source import blamed, describe

NOT_OPTIONS = ("parent", "name")
PROBE_BATCH = 13  # Unlikely to be the size of any other axis.


def module_defaults(found: Any) -> Options:
    if isinstance(found, nn.Module):
        values = {field.name: getattr(found, field.name) for field in dataclasses.fields(found)}
        return {k: v for k, v in values.items() if k not in NOT_OPTIONS and is_plain(v)}
    return defaults_of(found, NOT_OPTIONS) if callable(found) else {}


def make_module(part: Part, options: Options, **offered: Any) -> nn.Module:
    """A class gets those of `offered` that it has no default for."""
    with blamed(f"{part.label} cannot be made"):
        if isinstance(part.found, nn.Module):
            module = part.found.clone(**options)
        else:
            fields = inspect.signature(part.found).parameters.values()
            needed = {field.name for field in fields if field.default is field.empty}
            module = part.found(**options, **{k: v for k, v in offered.items() if k in needed})
    if not isinstance(module, nn.Module):
        raise InputError(f"{part.label} must be a flax.linen.Module, not {describe(module)}")
    return module.clone(name=None)  # Its weights are saved under the name of its kind.


def with_part(variables: Any, name: str, own: Any) -> Any:
    """The agent's variables, with a part's own under `name` in each collection."""
    return {**variables, **{k: {**variables.get(k, {}), name: v} for k, v in own.items()}}


def apply_part(
    module: nn.Module, name: str, variables: Any, use: Callable[[Any], Any], key: Array
) -> tuple[Any, Any]:
    """The variables with the part's new running statistics, and `use` of the bound module."""
    own = {kind: arrays[name] for kind, arrays in variables.items() if name in arrays}
    result, changed = module.apply(own, method=lambda m: use(m), rngs=key, mutable=statistics(own))
    return with_part(variables, name, kept(own, changed)), result


def statistics(variables: Any) -> list[str]:
    return [*variables.keys() - {"params"}, "batch_stats"]


def kept(variables: Any, changed: Any) -> Any:
    """What a module only appends to, with `sow`, is no running statistic."""
    shape: Any = jax.tree.structure
    return {k: v for k, v in changed.items() if k in variables and shape(v) == shape(variables[k])}


def restarted(first: Array, fresh: Any, carry: Any) -> Any:
    """The carry, made anew in the rows where an episode begins."""
    return jax.tree.map(
        lambda new, old: jnp.where(first.reshape(-1, *[1] * (old.ndim - 1)), new, old), fresh, carry
    )


def check_carry(label: str, carry: Any, result: Any, second: str) -> Any:
    """Of a call on PROBE_BATCH games. Returns what the result has besides the carry."""
    if not isinstance(result, tuple) or len(result) != 2:
        raise InputError(f"{label} must return (carry, {second}), not {describe(result)}")
    before, after = (jax.tree.map(lambda array: array.shape, own) for own in (carry, result[0]))
    if any(array.shape[:1] != (PROBE_BATCH,) for array in jax.tree.leaves(carry)):
        raise InputError(
            f"{label}: each array of the carry must have one row a game, but for "
            f"B = {PROBE_BATCH} `initialize_carry` gives the shapes {before}"
        )
    if before != after:
        raise InputError(f"{label} changes its carry from the shapes {before} to {after}")
    for old, new in zip(*map(jax.tree.leaves, (carry, result[0])), strict=True):
        is_real = [jnp.issubdtype(array.dtype, jnp.floating) for array in (old, new)]
        if not is_real[0] and (is_real[1] or (old.dtype == bool and new.dtype != bool)):
            raise InputError(
                f"{label} writes {new.dtype} to a carry that starts as {old.dtype}, which would "
                f"lose it: let `initialize_carry` give {new.dtype}"
            )
    return result[1]
