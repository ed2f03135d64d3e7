"""Draws a game whose picture moves by whole tiles or not at all, from tables made once.

The tables follow the engine's own arithmetic, since many pixel centres lie on texel boundaries.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine.camera import FRACTION_BITS, ONE, View
from iape.games.engine.fusion import apart
from iape.games.engine.painting import PIXELS, TILE_BLEED, over


class Camera(NamedTuple):
    """It shows `view` tiles of a world of `side`. If that is not all, it follows the player."""

    side: int
    view: int

    @property
    def follows(self) -> bool:
        return self.view < self.side

    @property
    def tiles(self) -> np.ndarray:
        """Those that it shows along an axis, with the player in the world's middle."""
        reach = self.view // 2
        return (
            self.side // 2 + np.arange(-reach, reach + 1) if self.follows else np.arange(self.side)
        )

    def around(self, x: Array, y: Array) -> View:
        middle = np.float32(self.side / 2)
        return View(x, y, self.view) if self.follows else View(middle, middle, self.view)

    def shift(self, player: Array) -> Array | int:
        """How many tiles it has moved from there."""
        return player - self.side // 2 if self.follows else 0

    def shown(self, x: Array, y: Array) -> tuple[Array, Array]:
        """The xs [n] and ys [n, 1] that it shows, both rising."""
        tiles = jnp.asarray(self.tiles, jnp.int32)
        return tiles + self.shift(x), (tiles + self.shift(y))[:, None]

    def span(self, low: float, length: float, grown: float, is_row: bool) -> tuple[float, float]:
        """Where a square's side begins on the screen, and its size, rounded as in the engine."""
        real = np.float32
        unit = real(PIXELS) / real(self.view)
        view, bleed = real(PIXELS) / unit, real(grown)
        scroll = unit * (real(self.side / 2) - view / 2)
        start = (real(low) - bleed) * unit - scroll
        if is_row:
            start = ((view - real(low + length)) - bleed) * unit + scroll
        return float(start), float((real(length) + 2 * bleed) * unit)


class Cover(NamedTuple):
    """Along one axis: some pixels, the tile over each, and each sprite's texel there."""

    pixels: np.ndarray
    tiles: np.ndarray
    texels: np.ndarray  # [sprites, pixels]


class TileLayer:
    """Sprites that each fill a tile. Kind 0 is nothing, and kind k is sprite k - 1."""

    def __init__(self, camera: Camera, sprites: Sequence[np.ndarray], bleeds: bool) -> None:
        grown = TILE_BLEED if bleeds else 0.0
        rows, columns = (
            _covers(camera, [sprite.shape[axis] for sprite in sprites], grown, is_row=axis == 0)
            for axis in range(2)
        )
        # The engine draws by column and then by row, so where tiles overlap, that is the order.
        self._passes = [
            (
                row,
                column,
                [
                    s[np.ix_(r, c)]
                    for s, r, c in zip(sprites, row.texels, column.texels, strict=True)
                ],
            )
            for column in columns
            for row in rows
        ]

    def paint(self, canvas: Array, kinds: Array) -> Array:
        """`kinds` holds the tiles of `Camera.shown`."""
        for rows, columns, planes in self._passes:
            here = apart(lambda r=rows, c=columns: kinds.astype(jnp.int8)[:, c.tiles][r.tiles])  # type: ignore[misc]
            layer = sum(jnp.where(here == kind, plane, 0) for kind, plane in enumerate(planes, 1))
            canvas = _over_part(jnp.asarray(layer), canvas, rows.pixels, columns.pixels)
        return canvas

    def paint_one(self, canvas: Array, kind: Array | int, column: Array, row: Array) -> Array:
        """One sprite that does not bleed, at those indices into `Camera.shown`."""
        ((rows, columns, planes),) = self._passes
        here = (rows.tiles[:, None] == row) & (columns.tiles == column)
        layer = sum(jnp.where(here & (kind == k), plane, 0) for k, plane in enumerate(planes, 1))
        return over(jnp.asarray(layer), canvas)


class Backdrop:
    """Backgrounds as high as the world. One that is wider slides by the level's offset."""

    def __init__(self, camera: Camera, backgrounds: Sequence[np.ndarray]) -> None:
        self._camera, self._unit = camera, PIXELS // camera.view
        # With a camera that follows, every row that it can come to is kept.
        self._margin = self._unit * (camera.side // 2) if camera.follows else 0
        lines = np.arange(-self._margin, PIXELS + self._margin)
        (left, size), (top, _) = (
            camera.span(0, camera.side, 0, is_row) for is_row in (False, True)
        )
        strips, numbers, start = [], [], 0
        for image in backgrounds:
            height, width = image.shape
            first, step = _stepping(top, size, height)
            strips.append(image[np.clip((first + lines * step) // ONE, 0, height - 1)].T)
            ratio = float(np.float32(width / height))
            first, step = _stepping(left, size * ratio, width)
            numbers.append((start, width, first, step, round(size * (ratio - 1) * step)))
            start += width
        self.strips = np.concatenate(strips)  # [all backgrounds' columns, rows]
        self._numbers = np.array(numbers, np.int32)

    def paint(self, strips: Any, background: Array, offset: Array, x: Array, y: Array) -> Array:
        start, width, first, step, slide = jnp.asarray(self._numbers)[background]
        across = jnp.arange(PIXELS) + self._unit * self._camera.shift(x)
        fixed_point = first + (offset * slide).astype(jnp.int32) + across * step
        columns = start + jnp.clip(fixed_point >> FRACTION_BITS, 0, width - 1)
        top = self._margin - self._unit * self._camera.shift(y)

        def column(index: Array) -> Array:
            return jax.lax.dynamic_slice(strips, (index, top), (1, PIXELS))[0]

        return apart(lambda: jax.vmap(column, out_axes=1)(columns))


def _stepping(start: float, size: float, texels: int, pixel: int = 0) -> tuple[int, int]:
    """In fixed point: the texel under that pixel, and the step from pixel to pixel."""
    step = math.floor(ONE / (size / texels))
    return math.ceil((pixel + 0.5 - start) * step) - 1, step


def _covers(camera: Camera, sizes: list[int], grown: float, is_row: bool) -> list[Cover]:
    """The earlier tile at each pixel that two cover, if any do, and then the last at all pixels."""
    found: list[list[tuple[int, int, list[int]]]] = [[] for _ in range(PIXELS)]
    for index, tile in enumerate(camera.tiles):
        start, size = camera.span(tile, 1, grown, is_row)
        begin, end = max(0, math.floor(start + 0.5)), min(PIXELS, math.floor(start + size + 0.5))
        steppings = [(*_stepping(start, size, count, begin), count) for count in sizes]
        for pixel in range(begin, end):
            texels = [np.clip((a + (pixel - begin) * b) // ONE, 0, n - 1) for a, b, n in steppings]
            found[pixel].append((pixel, index, texels))
    layers = [
        [entries[0] for entries in found if len(entries) > 1],
        [entries[-1] for entries in found],
    ]
    return [
        Cover(*(np.array(part).T for part in zip(*layer, strict=True))) for layer in layers if layer
    ]


def _over_part(layer: Array, canvas: Array, rows: np.ndarray, columns: np.ndarray) -> Array:
    if layer.shape == canvas.shape:
        return over(layer, canvas)
    whole_rows, whole_columns = len(rows) == PIXELS, len(columns) == PIXELS
    index: Any = rows if whole_columns else (slice(None) if whole_rows else rows[:, None], columns)
    return canvas.at[index].set(over(layer, canvas[index]))
