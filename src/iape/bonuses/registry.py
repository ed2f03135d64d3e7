"""Finds a bonus by its name, and checks it."""

from typing import Any

import jax
import jax.numpy as jnp

from iape.bonuses.count import Count
from iape.bonuses.e3b import Elliptical
from iape.bonuses.interface import BoundBonus
from iape.errors import InputError
from iape.networks import Network
from iape.networks.modules import (
    PROBE_BATCH,
    check_carry,
    make_module,
    module_defaults,
    without_options,
)
from iape.parts.loading import Kind, Part
from iape.parts.options import Options
from iape.parts.source import blamed, describe
from iape.parts.traces import KEY, Trace, trace_of

BONUS = Kind(
    "bonus", {"none": False, "count": Count, "e3b": Elliptical}, module_defaults, without_options
)


def make_bonus(part: Part, options: Options, network: Network, width: int) -> BoundBonus | None:
    if part.name == "none":
        return None
    module = make_module(part, options, num_actions=network.num_actions)
    if not hasattr(module, "initialize_carry"):
        raise InputError(f"{part.label} must have a method initialize_carry(key, shape)")
    bonus = BoundBonus(module, network.spec, width)
    with blamed(f"{part.label} fails on a step"):
        (carry, result, loss), own = jax.eval_shape(lambda k: bonus.on_zeros(k, PROBE_BATCH), KEY)
    paid = check_carry(part.label, carry, result, "bonus [B]")
    if getattr(paid, "shape", None) != (PROBE_BATCH,):
        raise InputError(
            f"{part.label} must return a bonus of shape [B], but for B = {PROBE_BATCH} it returns "
            f"{describe(paid)}"
        )
    if bonus.trains and (getattr(loss, "shape", None) != () or "params" not in own):
        raise InputError(f"{part.label}: `loss` must return a scalar, and have weights to train")
    return bonus


def trace_bonus(label: str, bonus: BoundBonus, options: Options) -> Trace:
    def use(key: Any, seen: Any, features: Any) -> Any:
        variables, carry = bonus.with_first_variables({"params": {}}, key), bonus.blank_carry(2)

        def error(params: Any) -> Any:
            return bonus.error(
                (seen, jnp.zeros(2, int), seen), key, variables | {"params": params}
            )[0]

        carry = bonus.started(variables, carry, jnp.ones(2, bool), seen, features, key)
        paid = bonus.pay(variables, carry, jnp.ones(2, bool), seen, features, key)
        return paid, bonus.trains and jax.grad(error)(variables["params"])

    seen = jax.ShapeDtypeStruct((2, *bonus.spec.shape), bonus.spec.dtype)
    with blamed(f"{label} fails on a step"):
        return trace_of(
            use, (KEY, seen, jax.ShapeDtypeStruct((2, bonus.width), jnp.float32)), options
        )
