"""The first outputs of MT19937, which is all the randomness that a level uses."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

OUTPUTS = 128  # A level makes at most 124 picks.
MIDDLE_WORD = 397
SEED_MULTIPLIER = np.uint32(1812433253)
TWIST = np.uint32(0x9908B0DF)
TOP_BIT = np.uint32(0x80000000)
TEMPER_MASKS = (np.uint32(0x9D2C5680), np.uint32(0xEFC60000))


def first_outputs(seed: Array) -> Array:
    """Output i < 227 needs only words i, i + 1 and i + 397 of the freshly seeded state."""

    def seed_word(word: Array, index: Array) -> tuple[Array, Array]:
        return SEED_MULTIPLIER * (word ^ (word >> 30)) + index, word

    indices = jnp.arange(1, MIDDLE_WORD + OUTPUTS + 1, dtype=jnp.uint32)
    _, words = jax.lax.scan(seed_word, seed.astype(jnp.uint32), indices, unroll=5)
    joined = (words[:OUTPUTS] & TOP_BIT) | (words[1 : OUTPUTS + 1] & ~TOP_BIT)
    bits = words[MIDDLE_WORD:] ^ (joined >> 1) ^ ((joined & 1) * TWIST)
    bits ^= bits >> 11
    bits ^= (bits << 7) & TEMPER_MASKS[0]
    bits ^= (bits << 15) & TEMPER_MASKS[1]
    return bits ^ (bits >> 18)


class Dice:
    """Reads the outputs in order while a level is traced. `cursor` is its whole state."""

    def __init__(self, outputs: Array, cursor: Array) -> None:
        self._outputs = outputs
        self.cursor = cursor

    def pick(self, choices: Array | int, when: Array | bool = True) -> Array:
        """The next output modulo `choices`. It is used up only `when` the game picks."""
        output = self._outputs[self.cursor]
        self.cursor = self.cursor + jnp.asarray(when, jnp.int32)
        return (output % jnp.maximum(choices, 1).astype(jnp.uint32)).astype(jnp.int32)

    def picks(self, choices: list[int], made: Array) -> Array:
        """Several picks in a row, of which the game makes only the first `made`."""
        outputs = self._outputs.at[self.cursor + np.arange(len(choices))].get(mode="clip")
        self.cursor = self.cursor + made
        return (outputs % np.array(choices, np.uint32)).astype(jnp.int32)
