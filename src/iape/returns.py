"""Value targets and advantages for one sequence. Batch them with `jax.vmap`.

rewards[t] and discounts[t] follow action t, and discounts = gamma * (1 - done). values has one
more entry, for the belief after the last step. log_ratios[t] is the log of the learning policy's
probability of action t over that of the policy that acted.
"""

import chex
import jax.numpy as jnp
from jax import Array

from iape.loops import fused_scan


def clipped_iw_returns(
    rewards: Array,
    discounts: Array,
    log_ratios: Array,
    values: Array,
    *,
    n: int,
    w_min: float,
    w_max: float,
) -> Array:
    """The target g of Eq. 31: [T], [T], [T], [T+1] -> [T].

    g(s) = sum_{t=s..e} gamma^(t-s) w(s,t) r(t+1) + gamma^(e+1-s) w(s,e) V(e+1), where w(s,t) is
    the clipped *product* of the ratios from s to t, and e = min(s + n, T) - 1.
    """
    _check_shapes(values, rewards, discounts, log_ratios)
    weights = _clipped_products(log_ratios, n, w_min, w_max)
    before, after = _discount_products(discounts, n)
    length = len(rewards)
    bootstrap = jnp.asarray(values)[jnp.minimum(jnp.arange(length) + n, length)]
    paid = jnp.sum(before * weights * _windows(rewards, n, fill=0.0), axis=1)
    return paid + after[:, -1] * weights[:, -1] * bootstrap


def control_variate_returns(
    rewards: Array,
    discounts: Array,
    log_ratios: Array,
    values: Array,
    *,
    n: int,
    w_min: float,
    w_max: float,
) -> Array:
    """Eq. 31 with a control variate: [T], [T], [T], [T+1] -> [T].

    g(s) = V(s) + sum_{t=s..e} gamma^(t-s) w(s,t) (r(t+1) + gamma V(t+1) - V(t)), with Eq. 31's w
    and e. The weights multiply differences, so their noise does not grow with the size of V.
    """
    _check_shapes(values, rewards, discounts, log_ratios)
    weights = _clipped_products(log_ratios, n, w_min, w_max)
    before, _ = _discount_products(discounts, n)
    errors = _windows(_td_errors(rewards, discounts, values), n, fill=0.0)
    return values[:-1] + jnp.sum(before * weights * errors, axis=1)


def iw_advantages(
    rewards: Array, discounts: Array, log_ratios: Array, values: Array, targets: Array
) -> Array:
    """The advantage of Eq. 32, A(s) = p(s) (r(s+1) + gamma g(s+1) - V(s)): -> [T]."""
    _check_shapes(values, log_ratios)
    return jnp.exp(log_ratios) * unweighted_advantages(rewards, discounts, values, targets)


def unweighted_advantages(rewards: Array, discounts: Array, values: Array, targets: Array) -> Array:
    """Eq. 32 before its ratio p(s): -> [T]."""
    _check_shapes(values, rewards, discounts, targets)
    return rewards + discounts * jnp.append(targets[1:], values[-1]) - values[:-1]


def clipped_share(
    discounts: Array, log_ratios: Array, *, n: int, w_min: float, w_max: float
) -> Array:
    """The share of the weights w(s,t) used by Eq. 31 that the bounds change: -> scalar."""
    log_products = jnp.cumsum(_windows(log_ratios, n, fill=0.0), axis=1)
    clipped = (log_products < jnp.log(w_min)) | (log_products > jnp.log(w_max))
    before, _ = _discount_products(discounts, n)
    used = (before > 0) & (_windows(jnp.ones_like(discounts), n, fill=0.0) > 0)
    return jnp.mean(clipped, where=used)


def vtrace(
    rewards: Array, discounts: Array, log_ratios: Array, values: Array, *, ratio_max: float = 1.0
) -> tuple[Array, Array]:
    """V-trace (Espeholt et al. 2018) with both clips at `ratio_max`: -> targets, advantages."""
    _check_shapes(values, rewards, discounts, log_ratios)
    log_clipped = jnp.minimum(log_ratios, jnp.log(ratio_max))
    ratios = jnp.exp(log_clipped)
    errors = ratios * _td_errors(rewards, discounts, values)
    targets = values[:-1] + _sum_backward(errors, discounts * ratios)
    return targets, iw_advantages(rewards, discounts, log_clipped, values, targets)


def gae(rewards: Array, discounts: Array, values: Array, *, decay: float) -> Array:
    """Generalized advantage estimation (Schulman et al. 2016), with lambda = `decay`: -> [T]."""
    _check_shapes(values, rewards, discounts)
    return _sum_backward(_td_errors(rewards, discounts, values), discounts * decay)


def _windows(sequence: Array, n: int, *, fill: float) -> Array:
    """Row s holds sequence[s : s + n], filled past the end: [T] -> [T, min(n, T)]."""
    length = len(sequence)
    width = min(n, length)
    padded = jnp.pad(jnp.asarray(sequence, float), (0, width), constant_values=fill)
    return padded[jnp.arange(length)[:, None] + jnp.arange(width)]


def _clipped_products(log_ratios: Array, n: int, w_min: float, w_max: float) -> Array:
    """Row s holds w(s,s), w(s,s+1), ..."""
    log_products = jnp.cumsum(_windows(log_ratios, n, fill=0.0), axis=1)
    return jnp.exp(jnp.clip(log_products, jnp.log(w_min), jnp.log(w_max)))


def _discount_products(discounts: Array, n: int) -> tuple[Array, Array]:
    """For each window, the discount gathered before each of its steps, and after."""
    after = jnp.cumprod(_windows(discounts, n, fill=1.0), axis=1)
    return jnp.pad(after[:, :-1], ((0, 0), (1, 0)), constant_values=1.0), after


def _td_errors(rewards: Array, discounts: Array, values: Array) -> Array:
    return rewards + discounts * values[1:] - values[:-1]


def _sum_backward(terms: Array, decays: Array) -> Array:
    def add(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        term, decay = step
        total = term + decay * later
        return total, total

    return fused_scan(add, jnp.zeros_like(terms[0]), (terms, decays), unroll=32, reverse=True)[1]


def _check_shapes(values: Array, *per_step: Array) -> None:
    chex.assert_rank(values, 1)
    chex.assert_shape(per_step, (len(values) - 1,))
