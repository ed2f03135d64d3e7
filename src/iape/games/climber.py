"""Climber: the player jumps up a shaft from platform to platform, and must collect every coin."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine import bodies, grid, images, views, walking
from iape.games.engine.bodies import Bodies, overlaps, touches
from iape.games.engine.body_game import (
    COMPLETION_REWARD,
    BodyGame,
    Level,
    State,
    Turn,
)
from iape.games.engine.camera import View
from iape.games.engine.images import frames, numbered, themed
from iape.games.engine.mode import Mode
from iape.games.engine.rng import Rng
from iape.games.engine.scene import (
    Background,
    Grid,
    Layer,
    Pile,
    Sprites,
    Tiling,
)
from iape.games.engine.sight import Seen, Sight, both_ways, gauge
from iape.games.engine.walking import Footing, Tiles

HEIGHT = 64
MOST_PLATFORMS = 10
THEMES = 4
POSES = "stand", "walk1", "walk2", "walk4"
JUMP_SPEED = 1.5
ENEMY_SPEED, ENEMY_RANGE = 0.15, 4
ENEMY_HALVES = 0.5, np.float32(0.5) / np.float32(44 / 32)
BELOW = 2.5  # The picture reaches so far under the player's centre.
BLIND = {2: 3, 8: 3, 1: 1, 7: 1}


@dataclass(frozen=True, eq=False, kw_only=True)
class Rules(Mode):
    enemy_chance: float
    height: int = HEIGHT


class World(NamedTuple):
    walls: Array  # As words.
    wall_theme: Array
    coins: Bodies  # One slot for each platform, as for the enemies.
    enemies: Bodies
    homes: Array
    footing: Footing


def build(rng: Rng, player: Bodies, mode: Rules) -> Level:
    width, (xs, ys) = mode.side, (np.arange(mode.side), np.arange(HEIGHT)[:, None])
    theme, wall_theme, difficulty = rng.picks([THEMES, THEMES, 3], 3)
    count = difficulty**2 + 1 + rng.pick(2 * difficulty + 2)

    def platform(rng: Rng, start: tuple[Array, Array], index: Array) -> tuple[Any, Any]:
        (column, row), made = start, index < count
        rise, roomy = 3 + rng.pick(3, made), made & (column >= 3) & (column <= width - 3)
        guarded = roomy & (rng.fraction(roomy) < mode.enemy_chance)
        way, above = rng.picks([2, 2], 2 * guarded)
        enemy = bodies.make(
            column + 0.5,
            row + above + 2.5,
            ENEMY_HALVES,
            guarded,
            vx=ENEMY_SPEED * (2 * way - 1),
            vy=0,
        )
        length, side = rng.picks([10, 2], 2 * made)
        side = jnp.where(column < 3, 1, jnp.where(column > width - 3, -1, 2 * side - 1))
        length, row = (
            jnp.minimum(length + 2, jnp.where(side > 0, width - 2 - column, column - 1)),
            row + rise,
        )
        paid = made & ((rng.fraction(made) < 0.5) | (index == count - 1))
        coin = bodies.make(column + side * (1 + rng.pick(length, paid)) + 0.5, row + 1.5, 0.3, paid)
        along = (xs - column) * side
        ledge = grid.pack_words(made & (along >= 1) & (along <= length))
        return (column + side * (1 + rng.pick(length, made)), row), (row, ledge, coin, enemy)

    start = rng.pick(width - 4) + 2, jnp.int32(0)
    _, (rows, ledges, coins, enemies) = rng.scan(platform, start, np.arange(MOST_PLATFORMS))
    walls = grid.pack_words(_frame(width)(xs, ys) | (ys == 0))
    walls |= jnp.where(ys == rows, ledges[:, 0], 0).max(axis=1, keepdims=True)
    player = bodies.make(1.5, 1.5, 0.5, vx=0, vy=0, mirrored=False, theme=theme)
    return Level(player, World(walls, wall_theme, coins, enemies, enemies.x, walking.in_the_air()))


def play(state: State, action: Array, rng: Rng, mode: Rules) -> Turn:
    world, (ax, ay) = state.world, grid.push_of(action)
    walls = walking.walls_of(world.walls, mode.size)
    supported = walking.is_supported(state.player, walls)
    jumps, player = supported & (ay > 0), walking.run_or_fall(state.player, ax, supported)
    player = player.set(vy=jnp.where(jumps, JUMP_SPEED, player.vy))
    player = walking.walk(player, walls, (ax, jumps), most_parts=walking.FALLING_PARTS)
    enemies = walking.walk(world.enemies, _frame(mode.side), mirrors=walls)
    vx = jnp.where(enemies.x > world.homes + ENEMY_RANGE, -jnp.abs(enemies.vx), enemies.vx)
    enemies = enemies.set(vx=jnp.where(enemies.x < world.homes - ENEMY_RANGE, jnp.abs(vx), vx))

    taken = overlaps(player, world.coins)
    footing = walking.footing_after(player, ax, supported)
    world = world._replace(coins=world.coins.only(~taken), enemies=enemies, footing=footing)
    won, player = ~world.coins.alive.any(), walking.turned_by(player, ax)
    return Turn(player, world, taken.sum() + COMPLETION_REWARD * won, touches(player, enemies), won)


def _frame(width: int) -> Tiles:
    """The walls' body, which is of the outside's kind. All other walls are tops."""
    return lambda xs, ys: (xs <= 0) | (xs >= width - 1) | (ys < 0) | (ys >= HEIGHT - 1)


class Climber(BodyGame):
    modes: ClassVar = {
        "easy": Rules(16, 16, 99, BLIND, (2, 12.6), enemy_chance=0.2),
        "hard": Rules(20, 20, 99, BLIND, (1, 12.6), enemy_chance=0.5),
    }
    distinct_actions = (1, 2, 4, 5, 7, 8)
    backgrounds = images.PLATFORM_BACKGROUNDS
    has_places = may_be_uncentred = True
    sprites: ClassVar = {
        "player": [
            sprite
            for theme, colour in enumerate(("Blue", "Green", "Grey", "Red"))
            for sprite in frames(
                (0, 12, 13, 9), (f"platformer/player{colour}_{p}" for p in POSES), theme
            )
        ],
        "wall top": themed(16, *images.WALL_TOPS),
        "wall body": themed(15, *images.WALL_BODIES),
        "enemy": frames((6, 7), numbered("platformer/enemySwimming_", 2)),
        "coin": themed(1, "platformer/yellowCrystal"),
    }
    sight = Sight(both_ways(1, 2, 3.2, 5, 9), (-2, -1, 0, 1, 2, 3, 4, 5, 7, 11))
    plane_colours: ClassVar = {
        "walls": views.WALL_COLOUR,
        "coins": views.GOAL_COLOUR,
        "enemies, soon": views.DANGER_AHEAD_COLOUR,
        "enemies": views.DANGER_COLOUR,
    }
    build, play = staticmethod(build), staticmethod(play)

    def view(self, state: State) -> View:
        middle = self.mode.side / 2
        return View(np.float32(middle), state.player.y + middle - BELOW, self.mode.view)

    def seen(self, state: State) -> tuple[Sequence[Seen | Tiles], Sequence[Any]]:
        player, world = state.player, state.world
        walls = walking.walls_of(world.walls, self.mode.size)
        return [walls, Seen(world.coins), Seen(world.enemies, 8), Seen(world.enemies)], [
            gauge(player.x, 1, self.mode.side - 1),
            gauge(player.vx, -0.5, 0.5, 7),
            gauge(player.vy, -2, JUMP_SPEED, 8),
            walking.is_supported(player, walls),
        ]

    def themes(self, state: State) -> Sequence[tuple[Array, int]]:
        return [(state.player.theme, THEMES), (state.world.wall_theme, THEMES)]

    def identity(self, state: State) -> Any:
        world = state.world
        return world.walls, [
            (g.x * g.alive + 0.0, g.y * g.alive) for g in (world.coins, world.enemies)
        ]

    def with_themes(self, state: State, other: State) -> State:
        world = state.world._replace(wall_theme=other.world.wall_theme)
        return state._replace(player=state.player.set(theme=other.player.theme), world=world)

    def top_speeds(self) -> tuple[float, float]:
        return walking.RUNNING_SPEED, JUMP_SPEED

    def paint(self, state: State, view: View) -> Sequence[Layer]:
        player, world, time, frame = state.player, state.world, state.time, _frame(self.mode.side)
        walls = walking.walls_of(world.walls, self.mode.size)
        tilings = (
            Tiling(walls, "wall top", world.wall_theme),
            Tiling(frame, "wall body", world.wall_theme),
        )
        enemies = world.enemies.set(
            theme=time // 5 % 2, mirrored=(world.enemies.vx < 0) & (time > 0)
        )
        player = player.set(theme=len(POSES) * player.theme + walking.pose(world.footing, time, 3))
        groups = [
            Sprites(world.coins, "coin", 0.3),
            Sprites(enemies, "enemy", ENEMY_HALVES),
            Sprites(player, "player", 0.5),
        ]
        return Background(), Grid(tilings), Pile(groups, depth=2)
