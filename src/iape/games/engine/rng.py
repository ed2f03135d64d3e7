"""Procgen's random choices, from the generator's outputs."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

SPARE_PICKS = 16  # For the repeats among distinct picks.


class Rng:
    """Reads the outputs in order while a level or a step is traced. `cursor` is its whole state.

    It ends past the last output if a level needed more than there are, and `Game` checks that.
    """

    def __init__(self, outputs: Array, cursor: Array | int = 0) -> None:
        self.outputs, self.cursor = outputs, jnp.int32(cursor)

    def pick(self, choices: Array | int, when: Array | bool = True) -> Array:
        """The next output modulo `choices`. It is used up only `when` the game picks."""
        return modulo(self._next(when), choices)

    def fraction(self, when: Array | bool = True) -> Array:
        return as_fractions(self._next(when))

    def picks(self, choices: Any, made: Array | int) -> Array:
        """Several picks in a row, of which the game makes only the first `made`."""
        return modulo(self.take(len(choices), made), jnp.asarray(choices))

    def fractions(self, count: int, made: Array | int) -> Array:
        return as_fractions(self.take(count, made))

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

    def distinct_from(self, listed: Array, most: int, made: Array | int) -> Array:
        """The same for `made` different tiles: [most]."""
        counts, tries = jnp.cumsum(listed), most + SPARE_PICKS
        picks = modulo(self.take(tries, 0), counts[-1])
        new = ~jnp.any((picks[:, None] == picks) & np.tri(tries, k=-1, dtype=bool), axis=1)
        turns = nth_true(new, np.arange(most))
        self.skip(jnp.where(made > 0, turns[made - 1] + 1, 0))
        self.run_out(new.sum() < made)
        return nth_true(listed, picks[turns])

    def take(self, count: int, made: Array | int) -> Array:
        outputs = self.ahead(np.arange(count))
        self.skip(made)
        return outputs

    def ahead(self, offsets: Any) -> Array:
        """Outputs that are still to come. None is used up."""
        return self.outputs.at[self.cursor + offsets].get(mode="clip")

    def skip(self, count: Any) -> None:
        self.cursor = self.cursor + jnp.asarray(count, jnp.int32)

    def run_out(self, when: Array) -> None:
        """For a level that passes some other bound of ours, so that it is noticed likewise."""
        self.skip(when * (len(self.outputs) + 1))

    def scan(self, turn: Callable[["Rng", Any, Any], Any], carry: Any, items: Any) -> Any:
        """As `lax.scan`, with `turn(rng, carry, item)`."""

        def body(both: Any, item: Any) -> Any:
            rng = Rng(self.outputs, both[0])
            carry, result = turn(rng, both[1], item)
            return (rng.cursor, carry), result

        (self.cursor, carry), results = jax.lax.scan(body, (self.cursor, carry), items)
        return carry, results

    def sweep(
        self, find: Callable[[Any], Array], change: Callable[["Rng", Any, Array], Any], tiles: Any
    ) -> Any:
        """Goes once through the tiles, with one turn for each that `find` marks at that moment."""

        def next_hit(tiles: Any, last: Array | int) -> Array:
            hits = find(tiles).ravel()
            return first_true(hits & (np.arange(len(hits)) > last))

        def turn(carry: Any) -> Any:
            cursor, tiles, hit = carry
            rng = Rng(self.outputs, cursor)
            tiles = change(rng, tiles, hit)
            return rng.cursor, tiles, next_hit(tiles, hit)

        end, start = jax.eval_shape(find, tiles).size, (self.cursor, tiles, next_hit(tiles, -1))
        self.cursor, tiles, _ = jax.lax.while_loop(lambda carry: carry[2] < end, turn, start)
        return tiles

    def _next(self, when: Array | bool) -> Array:
        output = self.outputs[self.cursor]
        self.skip(when)
        return output


def as_fractions(outputs: Array) -> Array:
    return outputs.astype(jnp.float32) / 2.0**32


def modulo(outputs: Array, choices: Any) -> Array:
    return (outputs % jnp.maximum(choices, 1).astype(jnp.uint32)).astype(jnp.int32)


def first_true(mask: Array) -> Array:
    """Its index, or the length if there is none."""
    return jnp.where(mask, jnp.arange(len(mask)), len(mask)).min()


def nth_true(mask: Array, places: Any) -> Array:
    """The indices, in row order, of the flags at those places in the list of all that are set."""
    return jnp.sum(jnp.cumsum(mask) <= places[:, None], axis=1)
