"""Streams of randomness that nothing else can come upon.

Levels, iterations, times and the parts of a split key are all folded in as numbers below 2^31, by
us and by users' environments. A stream's number is above that.
"""

import jax
from jax import Array

EVALUATION, LOSS, FILM, PREPARE, CRITIC, BONUS, BONUS_LOSS, RANDOM_PLAY = range(2**31, 2**31 + 8)


def of(key: Array, stream: int) -> Array:
    return jax.random.fold_in(key, stream)
