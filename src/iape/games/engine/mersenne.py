"""MT19937, from which a level takes all its randomness, at its start and during play."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

WORDS, MIDDLE_WORD = 624, 397
AT_ONCE = WORDS - MIDDLE_WORD  # So many words in a row do not depend on each other.
SEED_MULTIPLIER = np.uint32(1812433253)
TWIST = np.uint32(0x9908B0DF)
TOP_BIT = np.uint32(0x80000000)
TEMPER_MASKS = (np.uint32(0x9D2C5680), np.uint32(0xEFC60000))


class Twister(NamedTuple):
    """The last 624 words, as a ring. A twist of them all would run at every step under vmap."""

    ring: Array
    place: Array  # Of the oldest.

    def upcoming(self, count: int) -> Array:
        """Its next words, at most AT_ONCE."""
        own, middle = (
            self.ring[(self.place + start + np.arange(count + 1)) % WORDS]
            for start in (0, MIDDLE_WORD)
        )
        return _following(own, middle[:-1])

    def after(self, upcoming: Array, used: Array) -> "Twister":
        """Once the first `used` of those words have been taken."""
        ahead = np.arange(len(upcoming))
        places = jnp.where(ahead < used, (self.place + ahead) % WORDS, WORDS)
        return Twister(self.ring.at[places].set(upcoming, mode="drop"), (self.place + used) % WORDS)


def first_words(seed: Array, count: int) -> Array:
    """The 624 words of the seeding, and the `count` that follow."""

    def one_pass(ring: Array, _: None) -> tuple[Array, Array]:
        fresh = _following(ring[: AT_ONCE + 1], ring[MIDDLE_WORD:])
        return jnp.concatenate([ring[AT_ONCE:], fresh]), fresh

    seeded = _seeded(seed, WORDS)
    _, passes = jax.lax.scan(one_pass, seeded, length=-(-count // AT_ONCE))
    return jnp.concatenate([seeded, passes.ravel()[:count]])


def first_outputs(seed: Array, count: int) -> Array:
    if count > AT_ONCE:
        return temper(first_words(seed, count)[WORDS:])
    seeded = _seeded(seed, MIDDLE_WORD + count)
    return temper(_following(seeded[: count + 1], seeded[MIDDLE_WORD:]))


def running_on(words: Array, used: Array) -> Twister:
    """The generator after `used` outputs of `first_words`."""
    return Twister(jax.lax.dynamic_slice(words, (used,), (WORDS,)), jnp.int32(0))


def temper(words: Array) -> Array:
    """Words -> outputs."""
    words ^= words >> 11
    words ^= (words << 7) & TEMPER_MASKS[0]
    words ^= (words << 15) & TEMPER_MASKS[1]
    return words ^ (words >> 18)


def _seeded(seed: Array, count: int) -> Array:
    def seed_word(word: Array, index: Array) -> tuple[Array, Array]:
        return SEED_MULTIPLIER * (word ^ (word >> 30)) + index, word

    indices = jnp.arange(1, count + 1, dtype=jnp.uint32)
    return jax.lax.scan(seed_word, seed.astype(jnp.uint32), indices, unroll=5)[1]


def _following(own: Array, middle: Array) -> Array:
    """Word i + 624 comes from words i and i + 1, in `own`, and from word i + 397."""
    joined = (own[:-1] & TOP_BIT) | (own[1:] & ~TOP_BIT)
    return middle ^ (joined >> 1) ^ ((joined & 1) * TWIST)
