"""Running statistics, which bring observations and rewards near 1."""

import jax
import jax.numpy as jnp
from jax import Array

from iape.loops import fused_scan

Moments = dict[str, Array]
LIMIT = 10.0
EPSILON = 1e-8
PRIOR_COUNT = 1e-4


def first_moments(shape: tuple[int, ...] = ()) -> Moments:
    return {
        "count": jnp.float32(PRIOR_COUNT),
        "mean": jnp.zeros(shape),
        "variance": jnp.ones(shape),
    }


def first_ranged_moments(shape: tuple[int, ...]) -> Moments:
    """These also keep each entry's range, which tells a constant from one that varies little."""
    largest = jnp.full(shape, jnp.finfo(jnp.float32).max)
    return {**first_moments(shape), "low": largest, "high": -largest}


def with_samples(moments: Moments, samples: Array) -> Moments:
    """Chan's update, with samples [N, *shape]."""
    count = moments["count"] + len(samples)
    old, new = moments["count"] / count, len(samples) / count
    shift = samples.mean(axis=0) - moments["mean"]
    variance = old * moments["variance"] + new * samples.var(axis=0) + old * new * shift**2
    found = {"count": count, "mean": moments["mean"] + new * shift, "variance": variance}
    if "low" in moments:
        found["low"] = jnp.minimum(moments["low"], samples.min(axis=0))
        found["high"] = jnp.maximum(moments["high"], samples.max(axis=0))
    return found


def standardised(moments: Moments, values: Array) -> Array:
    """An entry that has never varied is 0: nothing was learned of it, and it has no scale."""
    scaled = over_deviation(values - moments["mean"], moments["variance"])
    return jnp.where(moments["low"] == moments["high"], 0.0, scaled)


def scaled_rewards(moments: Moments, rewards: Array, returns: Array) -> tuple[Moments, Array]:
    """Divides rewards [T, B] by the running deviation of the discounted returns, step by step."""

    def step(moments: Moments, row: Array) -> tuple[Moments, Array]:
        moments = with_samples(moments, row)
        return moments, moments["variance"]

    moments, variances = fused_scan(step, moments, returns, unroll=16)
    return moments, over_deviation(rewards, variances[:, None])


def over_deviation(values: Array, variance: Array) -> Array:
    return jnp.clip(values * jax.lax.rsqrt(variance + EPSILON), -LIMIT, LIMIT)
