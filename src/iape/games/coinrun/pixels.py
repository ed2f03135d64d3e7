"""Procgen's 64 x 64 picture, layer by layer.

All images are upright, so rows and columns are chosen separately. A TPU is slow at anything else.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.coinrun import enemy_pixels, sheets, world
from iape.games.coinrun.dynamics import MAX_VX, MAX_VY, Scene
from iape.games.coinrun.enemy_pixels import ALL, ANIMATION_STEPS, Screen
from iape.games.coinrun.images import FIRST_BLEEDING, Images, Tables
from iape.games.coinrun.sheets import OBJECTS, PIXEL, TEXELS, TILE, TILES
from iape.games.coinrun.world import SIZE, VIEW
from iape.games.engine.brush import velocity_squares
from iape.games.engine.fusion import apart
from iape.games.engine.painting import PIXELS, over, texel_at, to_rgb

# How far each pixel's centre lies right of, or below, the player, in tiles.
OFFSETS = ((np.arange(PIXELS) + 0.5) * VIEW / PIXELS - VIEW / 2).astype(np.float32)
SEAMS = 3  # At most this many rows or columns of pixels lie on two tiles.
SAW, FIRST_CRATE = 1, 2  # The kinds of object.
PLAYER_STRETCH = 1.7415
PLAYER_COLUMNS = slice(30, 34)
PLAYER_TEXELS = np.array([25, 51, 77, 102])  # These fall on texel boundaries, so they are fixed.


def render(
    images: Images, tables: Tables, game: Scene, trails: Array, paint_vel_info: bool
) -> Array:
    """`trails` holds the enemies' x after each of the last TRAIL_AGES steps, newest first."""
    screen = _screen(game)
    canvas = _background(images, tables, game, screen)
    canvas = _draw_tiles(canvas, images, tables, game, screen)
    canvas = _draw_objects(canvas, tables, game, screen)
    canvas = enemy_pixels.draw_trails(canvas, images.trail, game, trails, screen)
    canvas = _draw_player(canvas, images, game)
    canvas = enemy_pixels.draw_enemies(canvas, tables.enemies, game, screen)
    shares = game.player.vx / MAX_VX, game.player.vy / MAX_VY
    return to_rgb(velocity_squares(canvas, shares) if paint_vel_info else canvas)


def _screen(game: Scene) -> Screen:
    x, y = game.player.x + OFFSETS, game.player.y - OFFSETS
    left, top = (jnp.floor(centres[0] * TILE).astype(jnp.int32) for centres in (x, y))
    sections = enemy_pixels.nearest_sections(game.level.patrols, x)
    return Screen(x, y, left + PIXEL * ALL, top - PIXEL * ALL, sections)


def seams(positions: Array) -> Array:
    """The pixels that may lie on two tiles, of a row or column that rises or falls."""
    step = jnp.sign(positions[1] - positions[0]) * sheets.NEXT_PLACE
    place = TILES.locate(positions[0])[1] // sheets.SPACING
    return (np.arange(SEAMS) - place) * step % PIXELS


def _columns(game: Scene, xs: Array) -> world.Columns:
    """`world.columns_at`, with one lookup for all fields."""
    stacked = jnp.stack(game.level.columns).astype(jnp.int32)
    return world.Columns(*jnp.take(stacked, xs, axis=1, mode="clip"))


def _background(images: Images, tables: Tables, game: Scene, screen: Screen) -> Array:
    look = game.level.look
    start, height, width = jnp.asarray(images.background_layout)[look.background]
    span = SIZE * (width / height)
    shares = (screen.x + (span - SIZE) * look.background_offset) / span
    columns, in_columns = texel_at(shares, width)
    rows, in_rows = texel_at((SIZE - screen.y) / SIZE, height)
    firsts, down = start + columns * height + rows[0], rows - rows[0]

    def look_up() -> Array:
        lines = sheets.stretches(tables.backgrounds, firsts, images.background_reach)
        return jnp.take(lines.T, down, axis=0, mode="clip")

    return jnp.where(in_rows[:, None] & in_columns, apart(look_up), 0)


def _draw_tiles(
    canvas: Array, images: Images, tables: Tables, game: Scene, screen: Screen
) -> Array:
    """Tiles bleed into the next, so along a seam up to four cover a pixel. The last is on top."""
    theme, left = game.level.look.ground_theme, screen.across[0]
    (xs, across), (ys, up) = TILES.locate(screen.across), TILES.locate(screen.up[:, None])

    def kinds(columns: world.Columns, ys: Array, shown: Array | bool) -> Array:
        return jnp.where(shown, world.tile_at(columns, ys), world.AIR)

    seam = seams(screen.across)
    earlier, depths = _columns(game, xs[seam] - 1), across[seam] + TILE
    patch, edges = canvas[:, seam], jnp.asarray(images.tile_edges)
    for rows, heights in ((ys - 1, up + TILE), (ys, up)):
        row, column = heights // TILES.texel, depths // TILES.texel
        kind = kinds(earlier, rows, (row < TEXELS) & (column < TEXELS))
        patch = over(edges.at[theme, kind, row, column - FIRST_BLEEDING].get(mode="clip"), patch)
    canvas = canvas.at[:, seam].set(patch, unique_indices=True)

    seam, columns = seams(screen.up), _columns(game, xs)
    heights = up[seam] + TILE
    kind = kinds(columns, ys[seam] - 1, heights // TILES.texel < TEXELS)
    patch = TILES.paint(canvas[seam], tables.tiles, theme, left, heights[:, 0], [kind])
    canvas = canvas.at[seam].set(patch, unique_indices=True)
    kind = apart(lambda: world.tile_at(columns, ys).astype(jnp.int8))
    return TILES.paint(canvas, tables.tiles, theme, left, up[:, 0], [kind])


def _draw_objects(canvas: Array, tables: Tables, game: Scene, screen: Screen) -> Array:
    (xs, _), (ys, up) = OBJECTS.locate(screen.across), OBJECTS.locate(screen.up[:, None])
    level = game.level
    by_column = jnp.vstack([level.columns.ground, level.columns.saw, *level.crate_themes])
    ground, saw, *themes = jnp.take(by_column, xs, axis=1, mode="clip").astype(jnp.int32)

    def layer(stack: int) -> Array:
        kinds = jnp.where((ys == saw) & (stack == 0), SAW, 0)
        for storey in range(world.MAX_STACK_HEIGHT):
            theme = themes[stack * world.MAX_STACK_HEIGHT + storey]
            here = (ys == ground + storey) & (theme != world.NONE)
            kinds = jnp.where(here, FIRST_CRATE + theme, kinds)
        return kinds.astype(jnp.int8)

    layers = apart(lambda: [layer(stack) for stack in range(world.CRATE_STACKS)])
    return OBJECTS.paint(canvas, tables.objects, game.time % 2, screen.across[0], up[:, 0], layers)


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
