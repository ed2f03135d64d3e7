"""The tile observation: one uint8 vector, which needs no images.

In order: 13 x 13 tiles around the player (top row first) with the five planes below; the player's
position within its tile; its velocity; and the level's look, unless that is switched off.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.envs.coinrun import world
from iape.envs.coinrun.dynamics import MAX_VX, MAX_VY, Game
from iape.envs.coinrun.world import VIEW, Look
from iape.observations import ObservationSpec

# Lava and saws fill a tile and kill alike, so they share a plane. An enemy's plane holds the share
# of each tile that it covers.
PLANE_COLOURS = {
    "wall": (110, 84, 60),
    "hazard": (213, 94, 0),
    "coin": (240, 228, 66),
    "crate": (222, 184, 135),
    "enemy": (204, 121, 167),
}
SKY_COLOUR = (205, 232, 250)
PLAYER_COLOUR = (0, 114, 178)
PICTURE = (VIEW, VIEW, len(PLANE_COLOURS))
MOTION_SIZE = 4
LOOK_SIZE = world.BACKGROUNDS + world.PLAYER_THEMES + world.GROUND_THEMES + 1


def spec(look: bool) -> ObservationSpec:
    size = int(np.prod(PICTURE)) + MOTION_SIZE + (LOOK_SIZE if look else 0)
    return ObservationSpec((size,), "uint8", PICTURE)


def observe(game: Game, look: bool) -> Array:
    player = game.player
    motion = [
        player.x % 1,
        player.y % 1,
        (player.vx / MAX_VX + 1) / 2,
        (player.vy / MAX_VY + 1) / 2,
    ]
    parts = [_planes(game).ravel(), _to_byte(jnp.array(motion))]
    return jnp.concatenate([*parts, _to_byte(_look(game.level.look))] if look else parts)


def draw(observation: np.ndarray, scale: int = 20) -> np.ndarray:
    """The observation in flat colours, for people: -> uint8 [13 scale, 13 scale, 3]."""
    size = np.prod(PICTURE)
    shares = np.asarray(observation) / 255
    picture = np.full((VIEW, VIEW, 3), SKY_COLOUR, float)
    planes = np.moveaxis(shares[:size].reshape(PICTURE), -1, 0)[..., None]
    for plane, colour in zip(planes, PLANE_COLOURS.values(), strict=True):
        picture += plane * (colour - picture)
    picture = picture.repeat(scale, axis=0).repeat(scale, axis=1)
    left = round((VIEW // 2 + shares[size] - world.PLAYER_HALF_WIDTH) * scale)
    top = round((VIEW // 2 + 1 - shares[size + 1] - world.PLAYER_HALF_HEIGHT) * scale)
    height = round(2 * world.PLAYER_HALF_HEIGHT * scale)
    picture[top : top + height, left : left + scale] = PLAYER_COLOUR
    return picture.round().astype(np.uint8)


def _planes(game: Game) -> Array:
    offsets = jnp.arange(VIEW) - VIEW // 2
    indices = jnp.floor(game.player.x).astype(jnp.int32) + offsets
    rows = (jnp.floor(game.player.y).astype(jnp.int32) - offsets)[:, None]
    columns, patrols = world.columns_at(game.level.columns, indices), game.level.patrols
    cover = jnp.maximum(0, 1 - jnp.abs(game.enemies.x[..., None] - (indices + 0.5)))
    cover = jnp.where(world.enemies_present(patrols)[..., None], cover, 0).sum(axis=1)
    enemies = sum(
        jnp.where(rows == row, share, 0) for row, share in zip(patrols.row, cover, strict=True)
    )
    planes = [
        world.is_wall(columns, rows),
        world.is_lava(columns, rows) | (rows == columns.saw),
        rows == columns.coin,
        world.is_crate(columns, rows),
    ]
    return jnp.stack([*(plane * np.uint8(255) for plane in planes), _to_byte(enemies)], axis=-1)


def _look(look: Look) -> Array:
    return jnp.concatenate(
        [
            jax.nn.one_hot(look.background, world.BACKGROUNDS),
            jax.nn.one_hot(look.player_theme, world.PLAYER_THEMES),
            jax.nn.one_hot(look.ground_theme, world.GROUND_THEMES),
            look.background_offset[None],
        ]
    )


def _to_byte(shares: Any) -> Array:
    return (jnp.clip(shares, 0, 1) * 255 + 0.5).astype(jnp.uint8)
