"""Sprites laid out so that a row of pixels is one slice, and no pixel needs a lookup of its own.

Positions are whole numbers of units, so fine that every texel boundary is one of them.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.coinrun.world import VIEW
from iape.games.engine.fusion import apart
from iape.games.engine.painting import PIXELS, TILE_BLEED, over

TEXELS = 128  # The side of every square image but the trail's.
TILE = 3200
PIXEL = TILE * VIEW // PIXELS
BLEED = round(TILE * TILE_BLEED)
# Within their tiles, the pixels of a row lie on every multiple of this, plus a common remainder.
SPACING = TILE // PIXELS
NEXT_PLACE = pow(VIEW, -1, PIXELS)  # That many pixels on, one is SPACING further into its tile.
SPRITE_ROWS = -(-TILE // PIXEL)  # A tile covers at most this many rows of pixels.
TOP_TEXELS = TEXELS * PIXEL // TILE  # The first of those rows shows one of this many.


class Tiling(NamedTuple):
    """Of sprites that fill a tile, and `bleed` units more on each side."""

    bleed: int

    @property
    def texel(self) -> int:
        return (TILE + 2 * self.bleed) // TEXELS

    @property
    def grain(self) -> int:
        """Remainders that differ by less show the same texels."""
        return math.gcd(self.texel, SPACING)

    def locate(self, positions: Any) -> tuple[Any, Any]:
        """The last tile over each position, and how many units into its sprite that lies."""
        return divmod(positions + self.bleed, TILE)

    def sheets(self, sprites: np.ndarray) -> list[np.ndarray]:
        """[themes, kinds, rows, columns] -> for each kind, [themes, remainders, rows, 2 PIXELS]."""
        remainders = np.arange(0, SPACING, self.grain)[:, None]
        columns = (remainders + PIXEL * np.arange(2 * PIXELS)) % TILE // self.texel
        return [kind[:, ::-1, columns].swapaxes(1, 2).copy() for kind in sprites.swapaxes(0, 1)]

    def paint(
        self,
        canvas: Array,
        sheets: list[Any],
        theme: Array,
        left: Array,
        heights: Array,
        layers: list[Array],
    ) -> Array:
        """A layer holds each pixel's kind of sprite, counted from 1. All else is clear.

        `left` is the first column's position, and `heights` says how far up a sprite each row is.
        """
        place, remainder = jnp.divmod(self.locate(left)[1], SPACING)
        sheet = theme * sheets[0].shape[1] + remainder // self.grain
        firsts = (sheet * TEXELS + heights // self.texel) * 2 * PIXELS + place * NEXT_PLACE % PIXELS

        def blend() -> Array:
            planes, result = [stretches(own.ravel(), firsts, PIXELS) for own in sheets], canvas
            for kinds in layers:
                layer = jnp.zeros_like(canvas)
                for kind, plane in enumerate(planes, 1):
                    layer = jnp.where(kinds == kind, plane, layer)
                result = over(layer, result)
            return result

        return apart(blend)


TILES, OBJECTS = Tiling(BLEED), Tiling(0)


def stretches(texels: Any, firsts: Array, length: int) -> Array:
    """[len(firsts), length]: from each of those texels on."""
    return jax.vmap(
        lambda first: jax.lax.dynamic_slice(texels, [first], [length], allow_negative_indices=False)
    )(firsts)


def strips_of(sprites: np.ndarray) -> np.ndarray:
    """All that a column of pixels can show, by sprite, column and top texel. The last is clear."""
    padded = np.pad(sprites, ((0, 0), (0, SPRITE_ROWS * TOP_TEXELS - TEXELS), (0, 0)))
    strips = padded.reshape(-1, SPRITE_ROWS, TOP_TEXELS, TEXELS).transpose(0, 3, 2, 1)
    return np.pad(strips.reshape(-1, SPRITE_ROWS), ((0, 1), (0, 0)))
