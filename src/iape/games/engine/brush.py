"""Paints a scene as Procgen's 64 x 64 picture."""

import functools
import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine import grid, sprites, stamps
from iape.games.engine.camera import Span, floor
from iape.games.engine.fusion import apart
from iape.games.engine.images import Atlas
from iape.games.engine.painting import ALL, PIXELS, TILE_BLEED, look_up, over, to_rgb
from iape.games.engine.scene import Background, Bar, Dots, Grid, Pile, Scene, Velocity
from iape.games.engine.walking import Tiles

VELOCITY_SQUARE = 0.2 * PIXELS
WORD = 32


class Brush(NamedTuple):
    scene: Scene
    atlas: Atlas
    texels: Any

    def picture(self) -> Array:
        """uint8 [64, 64, 3]."""
        canvas = jnp.zeros((PIXELS, PIXELS), jnp.uint32)
        for layer in self.scene.layers:
            match layer:
                case Background():
                    canvas = self._background(layer)
                case Grid():
                    canvas = self._tiles(canvas, layer)
                case Dots():
                    canvas = self._dots(canvas, layer)
                case Pile():
                    canvas = self._bodies(canvas, layer)
                case Bar():
                    across, down = bar_spans(self.scene, layer)
                    covered = across.covers(ALL) & down.covers(ALL[:, None])
                    canvas = plain(canvas, covered, layer.colour)
                case Velocity():
                    canvas = velocity_squares(canvas, layer.shares)
                case _:
                    canvas = layer.paint(canvas)
        return to_rgb(canvas)

    def _background(self, layer: Background) -> Array:
        start, height, width = self.atlas.place("background", self.scene.look.background)
        across, down = background_spans(self.scene, layer, width / height)
        axes = (down, height, False, layer.pieces[1]), (across, width, False, layer.pieces[0])
        if (steady := self.atlas.steady) is None:
            rows, columns = apart(lambda: [span.texels(ALL, *rest) for span, *rest in axes])
            indices = start + rows[:, None] * width + columns
            return look_up(self.texels, jnp.where((columns < 0) | (rows < 0)[:, None], 0, indices))
        span, *rest = axes[1 - steady.axis]
        lines = apart(lambda: span.texels(ALL, *rest))

        def line(index: Array) -> Array:
            return jax.lax.dynamic_slice(self.texels, [start + PIXELS * index], [PIXELS])

        canvas = jnp.where(
            lines[:, None] < 0, 0, apart(lambda: jax.vmap(line)(jnp.maximum(lines, 0)))
        )
        return apart(lambda: canvas.T) if steady.axis == 0 else canvas

    def _tiles(self, canvas: Array, layer: Grid) -> Array:
        """Tiles are a little too large, so a pixel can be under two columns and under two rows."""
        (xs, across), (ys, down) = tiles_in_view(self.scene)
        images = [self.atlas.place(tiling.role, tiling.theme) for tiling in layer.tilings]
        flags = [flags_of(self.scene, tiling.tiles, xs, ys) for tiling in layer.tilings]

        def under(spans: Span, counts: list[Any]) -> list[Any]:
            found = []
            for tile, is_there in _first_and_last(spans):
                span = Span(jnp.asarray(spans.start)[tile], spans.size)
                texels = [jnp.where(is_there, span.texels(ALL, count), -1) for count in counts]
                found.append((tile, texels))
            return found

        columns, rows = apart(
            lambda: (under(across, [i[2] for i in images]), under(down, [i[1] for i in images]))
        )
        # With a fixed camera and one theme, all frames of a batch can share the colours.
        is_still = not self.scene.shows_outside and all(t.theme is None for t in layer.tilings)
        layers = []
        for (column, column_texels), (row, row_texels) in itertools.product(columns, rows):
            found = jnp.uint32(0) if is_still else jnp.int32(0)
            kinds = zip(images, flags, column_texels, row_texels, strict=True)
            for (start, _, width), own, us, ts in kinds:
                drawn = _at_pixels(own, row, ts >= 0, column) & (us >= 0)
                indices = start + ts[:, None] * width + us
                found = jnp.where(
                    drawn, look_up(self.texels, indices) if is_still else indices, found
                )
            layers.append(found)
        if all(tiling.role in self.atlas.opaque for tiling in layer.tilings):
            layers = [functools.reduce(lambda low, high: jnp.where(high > 0, high, low), layers)]
        for found in layers:
            canvas = over(found if is_still else look_up(self.texels, found), canvas)
        return canvas

    def _dots(self, canvas: Array, layer: Dots) -> Array:
        (xs, across), (ys, down) = tiles_in_view(self.scene)
        (column, in_column), (row, in_row) = (
            _first_and_last(dot_spans(spans, layer))[-1] for spans in (across, down)
        )
        covered = _at_pixels(flags_of(self.scene, layer.tiles, xs, ys), row, in_row, column)
        return plain(canvas, covered & in_column, layer.colour)

    def _bodies(self, canvas: Array, pile: Pile) -> Array:
        given = canvas, pile.groups, pile.view or self.scene.view, self.atlas, self.texels
        return jax.lax.platform_dependent(
            cpu=partial(stamps.draw, *given), default=partial(sprites.draw, *given, pile.depth)
        )


def whole_world(view: Any, size: tuple[int, int]) -> tuple[Span, Span]:
    width, height = map(np.float32, size)
    return view.across(np.float32(0), width), view.down(height, height)


def background_spans(scene: Scene, layer: Background, aspect: Array) -> tuple[Span, Span]:
    if layer.spans is not None:
        return layer.spans
    across, down = whole_world(scene.view, scene.size)
    own = np.float32(scene.size[0] / scene.size[1])
    slide = across.size * (scene.look.offset * (aspect - own))
    return Span(across.start - slide, across.size * (aspect / own)), down


def bar_spans(scene: Scene, bar: Bar) -> tuple[Span, Span]:
    left, top, width, height = (length * scene.view.unit for length in bar.box)
    return Span(left, width), Span(top, height)


def dot_spans(tiles: Span, dots: Dots) -> Span:
    return Span(tiles.start + tiles.size * (1 - dots.share) / 2, tiles.size * dots.share)


def tiles_in_view(scene: Scene) -> tuple[tuple[Array, Span], tuple[Array, Span]]:
    """The columns and the rows that can be in view, both rising, and their spans."""
    view, one = scene.view, np.float32(1)
    offsets = np.arange(view.tiles + 3, dtype=np.int32) - 1
    # Along an axis where the camera is fixed, all of this stays NumPy's, and so is known early.
    xs, ys = (floor(centre - view.tiles / 2).astype(np.int32) + offsets for centre in view[:2])
    across = view.across(xs.astype(jnp.float32), one, TILE_BLEED)
    return (xs, across), (ys, view.down((ys + 1).astype(jnp.float32), one, TILE_BLEED))


def flags_of(scene: Scene, tiles: Tiles, xs: Array, ys: Array) -> Array:
    """[ys, xs]"""
    flags = jnp.broadcast_to(tiles(jnp.asarray(xs), jnp.asarray(ys)[:, None]), (len(ys), len(xs)))
    if scene.shows_outside:
        return flags
    return flags & (xs >= 0) & (xs < scene.size[0]) & ((ys >= 0) & (ys < scene.size[1]))[:, None]


def plain(canvas: Array, covered: Any, colour: Sequence[int]) -> Array:
    return jnp.where(covered, np.uint32(colour[0] | colour[1] << 8 | colour[2] << 16), canvas)


def velocity_shade(share: Array) -> Array:
    return jnp.clip(255 * (0.5 + share / 2), 0, 255).astype(jnp.uint32)


def velocity_squares(canvas: Array, shares: tuple[Array, Array]) -> Array:
    squares = (ALL + 0.5) // VELOCITY_SQUARE
    for square, share in enumerate(shares):
        covered = (squares == 0)[:, None] & (squares == square)
        canvas = jnp.where(covered, velocity_shade(share) * 0x010101, canvas)
    return canvas


def _first_and_last(spans: Span) -> list[tuple[Array, Array]]:
    """For each pixel: the earlier span over it if there are two, and the last if there is any."""
    covers = spans.covers(ALL[:, None])
    last, count = (
        (covers * np.arange(covers.shape[1], dtype=np.int32)).max(axis=1),
        covers.sum(axis=1),
    )
    both = [((last - 1).clip(0), count > 1), (last, count > 0)]
    return both[1:] if isinstance(count, np.ndarray) and count.max() < 2 else both


def _at_pixels(flags: Array, rows: Array, in_row: Array, columns: Array) -> Array:
    """The flag under each pixel. As bits of a word, a line of them needs no lookup."""
    if flags.shape[1] > WORD:
        return apart(lambda: flags[:, columns][rows] & in_row[:, None])
    lines = apart(lambda: jnp.where(in_row, grid.pack(flags)[rows], 0))
    return (lines[:, None] >> columns.astype(jnp.uint32)) & 1 == 1
