"""DrAC, after Raileanu et al. 2021: PPO, held to the same policy and value on a cropped frame.

python -m iape.experiments.train --preset procgen --env maze --loss examples/drac.py:loss

The authors sample one action on the plain frame to estimate the cross-entropy, which is exact here.
They also try seven other augmentations, and choose among them with a bandit.
"""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from iape import InputError
from iape.losses import BUILT_IN, LossSettings, Outputs, Trajectory, owned


def random_crop(key: Array, frames: Array, pad: int) -> Array:
    """Each of [T, B, height, width, channels] is padded with its edge, and cut back at random."""
    if frames.ndim != 5:
        raise InputError("DrAC crops pictures: use --observation pixels")

    def crop(frame: Array, shift: Array) -> Array:
        rows, columns = (
            jnp.clip(jnp.arange(n) + shift[i], 0, n - 1) for i, n in enumerate(frame.shape[:2])
        )
        return frame[rows][:, columns]

    shifts = jax.random.randint(key, (*frames.shape[:2], 2), -pad, pad + 1)
    return jax.vmap(jax.vmap(crop))(frames, shifts)


def drac(
    outputs: Outputs,
    trajectory: Trajectory,
    settings: LossSettings,
    *,
    forward: Callable[..., Outputs],
    key: Array,
    weight: float = 0.1,
    pad: int = 12,
) -> tuple[Array, dict]:
    total, metrics = BUILT_IN["ppo"].function(outputs, trajectory, settings)
    plain = owned(stop_gradient(outputs), trajectory, settings)
    cropped = owned(forward(lambda frames: random_crop(key, frames, pad)), trajectory, settings)
    policy_term = -jnp.sum(jnp.exp(plain.policy) * cropped.policy, axis=-1).mean()
    value_term = 0.5 * jnp.mean((cropped.values - plain.values) ** 2)
    metrics |= {"drac_policy": policy_term, "drac_value": value_term}
    return total + weight * (policy_term + value_term), metrics


loss = dataclasses.replace(BUILT_IN["ppo"], function=drac)
