"""The first outputs of MT19937, which is all the randomness that a level uses."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

WORDS, MIDDLE_WORD = 624, 397
SEED_MULTIPLIER = np.uint32(1812433253)
TWIST = np.uint32(0x9908B0DF)
TOP_BIT = np.uint32(0x80000000)
TEMPER_MASKS = (np.uint32(0x9D2C5680), np.uint32(0xEFC60000))


def first_outputs(seed: Array, count: int) -> Array:
    """Output i needs the seeded words i and i + 1, and word i + 397 as it is by then."""
    if count >= WORDS:
        raise ValueError(f"{count} outputs would need the Twister's second round")

    def seed_word(word: Array, index: Array) -> tuple[Array, Array]:
        return SEED_MULTIPLIER * (word ^ (word >> 30)) + index, word

    indices = jnp.arange(1, min(MIDDLE_WORD + count, WORDS) + 1, dtype=jnp.uint32)
    _, words = jax.lax.scan(seed_word, seed.astype(jnp.uint32), indices, unroll=5)
    joined = (words[:count] & TOP_BIT) | (words[1 : count + 1] & ~TOP_BIT)
    twisted = (joined >> 1) ^ ((joined & 1) * TWIST)
    passes = [words[MIDDLE_WORD:]]
    for start in range(0, count, WORDS - MIDDLE_WORD):
        part = twisted[start : start + WORDS - MIDDLE_WORD]
        passes.append(passes[-1][: len(part)] ^ part)
    bits = jnp.concatenate(passes[1:])
    bits ^= bits >> 11
    bits ^= (bits << 7) & TEMPER_MASKS[0]
    bits ^= (bits << 15) & TEMPER_MASKS[1]
    return bits ^ (bits >> 18)


class Dice:
    """Reads the outputs in order while a level is traced. `cursor` is its whole state.

    It ends past the last output if the level needed more than there are, and `Game` checks that.
    """

    def __init__(self, outputs: Array, cursor: Array | int = 0) -> None:
        self.outputs, self.cursor = outputs, jnp.int32(cursor)

    def pick(self, choices: Array | int, when: Array | bool = True) -> Array:
        """The next output modulo `choices`. It is used up only `when` the game picks."""
        output = self.outputs[self.cursor]
        self.cursor = self.cursor + jnp.asarray(when, jnp.int32)
        return modulo(output, choices)

    def picks(self, choices: list[int] | Array, made: Array | int) -> Array:
        """Several picks in a row, of which the game makes only the first `made`."""
        return modulo(self._take(len(choices), made), jnp.asarray(choices))

    def fractions(self, count: int, made: Array | int) -> Array:
        """Outputs over 2^32, of which the game takes only the first `made`."""
        return self._take(count, made).astype(jnp.float32) / 2.0**32

    def pick_until(self, choices: Array, is_allowed: Callable[[Array], Array]) -> Array:
        """Picks again and again, until the pick is allowed."""
        picks = modulo(self.outputs, choices)
        allowed = is_allowed(picks) & (jnp.arange(len(picks)) >= self.cursor)
        last = first_true(allowed)
        self.cursor = last + 1
        return picks[last]

    def pick_from(self, listed: Array, when: Array | bool = True) -> Array:
        """The number, in row order, of one of the tiles in a mask."""
        counts = jnp.cumsum(listed)
        return jnp.sum(counts <= self.pick(counts[-1], when))

    def _take(self, count: int, made: Array | int) -> Array:
        outputs = self.outputs.at[self.cursor + np.arange(count)].get(mode="clip")
        self.cursor = self.cursor + made
        return outputs


def modulo(outputs: Array, choices: Array | int) -> Array:
    return (outputs % jnp.maximum(choices, 1).astype(jnp.uint32)).astype(jnp.int32)


def first_true(mask: Array) -> Array:
    """Its index, or the length if there is none."""
    return jnp.where(mask, jnp.arange(len(mask)), len(mask)).min()
