"""A built-in loss is known by what it computes, so that an edit to the package's file is seen."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.losses.interface import Loss, LossSettings, Trajectory
from iape.networks import Outputs

STEPS, GAMES, HEADS, ACTIONS = 6, 4, 2, 3
TOLERANCE = 1e-3  # Processors and releases of JAX round differently.
# Between them, they reach every branch.
SETTINGS = (
    LossSettings(n=3, entropy_weight=0.1, value_clip=0.2),
    LossSettings(n=3, advantages="normalised", advantage_floor=0.1, control_variate=True),
)


@functools.cache
def fingerprint(loss: Loss) -> list[float]:
    """Its values and its policies on fixed inputs, and its gradients along a fixed direction."""
    random: Any = np.random.RandomState(0)  # This generator's numbers never change.

    def normal(*shape: int) -> Any:
        return random.normal(size=shape).astype(np.float32)

    shapes = (STEPS, GAMES, HEADS, ACTIONS), (STEPS + 1, GAMES, HEADS)
    outputs, direction = (Outputs(*(normal(*shape) for shape in shapes)) for _ in range(2))
    actions, heads = (random.randint(count, size=(STEPS, GAMES)) for count in (ACTIONS, HEADS))
    rewards, endings, log_probs, values = normal(4, STEPS, GAMES)
    steps = Trajectory(
        actions, rewards, endings > 1, endings > 2, heads, heads, log_probs / 2 - 1.5, values
    )

    def total(settings: LossSettings, steps: Trajectory, outputs: Outputs) -> Array:
        prepared = loss.prepare and loss.prepare(steps, steps.behaviour_values[0], settings)
        result = loss.function(outputs, steps._replace(prepared=prepared), settings)
        return result[0] if isinstance(result, tuple) else result

    def measure(steps: Trajectory, outputs: Outputs) -> Array:
        along = [
            jax.jvp(functools.partial(total, s, steps), [outputs], [direction]) for s in SETTINGS
        ]
        policies = (own(outputs.logits[0], steps.heads[0]) for own in (loss.act, loss.evaluate))
        return jnp.array([*along, [policy.mean() for policy in policies]]).ravel()

    quickly = {"xla_backend_optimization_level": 0}
    return jax.jit(measure, compiler_options=quickly)(steps, outputs).tolist()


def are_alike(one: Sequence[float], other: Sequence[float]) -> bool:
    return bool(np.allclose(one, other, TOLERANCE, TOLERANCE / 10))
