"""Procgen's 64 x 64 picture. A pixel is a uint32 until the end, so that a layer is one lookup."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.envs.coinrun import world
from iape.envs.coinrun.dynamics import MAX_VX, MAX_VY, Game
from iape.envs.coinrun.images import TEXELS, Images
from iape.envs.coinrun.world import SIZE, VIEW
from iape.observations import ObservationSpec

PIXELS = 64
SPEC = ObservationSpec((PIXELS, PIXELS, 3), "uint8", (PIXELS, PIXELS, 3))
# How far each pixel's centre lies right of, or below, the player, in tiles.
OFFSETS = ((np.arange(PIXELS) + 0.5) * VIEW / PIXELS - VIEW / 2).astype(np.float32)
TILE_BLEED = 0.02
ANIMATION_STEPS = 5
FIRST_SAW, FIRST_CRATE = 1, 3  # In `Images.objects`.
PLAYER_STRETCH = 1.7415
PLAYER_COLUMNS = slice(30, 34)
PLAYER_TEXELS = np.array([25, 51, 77, 102])  # These fall on texel boundaries, so they are fixed.
BAND_ROWS = 5  # A row of tiles covers at most this many rows of pixels.
TRAIL_AGES = 9
TRAIL_DROP, TRAIL_RISE, TRAIL_GROWTH = 0.25, 0.01, 1.05
TRAIL_HALF_WIDTH, TRAIL_HALF_HEIGHT = 0.3, 0.2
TRAIL_OPACITY, TRAIL_FADE = 0.5, 0.8
VELOCITY_SQUARE = 12.8


class Band(NamedTuple):
    """The pixels that enemies can cover. A column of pixels meets only one section's enemies."""

    sections: Array  # [PIXELS]
    rows: Array  # [BAND_ROWS, PIXELS]
    heights: Array  # [BAND_ROWS, PIXELS]: each pixel's y above the enemies' centre.
    counts: Array  # [PIXELS]: the enemies in that section.


def render(images: Images, game: Game, trails: Array, paint_vel_info: bool) -> Array:
    """`trails` holds the enemies' x after each of the last TRAIL_AGES steps, newest first."""
    x, y = game.player.x + OFFSETS, game.player.y - OFFSETS
    band = _band(game, x, y)
    canvas = _draw_tiles(_background(images, game, x, y), images, game, x, y)
    canvas = _draw_objects(canvas, images, game, x, y)
    canvas = _draw_trails(canvas, images, game, trails, band, x)
    canvas = _draw_player(canvas, images, game)
    canvas = _draw_enemies(canvas, images, game, band, x)
    if paint_vel_info:
        canvas = _draw_velocity(canvas, game)
    return (canvas[..., None] >> np.array([0, 8, 16], np.uint32)).astype(jnp.uint8)


def _background(images: Images, game: Game, x: Array, y: Array) -> Array:
    look = game.level.look
    start, height, width = jnp.asarray(images.background_layout)[look.background]
    span = SIZE * (width / height)
    columns, in_columns = _texels((x + (span - SIZE) * look.background_offset) / span, width)
    rows, in_rows = _texels((SIZE - y) / SIZE, height)
    texels = _look_up(images.backgrounds, start + rows[:, None] * width + columns)
    return jnp.where(in_rows[:, None] & in_columns, texels, 0)


def _draw_tiles(canvas: Array, images: Images, game: Game, x: Array, y: Array) -> Array:
    """Tiles bleed into their neighbours, so up to four cover a pixel."""

    def covering(centres: Array) -> list[tuple[Array, Array, Array]]:
        first, last = jnp.floor(centres - TILE_BLEED), jnp.floor(centres + TILE_BLEED)
        return [
            (tile.astype(jnp.int32), (centres - tile + TILE_BLEED) / (1 + 2 * TILE_BLEED), counts)
            for tile, counts in ((first, first < last), (last, jnp.ones(PIXELS, bool)))
        ]

    theme = game.level.look.ground_theme * images.tiles.shape[1]
    for indices, across, column_counts in covering(x):
        columns = world.columns_at(game.level.columns, indices)
        for rows, up, row_counts in covering(y):
            tiles = world.tile_at(columns, rows[:, None])
            tiles = jnp.where(row_counts[:, None] & column_counts, tiles, world.AIR)
            canvas = _over(_sample(images.tiles, theme + tiles, 1 - up[:, None], across), canvas)
    return canvas


def _draw_objects(canvas: Array, images: Images, game: Game, x: Array, y: Array) -> Array:
    indices, rows = jnp.floor(x).astype(jnp.int32), jnp.floor(y).astype(jnp.int32)[:, None]
    columns = world.columns_at(game.level.columns, indices)
    themes = game.level.crate_themes[..., jnp.clip(indices, 0, SIZE - 1)].astype(jnp.int32)
    for stack in range(world.CRATE_STACKS):
        sprites = jnp.where((rows == columns.saw) & (stack == 0), FIRST_SAW + game.time % 2, 0)
        for storey in range(world.MAX_STACK_HEIGHT):
            theme = themes[stack, storey]
            here = (rows == columns.ground + storey) & (theme != world.NONE)
            sprites = jnp.where(here, FIRST_CRATE + theme, sprites)
        canvas = _over(_sample(images.objects, sprites, rows + 1 - y[:, None], x - indices), canvas)
    return canvas


def _band(game: Game, x: Array, y: Array) -> Band:
    patrols = game.level.patrols
    outside = jnp.maximum(patrols.edges[:, :1] - x, x - patrols.edges[:, 1:])
    sections = jnp.where(patrols.size[:, None] > 0, outside, jnp.inf).argmin(axis=0)
    centres = patrols.row[sections] + 0.5
    top = jnp.ceil((y[0] - (centres + world.OBJECT_HALF_SIZE)) * (PIXELS / VIEW))
    rows = top + jnp.arange(BAND_ROWS)[:, None]
    heights = y[0] - rows * (VIEW / PIXELS) - centres
    return Band(sections, rows.astype(jnp.int32), heights, patrols.size[sections])


def _draw_trails(
    canvas: Array, images: Images, game: Game, trails: Array, band: Band, x: Array
) -> Array:
    ages = np.arange(TRAIL_AGES)
    opacities = np.floor(256 * TRAIL_OPACITY * TRAIL_FADE**ages).astype(np.uint32) * 255 // 256
    faded = _scale(images.trail, opacities[:, None, None])
    growth = jnp.asarray(TRAIL_GROWTH**ages, jnp.float32)

    def draw(layer: Array, pixels: Array) -> Array:
        # Oldest first, and within an age the last-placed enemy first.
        age, place = jnp.divmod(TRAIL_AGES * places - 1 - layer, places)
        across = (x - trails[age, :, place][band.sections]) / (2 * TRAIL_HALF_WIDTH * growth[age])
        down = (TRAIL_RISE * age - TRAIL_DROP - band.heights) / (
            2 * TRAIL_HALF_HEIGHT * growth[age]
        )
        texels = _sample(faded, age, down + 0.5, across + 0.5, clip=True)
        return _over(jnp.where((place < band.counts) & (age < game.time), texels, 0), pixels)

    places = world.MAX_SECTION_ENEMIES
    pixels = jax.lax.fori_loop(0, TRAIL_AGES * places, draw, _read_band(canvas, band))
    return _write_band(canvas, band, pixels)


def _draw_enemies(canvas: Array, images: Images, game: Game, band: Band, x: Array) -> Array:
    def draw(place: Array, pixels: Array) -> Array:
        centres, vx, themes = (
            array[:, place][band.sections] for array in (*game.enemies, game.level.patrols.themes)
        )
        across = jnp.where((vx > 0) & (game.time > 0), centres - x, x - centres) + 0.5
        sprites = 2 * themes.astype(jnp.int32) + game.time // ANIMATION_STEPS % 2
        texels = _sample(images.enemies, sprites, 0.5 - band.heights, across, clip=True)
        return _over(jnp.where(place < band.counts, texels, 0), pixels)

    pixels = jax.lax.fori_loop(0, world.MAX_SECTION_ENEMIES, draw, _read_band(canvas, band))
    return _write_band(canvas, band, pixels)


def _draw_player(canvas: Array, images: Images, game: Game) -> Array:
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
    margins = (
        (rows[0], PIXELS - 1 - rows[-1]),
        (PLAYER_COLUMNS.start, PIXELS - PLAYER_COLUMNS.stop),
    )
    return _over(jnp.pad(sprite, margins), canvas)


def _draw_velocity(canvas: Array, game: Game) -> Array:
    squares = (np.arange(PIXELS) + 0.5) // VELOCITY_SQUARE
    for square, share in enumerate((game.player.vx / MAX_VX, game.player.vy / MAX_VY)):
        grey = (255 * (0.5 + share / 2)).astype(jnp.uint32) * 0x010101
        canvas = jnp.where((squares == 0)[:, None] & (squares == square), grey, canvas)
    return canvas


def _read_band(canvas: Array, band: Band) -> Array:
    return jnp.take_along_axis(canvas, band.rows, axis=0, mode="clip")


def _write_band(canvas: Array, band: Band, pixels: Array) -> Array:
    for rows, line in zip(band.rows, pixels, strict=True):
        canvas = jnp.where(jnp.arange(PIXELS)[:, None] == rows, line, canvas)
    return canvas


def _texels(shares: Array, count: Any) -> tuple[Array, Array]:
    """The texel at each share of an image's side, and whether that share is on the image."""
    texels = jnp.floor(shares * count).astype(jnp.int32)
    return jnp.clip(texels, 0, count - 1), (texels >= 0) & (texels < count)


def _sample(sprites: Any, which: Array, down: Array, across: Array, clip: bool = False) -> Array:
    """Texels of square sprites. With `clip`, a place off the sprite is transparent."""
    side = sprites.shape[-1]
    (rows, in_rows), (columns, in_columns) = _texels(down, side), _texels(across, side)
    texels = _look_up(sprites, (which * side + rows) * side + columns)
    return jnp.where(in_rows & in_columns, texels, 0) if clip else texels


def _look_up(texels: Any, indices: Array) -> Array:
    return jnp.take(texels.reshape(-1), indices, mode="clip")


def _over(source: Array, destination: Array) -> Array:
    return source + _scale(destination, 255 - (source >> 24))


def _scale(colours: Any, factor: Any) -> Any:
    """Each channel times factor / 255, rounded; two channels to a multiplication."""

    def scale_pair(pair: Any) -> Any:
        product = (pair & 0xFF00FF) * factor + 0x800080
        return ((product + ((product >> 8) & 0xFF00FF)) >> 8) & 0xFF00FF

    return scale_pair(colours) | (scale_pair(colours >> 8) << 8)
