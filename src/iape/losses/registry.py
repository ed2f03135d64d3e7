"""Finds a loss by its name, and checks it."""

import dataclasses
import inspect
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from iape.errors import InputError
from iape.losses import BUILT_IN
from iape.losses.calling import BoundLoss, asked_for
from iape.losses.interface import Loss, LossSettings, Trajectory
from iape.networks import Outputs
from iape.networks.network import encode
from iape.parts.fingerprints import Probe, made_up
from iape.parts.loading import Kind, Part
from iape.parts.options import Options, defaults_of
from iape.parts.source import describe
from iape.parts.typed import read_count

MAX_PASSES = 10_000
OFFERED = ("key", "module", "forward", "final_observations")
PROBED_SHAPES = (6, 4, 2, 3), (7, 4, 2), (7, 4, 1)  # Of the logits, values and observations.
# Between them, they reach every branch of the built-in losses.
PROBED_SETTINGS = (
    LossSettings(n=3, entropy_weight=0.1, value_clip=0.2),
    LossSettings(n=3, advantages="normalised", advantage_floor=0.1, control_variate=True),
)
# The log's own columns. A test holds this to those of a real run.
RESERVED_METRICS = {
    *("step", "loss", "steps_per_second", "episodes", "episode_return", "episode_length"),
    *("train_return", "validation_return", "test_return", "entropy", "head_share"),
    *("head_disagreement", "first_ratio", "first_ratio_error", "gradient_norm"),
    *("largest_reward", "value_size", "approx_kl", "explained_variance", "weight_norm"),
    *("encoder_norm", "bonus", "bonus_loss", "critic_loss"),
}


def as_loss(found: Any) -> Loss:
    return found if isinstance(found, Loss) else Loss(found)


def _defaults(found: Any) -> Options:
    loss = as_loss(found)
    options: Options = {}
    for function in filter(callable, (loss.prepare, loss.function)):
        options |= defaults_of(function, after=3)  # type: ignore[arg-type]
    # With the default None, these too ask for what their names say.
    return {k: v for k, v in options.items() if k not in OFFERED or v is not None}


LOSS = Kind("loss", BUILT_IN, _defaults)


def make_loss(part: Part, options: Options, settings: LossSettings, shapes: Any) -> BoundLoss:
    loss = as_loss(part.found)
    try:
        asked = [name for name in asked_for(loss.function) if name in OFFERED]
        inspect.signature(loss.function).bind(None, None, None, **dict.fromkeys(asked))
    except TypeError as error:
        raise InputError(
            f"{part.label} must be a function with the signature (outputs, trajectory, settings), "
            "and a default for each of its options"
        ) from error
    asked += asked_for(loss.prepare) if callable(loss.prepare) else []
    wants_module = "module" in asked and "module" not in options
    if wants_module != isinstance(loss.module, nn.Module) or (loss.module and not wants_module):
        raise InputError(
            f"{part.label} must be Loss(function, module=A_FLAX_MODULE()), where the function "
            "or `prepare` has an argument `module`"
        )
    for name in ("passes", "critic_passes"):
        read_count(f"{part.label}: `{name}`", getattr(loss, name), most=MAX_PASSES)
    return BoundLoss(loss, settings, options, not part.is_users, shapes)


def probe_loss(label: str, loss: BoundLoss) -> Probe:
    """Its values, gradients and policies. It also checks the loss and its hooks.

    A built-in one is probed at a small size, and a user's as the run has it.
    """
    hooks, variants = loss.hooks, [loss]
    if loss.is_built_in:
        shapes = [jax.ShapeDtypeStruct(shape, "float32") for shape in PROBED_SHAPES]
        small = Outputs(*shapes[:2]), shapes[2]  # type: ignore[arg-type]
        variants = [
            dataclasses.replace(loss, settings=own, shapes=small) for own in PROBED_SETTINGS
        ]

    def use(loss: BoundLoss, key: Any, outputs: Outputs, steps: Trajectory, seen: Any) -> Any:
        variables = loss.with_first_variables({"params": {}}, key)
        if hooks.module and not jax.tree.leaves(variables):
            raise InputError(f"{label}: its module must be used")
        policies = [own(outputs.logits[0], steps.heads[0]) for own in (hooks.act, hooks.evaluate)]
        frames = seen[0].astype(float)
        critic = hooks.critic and hooks.critic.init_with_output(key, frames, False, method=encode)

        def total(params: Any, outputs: Outputs) -> Any:
            own = {**variables, "params": params}
            (value, metrics), prepared = loss.alone(own, key, outputs, steps, seen)
            _check_results(label, outputs, value, metrics, prepared, policies)
            return jnp.asarray(value, float)

        found = jax.value_and_grad(total, argnums=(0, 1))(variables["params"], outputs)
        return found, policies, critic, hooks.critic_passes

    outputs, steps, seen = made_up(variants[0].minibatch_shapes())
    heads, actions = outputs.logits.shape[2:]
    steps = steps._replace(
        actions=steps.actions % actions,
        truncated=steps.truncated & steps.done,
        heads=steps.heads % heads,
        behaviour_log_probs=-np.abs(steps.behaviour_log_probs),
    )
    return Probe(
        lambda *given: [use(variant, *given) for variant in variants],
        (np.zeros(2, np.uint32), outputs, steps, seen),
        [(variant.settings, sorted(loss.options.items())) for variant in variants],
    )


def _check_results(
    label: str, outputs: Outputs, total: Any, metrics: Any, prepared: Any, policies: list[Any]
) -> None:
    steps, batch, _, actions = outputs.logits.shape
    total, metrics = jax.tree.map(_as_array, (total, metrics))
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


def _as_array(value: Any) -> Any:
    return jnp.asarray(value) if isinstance(value, int | float) else value
