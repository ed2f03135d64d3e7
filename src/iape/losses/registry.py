"""Finds a loss by its name, and checks it."""

import inspect
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from iape.errors import InputError
from iape.losses import BUILT_IN
from iape.losses.calling import BoundLoss
from iape.losses.interface import Loss, LossSettings, Trajectory
from iape.networks import Outputs
from iape.parts.loading import Kind, Part
from iape.parts.options import Options, defaults_of
from iape.parts.source import blamed, describe

RESERVED_METRICS = {
    *("step", "loss", "steps_per_second", "episodes", "episode_return", "episode_length"),
    *("train_return", "validation_return", "test_return", "entropy", "head_share"),
    *("head_disagreement", "first_ratio", "first_ratio_error", "gradient_norm"),
}


def as_loss(found: Any) -> Loss:
    return found if isinstance(found, Loss) else Loss(found)


def _defaults(found: Any) -> Options:
    loss = as_loss(found)
    options: Options = {}
    for function in filter(callable, (loss.prepare, loss.function)):
        options |= defaults_of(function, after=3)  # type: ignore[arg-type]
    # As `key=None` or `module=None`, these two ask for what their names say.
    return {k: v for k, v in options.items() if k not in ("key", "module") or v is not None}


LOSS = Kind("loss", BUILT_IN, _defaults)


def make_loss(part: Part, options: Options, settings: LossSettings) -> BoundLoss:
    loss = as_loss(part.found)
    try:
        signature = inspect.signature(loss.function)
        asked = {name: None for name in list(signature.parameters)[3:] if name in ("key", "module")}
        signature.bind(None, None, None, **asked)
    except TypeError as error:
        raise InputError(
            f"{part.label} must be a function with the signature (outputs, trajectory, settings), "
            "and a default for each of its options"
        ) from error
    wants_module = "module" in asked and "module" not in options
    if wants_module != isinstance(loss.module, nn.Module) or (loss.module and not wants_module):
        raise InputError(
            f"{part.label} must be Loss(function, module=A_FLAX_MODULE()), where the function "
            "has an argument `module`"
        )
    return BoundLoss(loss, settings, options)


def check_loss(label: str, loss: BoundLoss, outputs: Outputs, trajectory: Trajectory) -> None:
    """Traces the loss and its hooks on a minibatch of these shapes. Compiles nothing."""
    steps, batch, _, actions = outputs.logits.shape

    def trace(outputs: Outputs, trajectory: Trajectory) -> Any:
        key, hooks = jax.random.PRNGKey(0), loss.hooks
        trajectory = loss.prepared(trajectory, trajectory.rewards[0])
        own = loss.initial_variables(outputs, trajectory, key) if hooks.module else {}
        if set(own) - {"params"} or (hooks.module and not own):
            raise InputError(f"{label}: its module must be used, and hold weights and nothing else")
        policies = [p(outputs.logits[0], trajectory.heads[0]) for p in (hooks.act, hooks.evaluate)]
        return loss(own.get("params"), outputs, trajectory, key), trajectory.prepared, policies

    with blamed(f"{label} fails on a minibatch"):
        (total, metrics), prepared, policies = jax.eval_shape(trace, outputs, trajectory)
    if getattr(total, "shape", None) != () or not jnp.issubdtype(total.dtype, jnp.floating):
        raise InputError(f"{label} must return a real scalar, not {describe(total)}")
    for key, value in metrics.items():
        if not isinstance(key, str) or key in RESERVED_METRICS:
            raise InputError(f"{label} cannot name a metric {key!r}: choose another name")
        if getattr(value, "shape", None) != ():
            raise InputError(f"{label}: the metric {key!r} must be a scalar, not {describe(value)}")
    if any(array.shape[:2] != (steps, batch) for array in jax.tree.leaves(prepared)):
        raise InputError(f"{label}: `prepare` must return arrays of [T, B, ...]")
    if any(getattr(policy, "shape", None) != (batch, actions) for policy in policies):
        raise InputError(f"{label}: `act` and `evaluate` must return log-probabilities [B, A]")
