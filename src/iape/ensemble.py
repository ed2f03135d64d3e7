"""Which head owns a level, and the ways of turning M heads into one policy.

A policy takes every head's logits [..., M, A] and the owning head [...], and returns
log-probabilities [..., A].
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

Policy = Callable[[Array, Array], Array]


def head_of(level: Array, num_heads: int) -> Array:
    """The head that owns each level: [...] -> [...]."""
    return level % num_heads


def consensus(logits: Array, heads: Array | None = None) -> Array:
    """The mean of the heads' probabilities, not of their logits."""
    return _log(jax.nn.softmax(logits).mean(axis=-2))


def owner(logits: Array, heads: Array) -> Array:
    """The policy of the head that owns the level."""
    return jax.nn.log_softmax(pick(logits, heads[..., None], axis=-2))


def link(logits: Array, heads: Array | None = None) -> Array:
    """LEEP's link: the heads' largest probability for each action, renormalised."""
    return jax.nn.log_softmax(jax.nn.log_softmax(logits).max(axis=-2))


POLICIES: dict[str, Policy] = {"consensus": consensus, "owner": owner, "link": link}


def entropy(log_probs: Array) -> Array:
    """In nats: [..., A] -> [...]."""
    return -jnp.sum(jnp.exp(log_probs) * log_probs, axis=-1)


def disagreement(logits: Array) -> Array:
    """The mean over heads of KL(head || consensus), in nats: [..., M, A] -> [...]."""
    return entropy(consensus(logits)) - entropy(jax.nn.log_softmax(logits)).mean(axis=-1)


def log_prob_of(log_probs: Array, actions: Array) -> Array:
    return pick(log_probs, actions)


def pick(values: Array, indices: Array, axis: int = -1) -> Array:
    """One entry along a short axis. Unlike a lookup, this and its gradient fuse with the rest."""
    numbers = jnp.arange(values.shape[axis]).reshape(-1, *[1] * (-1 - axis))
    return jnp.where(jnp.expand_dims(indices, axis) == numbers, values, 0).sum(axis)


def _log(probabilities: Array) -> Array:
    # A probability that underflows to 0 would make the entropy NaN.
    return jnp.log(jnp.maximum(probabilities, jnp.finfo(probabilities.dtype).tiny))
