"""Paints Procgen's picture from back to front: the background, tiles, bodies and plain shapes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine import grid, sprites
from iape.games.engine.camera import Span, View
from iape.games.engine.fusion import apart
from iape.games.engine.images import Atlas
from iape.games.engine.painting import PIXELS, TILE_BLEED, look_up, over
from iape.games.engine.sprites import ALL, Sprites
from iape.games.engine.walking import Tiles

VELOCITY_SQUARE = 0.2 * PIXELS


class Look(NamedTuple):
    """It tells levels apart and does not affect play."""

    background: Array
    offset: Array


class Tiling(NamedTuple):
    tiles: Tiles
    role: str
    theme: Any = None


class Brush(NamedTuple):
    view: View
    size: tuple[int, int]  # Of the world.
    look: Look
    atlases: tuple[Atlas, Atlas]  # The backgrounds', and the sprites'.
    texels: tuple[Any, Any]

    def background(self, spans: Any = None, pieces: tuple[Any, Any] = (None, None)) -> Array:
        """By default it is as high as the world, and slides by the level's offset."""
        start, height, width = self.atlases[0].place("background", self.look.background)
        across, down = spans or self.whole_world()
        if spans is None:
            aspect, own = width / height, np.float32(self.size[0] / self.size[1])
            slide = across.size * (self.look.offset * (aspect - own))
            across = Span(across.start - slide, across.size * (aspect / own))
        columns, rows = apart(
            lambda: (
                across.texels(ALL, width, False, pieces[0]),
                down.texels(ALL, height, False, pieces[1])[:, None],
            )
        )
        indices = jnp.where((columns < 0) | (rows < 0), 0, start + rows * width + columns)
        return look_up(self.texels[0], indices)

    def whole_world(self) -> tuple[Span, Span]:
        width, height = map(np.float32, self.size)
        return self.view.across(np.float32(0), width), self.view.down(height, height)

    def tiles(self, canvas: Array, *tilings: Tiling) -> Array:
        """Tiles are a little too large, so a pixel can be under two columns and under two rows."""
        (xs, across), (ys, down) = self._grid()
        images = [self.atlases[1].place(tiling.role, tiling.theme) for tiling in tilings]
        flags = [self._rows_of(tiling.tiles, xs, ys) for tiling in tilings]

        def under(spans: Span, counts: list[Any]) -> list[Any]:
            found = []
            for tile, is_there in _first_and_last(spans):
                span = Span(spans.start[tile], spans.size)
                texels = [jnp.where(is_there, span.texels(ALL, count), -1) for count in counts]
                found.append((tile, texels))
            return found

        columns, rows = apart(
            lambda: (under(across, [i[2] for i in images]), under(down, [i[1] for i in images]))
        )
        layers = []
        for column, column_texels in columns:
            for row, row_texels in rows:
                indices = jnp.int32(0)
                kinds = zip(images, flags, column_texels, row_texels, strict=True)
                for (start, _, width), bits, us, ts in kinds:
                    line = apart(lambda b=bits, r=row, t=ts: jnp.where(t < 0, 0, b[r]))  # type: ignore[misc]
                    drawn = _is_set(line, column) & (us >= 0)
                    indices = jnp.where(drawn, start + ts[:, None] * width + us, indices)
                layers.append(indices)
        if all(tiling.role in self.atlases[1].opaque for tiling in tilings):
            top = layers[0]
            for layer in layers[1:]:
                top = jnp.where(layer > 0, layer, top)
            layers = [top]
        for layer in layers:
            canvas = over(look_up(self.texels[1], layer), canvas)
        return canvas

    def dots(self, canvas: Array, tiles: Tiles, share: float, colour: Sequence[int]) -> Array:
        """A plain square in the middle of each of the tiles, of that share of its side."""
        (xs, across), (ys, down) = self._grid()

        def under(spans: Span) -> tuple[Array, Array]:
            dots = Span(spans.start + spans.size * (1 - share) / 2, spans.size * share)
            return _first_and_last(dots)[1]

        (column, in_column), (row, in_row) = under(across), under(down)
        line = apart(lambda: jnp.where(in_row, self._rows_of(tiles, xs, ys)[row], 0))
        return plain(canvas, _is_set(line, column) & in_column, colour)

    def bodies(self, canvas: Array, *groups: Sprites, depth: int = 4) -> Array:
        return sprites.draw(canvas, groups, self.view, self.atlases[1], self.texels[1], depth)

    def bar(self, canvas: Array, box: tuple[Any, ...], colour: Sequence[int]) -> Array:
        """`box` is its left, top, width and height on the screen, in tiles."""
        left, top, width, height = (length * self.view.unit for length in box)
        covered = Span(left, width).covers(ALL) & Span(top, height).covers(ALL[:, None])
        return plain(canvas, covered, colour)

    def _grid(self) -> tuple[tuple[Array, Span], tuple[Array, Span]]:
        """The columns and the rows that can be in view, both rising, and their spans."""
        offsets, one = np.arange(self.view.tiles + 3, dtype=np.int32) - 1, np.float32(1)
        xs, ys = (
            jnp.floor(centre - self.view.tiles / 2).astype(jnp.int32) + offsets
            for centre in self.view[:2]
        )
        across = self.view.across(xs.astype(jnp.float32), one, TILE_BLEED)
        return (xs, across), (ys, self.view.down((ys + 1).astype(jnp.float32), one, TILE_BLEED))

    def _rows_of(self, tiles: Tiles, xs: Array, ys: Array) -> Array:
        return grid.pack(jnp.broadcast_to(tiles(xs, ys[:, None]), (len(ys), len(xs))))


def plain(canvas: Array, covered: Any, colour: Sequence[int]) -> Array:
    return jnp.where(covered, np.uint32(colour[0] | colour[1] << 8 | colour[2] << 16), canvas)


def velocity_squares(canvas: Array, shares: tuple[Array, Array]) -> Array:
    """Procgen's `paint_vel_info`, from vx and vy as shares of their usual greatest."""
    squares = (ALL + 0.5) // VELOCITY_SQUARE
    for square, share in enumerate(shares):
        grey = jnp.clip(255 * (0.5 + share / 2), 0, 255).astype(jnp.uint32) * 0x010101
        canvas = jnp.where((squares == 0)[:, None] & (squares == square), grey, canvas)
    return canvas


def _first_and_last(spans: Span) -> list[tuple[Array, Array]]:
    """For each pixel: the earlier span over it if there are two, and the last if there is any."""
    covers = spans.covers(ALL[:, None])
    last = jnp.where(covers, np.arange(covers.shape[1]), 0).max(axis=1)
    count = covers.sum(axis=1)
    return [(jnp.maximum(last - 1, 0), count > 1), (last, count > 0)]


def _is_set(lines: Array, columns: Array) -> Array:
    return (lines[:, None] >> columns.astype(jnp.uint32)) & 1 == 1
