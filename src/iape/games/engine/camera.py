"""Where a box of the world is on the screen, and which texel each of its pixels takes.

All of it is along one axis, in the engine's own order of operations, since many pixel centres lie
on a texel's very edge.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine import fusion
from iape.games.engine.painting import PIXELS

FRACTION_BITS = 16  # The engine steps through an image in fixed point.
ONE = 1 << FRACTION_BITS
THINNEST = 0.05  # In pixels. It keeps the steps through an empty slot's image finite.


class Span(NamedTuple):
    """In pixels, from the left or from the top."""

    start: Any
    size: Any

    def covered(self) -> tuple[Array, Array]:
        """The first pixel, and the one past the last."""
        return _nearest(self.start).clip(0), _nearest(self.start + self.size)

    def covers(self, pixels: Any) -> Array:
        first, end = self.covered()
        return (pixels >= first) & (pixels < end)

    def texels(self, pixels: Any, count: Any, rounded: Any = True, pieces: Any = None) -> Array:
        """Of an upright image that is `count` texels long; -1 where it is not drawn.

        The first step is not `rounded` for a background or a translucent sprite. The image is
        repeated in each of `pieces`.
        """
        offset, size = (0, self.size) if pieces is None else self._piece_at(pixels, pieces)
        piece = self if pieces is None else Span(self.start + offset, size)
        exact = (ONE * count) / jnp.maximum(piece.size, THINNEST)
        step, first = jnp.floor(exact), piece.covered()[0]
        if rounded is False:  # Under a fixed camera, a whole background can lie on such edges.
            step -= _exceeds(step, jnp.maximum(piece.size, THINNEST), ONE * count)
        start = jnp.ceil((first + 0.5 - offset - self.start) * jnp.where(rounded, step, exact))
        found = start.astype(jnp.int32) - 1 + (pixels - first) * step.astype(jnp.int32)
        found >>= FRACTION_BITS
        return jnp.where(self.covers(pixels) & (found < count), found, -1)

    def _piece_at(self, pixels: Any, pieces: Any) -> tuple[Array, Array]:
        """Its distance from the start, and its size."""
        size = jnp.maximum(self.size, THINNEST) / pieces
        nearest = jnp.clip(jnp.round((pixels + 0.5 - self.start) / size), 0, pieces - 1)
        nearest -= pixels < _nearest(self.start + size * nearest)
        return fusion.rounded(size * nearest), size


class View(NamedTuple):
    """The square of the world that the picture shows."""

    x: Any
    y: Any
    tiles: int

    @property
    def unit(self) -> np.float32:
        """Pixels a tile."""
        return np.float32(PIXELS) / np.float32(self.tiles)

    def across(self, left: Any, width: Any, grown: float = 0.0) -> Span:
        scroll = self.unit * (self.x - PIXELS / self.unit / 2)
        return Span((left - grown) * self.unit - scroll, (width + 2 * grown) * self.unit)

    def down(self, top: Any, height: Any, grown: float = 0.0) -> Span:
        side = PIXELS / self.unit
        scroll = self.unit * (self.y - side / 2)
        return Span(((side - top) - grown) * self.unit + scroll, (height + 2 * grown) * self.unit)

    def times_into(self, length: Array, thickness: Array) -> Array:
        """How many square pieces a box is cut into. Some are within rounding of one more."""
        length, thickness = length * self.unit, thickness * self.unit
        guess = jnp.round(length / thickness)
        return jnp.maximum(1, guess - _exceeds(guess, thickness, length))


def _exceeds(whole: Array, factor: Array, bound: Any) -> Array:
    """Whether the unrounded product is above a bound that is close to it."""

    def halves(number: Array) -> tuple[Array, Array]:
        """Of its bits, so that their products are exact."""
        high = (number.view(jnp.int32) & ~0xFFF).view(jnp.float32)
        return high, number - high

    (a, b), (c, d) = halves(whole), halves(factor)
    return bound - a * c - a * d - b * c < b * d


def floor(position: Any) -> Any:
    """NumPy's numbers stay NumPy's."""
    return (jnp if isinstance(position, jax.Array) else np).floor(position)


def _nearest(position: Any) -> Any:
    # Adding 0.5 would round a position that is a last bit short of a half.
    whole = floor(position)
    return whole.astype(np.int32) + (position - whole >= 0.5)
