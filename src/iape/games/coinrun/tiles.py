"""The observations that need no images: planes around the player, its motion, and the look."""

import jax.numpy as jnp
from jax import Array

from iape.games.coinrun import world
from iape.games.coinrun.dynamics import MAX_VX, MAX_VY, Player, Scene
from iape.games.engine import views

# Lava and saws fill a tile and kill alike, so they share a plane. An enemy's plane holds the share
# of each tile that it covers.
PLANE_COLOURS = {
    "wall": views.WALL_COLOUR,
    "hazard": (213, 94, 0),
    "coin": views.GOAL_COLOUR,
    "crate": (222, 184, 135),
    "enemy": (204, 121, 167),
}
MOTION_BINS = (5, 5, 7, 9)


def on_grid(game: Scene, window: int) -> tuple[Array, list[Array]]:
    player = game.player
    xs, ys = views.around(*tile_of(player), window)
    return views.as_planes(_planes(game, xs, ys)), [jnp.array(_motion(player))]


def centred(game: Scene, window: int) -> tuple[Array, list[Array]]:
    """The planes scroll as the pixels do. The top row and some columns behind are left out."""
    player = game.player
    xs, ys = views.around_point(player.x, player.y, window)
    planes = jnp.stack(_planes(game, xs[columns_left_out(window) :], ys[1:]), axis=-1)
    motion = [*map(views.bins, _motion(player), MOTION_BINS), player.vy == 0]
    return views.to_bytes(views.blend(planes, player.x, player.y)), motion


def columns_left_out(window: int) -> int:
    return window // 4


def tile_of(player: Player) -> tuple[Array, Array]:
    return jnp.floor(player.x).astype(jnp.int32), jnp.floor(player.y).astype(jnp.int32)


def _motion(player: Player) -> list[Array]:
    return [player.x % 1, player.y % 1, (player.vx / MAX_VX + 1) / 2, (player.vy / MAX_VY + 1) / 2]


def _planes(game: Scene, indices: Array, rows: Array) -> list[Array]:
    columns, patrols = world.columns_at(game.level.columns, indices), game.level.patrols
    cover = jnp.maximum(0, 1 - jnp.abs(game.enemies.x[..., None] - (indices + 0.5)))
    cover = jnp.where(world.enemies_present(patrols)[..., None], cover, 0).sum(axis=1)
    shares = zip(patrols.row, cover, strict=True)
    return [
        world.is_wall(columns, rows),
        world.is_lava(columns, rows) | (rows == columns.saw),
        rows == columns.coin,
        world.is_crate(columns, rows),
        jnp.asarray(sum(jnp.where(rows == row, share, 0) for row, share in shares)),
    ]
