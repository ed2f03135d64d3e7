"""Gradient clipping, then Adam, or Muon for the hidden matrices and Adam for the rest."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from iape.training.plan import Plan, Rates

MUON_MOMENTUM = 0.9
HIDDEN = ("encoder", "belief", "cell")
DECAY_PER_L2 = 500.0  # With Muon, an update shrinks a weight by its rate times this times l2.


def decays(plan: Plan) -> bool:
    """Whether l2 is a decay. In the gradient, Muon would rescale it with the rest."""
    return plan.settings.optimizer == "muon"


def make_optimizer(plan: Plan, rates: Rates, epochs: int) -> optax.GradientTransformation:
    settings = plan.settings
    updates = settings.iterations * epochs * (settings.num_envs // settings.minibatch)

    def at_rate(directions: Any, rate: float) -> optax.GradientTransformation:
        decay = optax.identity()
        if decays(plan) and rates.l2 is not None:  # Never past 0.
            decay = optax.add_decayed_weights(jnp.minimum(DECAY_PER_L2 * rates.l2, 1 / rate))
        falling = optax.linear_schedule(rate, 0.0, updates)
        return optax.chain(
            directions,
            decay,
            _slowed_heads(plan),
            optax.scale_by_learning_rate(falling if settings.anneal else lambda _: rate),
        )

    steps = at_rate(optax.scale_by_adam(eps=rates.adam_epsilon), rates.learning_rate)
    if settings.optimizer == "muon":
        # With no factor for a matrix's shape.
        muon = optax.contrib.scale_by_muon(beta=MUON_MOMENTUM, weight_dimension_numbers=_axes)
        steps = optax.partition(
            {"muon": at_rate(muon, rates.muon_rate), "adam": steps},
            lambda params: jax.tree.map_with_path(_label, params),
        )
    gradients = [optax.clip_by_global_norm(rates.max_grad_norm)]
    if rates.l2 is not None and not decays(plan):
        # Eq. 33's penalty. Before the clip, it would shrink whenever the loss's gradient is large.
        gradients.append(optax.add_decayed_weights(2 * rates.l2))
    return optax.chain(optax.chain(*gradients), steps)


def _label(path: Any, weights: jax.Array) -> str:
    return "muon" if path[0].key in HIDDEN and weights.ndim == 2 else "adam"


def _slowed_heads(plan: Plan) -> optax.GradientTransformation:
    """Each head has a share of the data, so its steps are noisier. Adam keeps their size."""
    settings = plan.settings
    count = plan.network.heads if plan.network.own_scale is None else 1
    value = count**-settings.head_slowdown
    factors = {"value": value, "policy": value * (count**-0.5 if settings.slow_heads else 1.0)}

    def slowed(path: Any, step: jax.Array) -> jax.Array:
        return step * factors.get(path[0].key, 1.0)

    return optax.stateless(lambda steps, _: jax.tree.map_with_path(slowed, steps))


def _axes(tree: Any) -> Any:
    return jax.tree.map(lambda _: optax.contrib.MuonDimensionNumbers(), tree)
