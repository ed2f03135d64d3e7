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
)
from iape.parts.fingerprints import KEY, Probe, made_up
from iape.parts.loading import Kind, Part
from iape.parts.options import Options
from iape.parts.source import blamed, describe

BONUS = Kind("bonus", {"none": False, "count": Count, "e3b": Elliptical}, module_defaults)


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


def probe_bonus(bonus: BoundBonus, options: Options) -> Probe:
    def use(key: Any, seen: Any, features: Any) -> Any:
        variables, first = bonus.with_first_variables({"params": {}}, key), jnp.ones(2, bool)
        carry = bonus.started(variables, bonus.blank_carry(2), first, seen[0], features[0], key)
        paid: list[Any] = []
        for time in (1, 2, 1):
            variables, (carry, own) = bonus.pay(
                variables, carry, first, seen[time], features[time], key
            )
            paid, first = [*paid, own], jnp.zeros(2, bool)

        def error(params: Any) -> Any:
            steps = seen[0], jnp.zeros(2, int), seen[1]
            return bonus.error(steps, key, variables | {"params": params})[0]

        return paid, bonus.trains and jax.value_and_grad(error)(variables["params"])

    seen = jax.ShapeDtypeStruct((3, 2, *bonus.spec.shape), bonus.spec.dtype)
    features = jax.ShapeDtypeStruct((3, 2, bonus.width), jnp.float32)
    told = options, seen, features, getattr(bonus.module, "num_actions", None)
    return Probe(use, made_up((KEY, seen, features)), told)
