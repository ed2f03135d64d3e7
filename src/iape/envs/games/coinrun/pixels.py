"""Procgen's 64 x 64 picture, layer by layer."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.envs.games.coinrun import world
from iape.envs.games.coinrun.dynamics import MAX_VX, MAX_VY, Scene
from iape.envs.games.coinrun.images import TEXELS, Images
from iape.envs.games.coinrun.world import SIZE, VIEW
from iape.envs.games.common.painting import (
    PIXELS,
    TILE_BLEED,
    Layer,
    look_up,
    over,
    paint,
    paint_patch,
    scale,
    texel_at,
    to_rgb,
)

# How far each pixel's centre lies right of, or below, the player, in tiles.
OFFSETS = ((np.arange(PIXELS) + 0.5) * VIEW / PIXELS - VIEW / 2).astype(np.float32)
ALL = np.arange(PIXELS)
SEAM_SPACING = 5  # That many pixels on, one is 1/64 further into its tile.
ANIMATION_STEPS = 5
FIRST_SAW, FIRST_CRATE = 1, 3  # In `Images.objects`.
PLAYER_STRETCH = 1.7415
PLAYER_COLUMNS = slice(30, 34)
PLAYER_TEXELS = np.array([25, 51, 77, 102])  # These fall on texel boundaries, so they are fixed.
ENEMY_ROWS = 5  # A row of tiles covers at most this many rows of pixels.
TRAIL_AGES = 9
TRAIL_HIGHEST, TRAIL_ROWS = 0.13, 3  # Trails lie from 0.126 above an enemy's centre to 0.466 below.
TRAIL_DROP, TRAIL_RISE, TRAIL_GROWTH = 0.25, 0.01, 1.05
TRAIL_HALF_WIDTH, TRAIL_HALF_HEIGHT = 0.3, 0.2
TRAIL_OPACITY, TRAIL_FADE = 0.5, 0.8
VELOCITY_SQUARE = 12.8


class Band(NamedTuple):
    """A few rows of pixels at the enemies' height. A column meets only one section's enemies."""

    sections: Array  # [PIXELS]
    rows: Array  # [rows, PIXELS]
    heights: Array  # [rows, PIXELS]: each pixel's y above the enemies' centre.
    counts: Array  # [PIXELS]: the enemies in that section.

    def spread(self, by_section: Array) -> Array:
        """[sections] -> [PIXELS]. Unlike an index, this is vectorised."""
        return jnp.select([self.sections == k for k in range(len(by_section))], list(by_section))


def render(images: Images, game: Scene, trails: Array, paint_vel_info: bool) -> Array:
    """`trails` holds the enemies' x after each of the last TRAIL_AGES steps, newest first."""
    x, y = game.player.x + OFFSETS, game.player.y - OFFSETS
    canvas = _draw_tiles(_background(images, game, x, y), images, game, x, y)
    canvas = _draw_objects(canvas, images, game, x, y)
    canvas = _draw_trails(canvas, images, game, trails, x, y)
    canvas = _draw_player(canvas, images, game)
    canvas = _draw_enemies(canvas, images, game, x, y)
    return to_rgb(_draw_velocity(canvas, game) if paint_vel_info else canvas)


def _background(images: Images, game: Scene, x: Array, y: Array) -> Array:
    look = game.level.look
    start, height, width = jnp.asarray(images.background_layout)[look.background]
    span = SIZE * (width / height)
    columns, in_columns = texel_at((x + (span - SIZE) * look.background_offset) / span, width)
    rows, in_rows = texel_at((SIZE - y) / SIZE, height)
    texels = look_up(images.backgrounds, start + rows[:, None] * width + columns)
    return jnp.where(in_rows[:, None] & in_columns, texels, 0)


def _draw_tiles(canvas: Array, images: Images, game: Scene, x: Array, y: Array) -> Array:
    """Tiles bleed into their neighbours, so along a seam up to four cover a pixel."""

    def covering(centres: Array, last: Any) -> tuple[Array, Array, Array]:
        below, above = jnp.floor(centres - TILE_BLEED), jnp.floor(centres + TILE_BLEED)
        tile = jnp.where(last, above, below)
        shares = (centres - tile + TILE_BLEED) / (1 + 2 * TILE_BLEED)
        return tile.astype(jnp.int32), shares, last | (below < above)

    def layer(x: Array, y: Array, last_column: bool, last_row: Any) -> Layer:
        indices, across, column_counts = covering(x, last_column)
        rows, up, row_counts = covering(y[:, None], last_row)
        tiles = world.tile_at(world.columns_at(game.level.columns, indices), rows)
        tiles = jnp.where(row_counts & column_counts, tiles, world.AIR)
        return Layer(game.level.look.ground_theme * images.tiles.shape[1] + tiles, 1 - up, across)

    columns, rows = _seams(x), _seams(y)
    canvas = paint_patch(
        canvas, ALL[:, None], columns, images.tiles, 2, lambda k: layer(x[columns], y, False, k > 0)
    )
    canvas = paint_patch(
        canvas, rows[:, None], ALL, images.tiles, 1, lambda _: layer(x, y[rows], True, False)
    )
    return paint(canvas, images.tiles, 1, lambda _: layer(x, y, True, True))


def _seams(centres: Array) -> Array:
    """The three pixels nearest to a tile's edge. No other is within its bleed."""
    nearest = jnp.abs(centres - jnp.round(centres)).argmin()
    return (nearest + SEAM_SPACING * np.arange(-1, 2)) % PIXELS


def _draw_objects(canvas: Array, images: Images, game: Scene, x: Array, y: Array) -> Array:
    indices, rows = jnp.floor(x).astype(jnp.int32), jnp.floor(y).astype(jnp.int32)[:, None]
    columns = world.columns_at(game.level.columns, indices)
    themes = game.level.crate_themes[..., jnp.clip(indices, 0, SIZE - 1)].astype(jnp.int32)

    def layer(stack: Array) -> Layer:
        sprites = jnp.where((rows == columns.saw) & (stack == 0), FIRST_SAW + game.time % 2, 0)
        for storey in range(world.MAX_STACK_HEIGHT):
            theme = themes[stack, storey]
            here = (rows == columns.ground + storey) & (theme != world.NONE)
            sprites = jnp.where(here, FIRST_CRATE + theme, sprites)
        return Layer(sprites, rows + 1 - y[:, None], x - indices)

    return paint(canvas, images.objects, world.CRATE_STACKS, layer)


def _band(game: Scene, x: Array, y: Array, highest: float, rows: int) -> Band:
    patrols = game.level.patrols
    outside = jnp.maximum(patrols.edges[:, :1] - x, x - patrols.edges[:, 1:])
    sections = jnp.where(patrols.size[:, None] > 0, outside, jnp.inf).argmin(axis=0)
    centres = patrols.row[sections] + 0.5
    lines = jnp.ceil((y[0] - (centres + highest)) * (PIXELS / VIEW)) + jnp.arange(rows)[:, None]
    heights = y[0] - lines * (VIEW / PIXELS) - centres
    return Band(sections, lines.astype(jnp.int32), heights, patrols.size[sections])


def _draw_trails(
    canvas: Array, images: Images, game: Scene, trails: Array, x: Array, y: Array
) -> Array:
    band, places = _band(game, x, y, TRAIL_HIGHEST, TRAIL_ROWS), world.MAX_SECTION_ENEMIES
    ages = np.arange(TRAIL_AGES)
    opacities = np.floor(256 * TRAIL_OPACITY * TRAIL_FADE**ages).astype(np.uint32) * 255 // 256
    faded = scale(images.trail, opacities[:, None, None])
    growths = jnp.asarray(TRAIL_GROWTH**ages, jnp.float32)

    def layer(number: Array) -> Layer:
        # Oldest first, and within an age the last-placed enemy first.
        age, place = jnp.divmod(TRAIL_AGES * places - 1 - number, places)
        across = (x - band.spread(trails[age, :, place])) / (2 * TRAIL_HALF_WIDTH * growths[age])
        below = TRAIL_RISE * age - TRAIL_DROP - band.heights
        down = below / (2 * TRAIL_HALF_HEIGHT * growths[age])
        return Layer(age, down + 0.5, across + 0.5, (place < band.counts) & (age < game.time))

    return paint_patch(canvas, band.rows, ALL, faded, TRAIL_AGES * places, layer)


def _draw_enemies(canvas: Array, images: Images, game: Scene, x: Array, y: Array) -> Array:
    band = _band(game, x, y, world.OBJECT_HALF_SIZE, ENEMY_ROWS)

    def layer(place: Array) -> Layer:
        centres, vx, themes = (
            band.spread(array[:, place]) for array in (*game.enemies, game.level.patrols.themes)
        )
        across = jnp.where((vx > 0) & (game.time > 0), centres - x, x - centres) + 0.5
        sprites = 2 * themes.astype(jnp.int32) + game.time // ANIMATION_STEPS % 2
        return Layer(sprites, 0.5 - band.heights, across, place < band.counts)

    return paint_patch(canvas, band.rows, ALL, images.enemies, world.MAX_SECTION_ENEMIES, layer)


def _draw_player(canvas: Array, images: Images, game: Scene) -> Array:
    """The view follows the player, so its pixels are always the same ones."""
    height = 2 * world.PLAYER_HALF_HEIGHT * PLAYER_STRETCH
    down = (OFFSETS - world.PLAYER_HALF_HEIGHT) / height + 1
    (rows,) = np.nonzero((down >= 0) & (down < 1))
    lines = images.players[:, :, (down[rows] * 2 * TEXELS).astype(int)]
    sprites = np.stack([lines[..., PLAYER_TEXELS], lines[..., TEXELS - 1 - PLAYER_TEXELS]])
    player = game.player
    second_stride = player.supported & (game.time // ANIMATION_STEPS % 2 == 1)
    pose = jnp.where(player.standing, 0, 1 + second_stride)
    sprite = jnp.asarray(sprites)[player.facing_left * 1, game.level.look.player_theme, pose]
    patch = (slice(rows[0], rows[-1] + 1), PLAYER_COLUMNS)
    return canvas.at[patch].set(over(sprite, canvas[patch]))


def _draw_velocity(canvas: Array, game: Scene) -> Array:
    squares = (ALL + 0.5) // VELOCITY_SQUARE
    for square, share in enumerate((game.player.vx / MAX_VX, game.player.vy / MAX_VY)):
        grey = (255 * (0.5 + share / 2)).astype(jnp.uint32) * 0x010101
        canvas = jnp.where((squares == 0)[:, None] & (squares == square), grey, canvas)
    return canvas
