"""What CoinRun's picture shows, for the engine's renderers."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.coinrun import enemy_pixels, images, world
from iape.games.coinrun.dynamics import Scene
from iape.games.coinrun.layouts import MOST_CRATES
from iape.games.coinrun.pixels import PLAYER_STRETCH
from iape.games.engine import bodies
from iape.games.engine.images import TRAIL, frames, themed
from iape.games.engine.scene import Background, Grid, Layer, Pile, Sprites, Tiling

STRIDES = "", "_move"
SPRITES = {
    "wall body": themed(15, *(f"kenney/Ground/{g}/{g.lower()}Center" for g in images.GROUNDS)),
    "wall top": themed(16, *(f"kenney/Ground/{g}/{g.lower()}Mid" for g in images.GROUNDS)),
    "lava body": themed(17, "kenney/Tiles/lava"),
    "lava top": themed(18, "kenney/Tiles/lavaTop_low"),
    "coin": themed(1, "kenney/Items/coinGold"),
    "saw": frames((2, 3), (f"kenney/Enemies/sawHalf{stride}" for stride in STRIDES)),
    "crate": themed(20, *(f"kenney/Tiles/{name}" for name in images.CRATES)),
    "trail": TRAIL,
    "player": [
        sprite
        for theme, name in enumerate(images.PLAYERS)
        for sprite in frames(
            (0, 12, 13),
            (f"kenney/Players/128x256/{name}/alien{name}_{p}" for p in images.POSES),
            theme,
        )
    ],
    "enemy": [
        sprite
        for theme, name in enumerate(images.ENEMIES)
        for sprite in frames((6, 7), (f"kenney/Enemies/{name}{s}" for s in STRIDES), theme)
    ],
}


def layers(game: Scene, trails: Array | None, stretched: bool) -> list[Layer]:
    level, time, stride = game.level, game.time, game.time // enemy_pixels.ANIMATION_STEPS % 2

    def tiling(kind: int, role: str) -> Tiling:
        def tiles(xs: Array, ys: Array) -> Array:
            return world.tile_at(world.columns_at(level.columns, xs), ys) == kind

        return Tiling(tiles, role, level.look.ground_theme if kind <= world.WALL_TOP else None)

    centres, saw, ground = np.arange(world.SIZE) + 0.5, level.columns.saw, level.columns.ground
    saws = bodies.make(centres, saw + 0.5, 0.5, saw != world.NONE, theme=time % 2)
    themes, storeys = level.crate_themes, np.arange(world.MAX_STACK_HEIGHT)[:, None]
    crates = bodies.make(centres, ground + storeys + 0.5, 0.5, themes != world.NONE, theme=themes)
    enemies = bodies.make(
        game.enemies.x,
        level.patrols.row[:, None] + 0.5,
        0.5,
        world.enemies_present(level.patrols),
        theme=2 * level.patrols.themes + stride,
        mirrored=(game.enemies.vx > 0) & (time > 0),
    ).flat()
    player, stretch = game.player, PLAYER_STRETCH if stretched else 1
    pose = jnp.where(player.standing, 0, 1 + (player.supported & (stride == 1)))
    halves = world.PLAYER_HALF_WIDTH, stretch * world.PLAYER_HALF_HEIGHT
    own = bodies.make(
        player.x,
        player.y + (stretch - 1) * world.PLAYER_HALF_HEIGHT,
        halves,
        theme=len(images.POSES) * level.look.player_theme + pose,
        mirrored=player.facing_left,
    )
    objects = Sprites(saws, "saw", 0.5), Sprites(bodies.packed(crates, MOST_CRATES), "crate", 0.5)
    return [
        Background(),
        Grid([tiling(kind, role) for kind, role in enumerate([*SPRITES][:5], world.WALL_BODY)]),
        Pile(objects, depth=2),
        *([] if trails is None else [_trails(enemies, trails, time)]),
        Pile([Sprites(own, "player", halves), Sprites(enemies, "enemy", 0.5)]),
    ]


def _trails(enemies: bodies.Bodies, xs: Array, time: Array) -> Pile:
    """Oldest first, and within an age the last-placed enemy's first."""
    ages: Any = np.arange(enemy_pixels.TRAIL_AGES)[::-1, None]
    growth = enemy_pixels.TRAIL_GROWTH**ages
    halves = enemy_pixels.TRAIL_HALF_WIDTH * growth, enemy_pixels.TRAIL_HALF_HEIGHT * growth
    y = enemies.y[::-1] + (enemy_pixels.TRAIL_RISE * ages - enemy_pixels.TRAIL_DROP)
    trails = bodies.make(
        xs.reshape(len(ages), -1)[::-1, ::-1], y, halves, enemies.alive[::-1] & (ages < time)
    )
    opacity = enemy_pixels.TRAIL_OPACITY * enemy_pixels.TRAIL_FADE**ages
    reach = tuple(half.max() for half in halves)
    return Pile([Sprites(trails, "trail", reach, 0, np.broadcast_to(opacity, y.shape))], depth=10)
