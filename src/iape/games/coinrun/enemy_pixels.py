"""Draws the enemies and their trails, which in each column of pixels cover only a few rows."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.coinrun import world
from iape.games.coinrun.dynamics import Scene
from iape.games.coinrun.sheets import OBJECTS, PIXEL, SPRITE_ROWS, TEXELS, TILE, TOP_TEXELS
from iape.games.engine.fusion import apart
from iape.games.engine.painting import PIXELS, over, scale, texel_at
from iape.loops import fused_scan

ALL = np.arange(PIXELS)
ANIMATION_STEPS = 5
PLACES = world.MAX_SECTION_ENEMIES
TRAIL_AGES = 9
TRAIL_HIGHEST, TRAIL_ROWS = 0.13, 3  # Trails lie from 0.126 above an enemy's centre to 0.466 below.
TRAIL_DROP, TRAIL_RISE, TRAIL_GROWTH = 0.25, 0.01, 1.05
TRAIL_HALF_WIDTH, TRAIL_HALF_HEIGHT = 0.3, 0.2
TRAIL_OPACITY, TRAIL_FADE = 0.5, 0.8
WHITE = np.uint32(0x01010101)  # Times an opacity.


class Screen(NamedTuple):
    """The centres of the columns and rows of pixels: in tiles, and in the sheets' units."""

    x: Array
    y: Array
    across: Array
    up: Array
    sections: Array


class Band(NamedTuple):
    """A few rows of pixels at the enemies' height. A column meets only one section's enemies."""

    sections: Array  # [PIXELS]
    tops: Array  # [sections]: the first of those rows.

    def spread(self, by_section: Array) -> Array:
        """[sections, ..., 1 or PIXELS] -> [..., PIXELS]. Unlike an index, this is vectorised."""
        result = by_section[0]
        for section in range(1, len(by_section)):
            result = jnp.where(self.sections == section, by_section[section], result)
        return result

    def read(self, canvas: Array, rows: int) -> Array:
        return self.spread(jnp.take(canvas, self.tops[:, None] + np.arange(rows), 0, mode="clip"))

    def write(self, canvas: Array, patch: Array) -> Array:
        tops = self.spread(self.tops[:, None])

        def written() -> Array:
            result = canvas
            for depth, row in enumerate(patch):
                result = jnp.where(ALL[:, None] - depth == tops, row, result)
            return result

        return apart(written)


def draw_trails(
    canvas: Array, sprite: np.ndarray, game: Scene, trails: Array, screen: Screen
) -> Array:
    patrols, side, ages = game.level.patrols, len(sprite), np.arange(TRAIL_AGES)[:, None]
    growths = (TRAIL_GROWTH**ages).astype(np.float32)
    above = screen.y[0] - (patrols.row + 0.5)
    tops = jnp.ceil((above - TRAIL_HIGHEST) * (TILE / PIXEL))
    band = Band(screen.sections, tops.astype(jnp.int32))
    heights = above[:, None] - (tops[:, None] + np.arange(TRAIL_ROWS)) * (PIXEL / TILE)
    below = jnp.asarray(TRAIL_RISE * ages - TRAIL_DROP, jnp.float32) - heights[:, None]
    rows, in_rows = texel_at(below / (2 * TRAIL_HALF_HEIGHT * growths) + 0.5, side)
    lines = jnp.asarray(_faded_lines(sprite))[ages, rows]  # [sections, ages, rows, words]
    lines = jnp.where((in_rows & (ages < game.time))[..., None], lines, 0)

    present = np.arange(PLACES)[:, None] < band.spread(patrols.size[:, None])

    @jax.jit  # So that it is traced once for both uses.
    def add(age: Array, patch: Array) -> Array:
        centres, growth = trails[age], jnp.asarray(growths)[age]

        def look_up() -> tuple[Array, Array]:
            across = (screen.x - band.spread(centres[..., None])) / (2 * TRAIL_HALF_WIDTH * growth)
            columns, in_columns = texel_at(across + 0.5, side)
            columns = jnp.where(present & in_columns, columns, -1).astype(jnp.uint32)
            return columns, band.spread(line[..., None])

        line = lines[:, age]
        columns, words = apart(look_up)
        return apart(lambda: _add_trails(patch, columns, words))

    # Oldest first. That one is outside the loop, to keep it within eight turns.
    patch = add(jnp.int32(TRAIL_AGES - 1), band.read(canvas, TRAIL_ROWS))
    younger = jnp.arange(TRAIL_AGES - 1)
    patch, _ = fused_scan(lambda p, age: (add(age, p), None), patch, younger, len(younger), True)
    return band.write(canvas, patch)


def _add_trails(patch: Array, columns: Array, words: Array) -> Array:
    """Of one age, the last-placed enemy's first: [places, PIXELS] and [rows, words, PIXELS]."""
    for place in reversed(range(PLACES)):
        column, packed = columns[place], jnp.zeros_like(patch)
        for word in range(words.shape[1]):
            packed = jnp.where(column >> 2 == word, words[:, word], packed)
        patch = over((packed >> 8 * (column & 3) & 255) * WHITE, patch)
    return patch


def draw_enemies(canvas: Array, strips: Any, game: Scene, screen: Screen) -> Array:
    patrols = game.level.patrols
    above, rest = jnp.divmod(screen.up[0] - (patrols.row.astype(jnp.int32) + 1) * TILE, PIXEL)
    band = Band(screen.sections, above + 1)
    first_texels = band.spread((PIXEL - 1 - rest[:, None]) // OBJECTS.texel)
    centres, vx, themes = (band.spread(a[..., None]) for a in (*game.enemies, patrols.themes))
    across = jnp.where((vx > 0) & (game.time > 0), centres - screen.x, screen.x - centres)
    columns, in_columns = texel_at(across + 0.5, TEXELS)
    shown = in_columns & (np.arange(PLACES)[:, None] < band.spread(patrols.size[:, None]))
    numbers = 2 * themes.astype(jnp.int32) + game.time // ANIMATION_STEPS % 2
    indices = (numbers * TEXELS + columns) * TOP_TEXELS + first_texels
    indices = apart(lambda: jnp.where(shown, indices, len(strips) - 1))
    layers = apart(lambda: jnp.take(strips, indices, axis=0, mode="clip").swapaxes(1, 2))
    under = band.read(canvas, SPRITE_ROWS)
    patch = apart(lambda: functools.reduce(lambda below, layer: over(layer, below), layers, under))
    return band.write(canvas, patch)


def nearest_sections(patrols: world.Patrols, x: Array) -> Array:
    """For each column, the section whose enemies it may show."""
    outside = jnp.maximum(patrols.edges[:, :1] - x, x - patrols.edges[:, 1:])
    return apart(lambda: jnp.where(patrols.size[:, None] > 0, outside, jnp.inf).argmin(axis=0))


def _faded_lines(sprite: np.ndarray) -> np.ndarray:
    """[ages, rows, words]: the trail's opacities, four to a word, so a shift can choose one."""
    fades = np.floor(256 * TRAIL_OPACITY * TRAIL_FADE ** np.arange(TRAIL_AGES)).astype(np.uint32)
    faded = scale(sprite, fades[:, None, None] * 255 // 256).astype(np.uint8)
    return np.pad(faded, ((0, 0), (0, 0), (0, -len(sprite) % 4))).view("<u4")
