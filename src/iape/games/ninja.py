"""Ninja: the player charges jumps to cross ledges over fire, and throws stars at bombs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine import bodies, effects, grid, images, motion, views, walking
from iape.games.engine.bodies import Bodies, floats, overlaps, serial_at, touches
from iape.games.engine.body_game import (
    COMPLETION_REWARD,
    FIRE,
    BodyGame,
    Level,
    State,
    Turn,
    step_number,
)
from iape.games.engine.camera import View
from iape.games.engine.images import frames, numbered, themed
from iape.games.engine.mode import Mode
from iape.games.engine.rng import Rng
from iape.games.engine.scene import (
    Background,
    Bar,
    Grid,
    Layer,
    Pile,
    Sprites,
    Tiling,
)
from iape.games.engine.sight import Seen, Sight, gauge
from iape.games.engine.walking import Footing, Tiles

SIDE = 64
MOST_SECTIONS, STAR_SLOTS = 5, 6
WALL_THEMES = 3
AIR, WALL, BOMB = range(3)
FIRST_COLUMN, FIRST_HEIGHT = 5, 32
RELOAD_STEPS, STAR_LIFETIME = 3, 15
TOUCHING = 0.5 - motion.TOUCH_MARGIN
# By whether the player is mirrored, and the throw. The last bits decide the order of the moves.
STAR_VELOCITIES = floats(
    [
        [(1, 0), (0.70710677, 0.70710677), (-4.371139e-8, 1), (0.70710677, -0.70710677)],
        [
            (-1, -8.742278e-8),
            (-0.70710677, 0.70710677),
            (-4.371139e-8, 1),
            (-0.70710665, -0.7071069),
        ],
    ]
)
CHARGE_COLOUR = (66, 245, 135)


@dataclass(frozen=True, eq=False, kw_only=True)
class Rules(Mode):
    easy: bool
    jump_speed: float
    charging: float
    step_outputs: int = 1


class World(NamedTuple):
    walls: Array  # As words.
    wall_theme: Array
    fire_row: Array
    mushroom: Bodies
    bombs: Bodies
    explosions: Bodies  # Each in its bomb's slot.
    stars: Bodies
    charge: Array
    last_throw: Array
    footing: Footing


def build(rng: Rng, player: Bodies, mode: Rules) -> Level:
    xs, ys = np.arange(SIDE), np.arange(SIDE)[:, None]
    difficulty, wall_theme = rng.pick(3) + 1, rng.pick(WALL_THEMES)
    count, hardest = rng.pick(difficulty) + difficulty, difficulty == 3

    def section(rng: Rng, carry: Any, made: Array) -> tuple[Any, Any]:
        tiles, start, base, low = carry
        ledges, end, height, top = made * (rng.pick(2, made) + 1), start, base, jnp.int32(0)
        for ledge in range(2):
            there = ledge < ledges
            rise = rng.pick(2 if mode.easy else 4, there) + 1 + hardest
            down = (base >= 49) | (rng.fraction(there & (base < 49)) < 0.4)
            own = base + jnp.where(down, -rise, rise)
            own = jnp.where((ledge == 1) & (jnp.abs(own - height) <= 1), height + 2, own)
            right = start + ledge + rng.pick(3, there) + (3 if mode.easy else 1)
            gap = rng.pick(2 + (difficulty > 1), there) + (hardest if mode.easy else difficulty - 1)
            tiles = jnp.where(
                there & (xs >= start + ledge) & (xs < right) & (ys == own - 1), WALL, tiles
            )
            end, height = jnp.where(there, right + gap, end), jnp.where(there, own, height)
            top, low = jnp.maximum(top, height), jnp.minimum(low, height)
        mined = made & (rng.fraction(made) < 0.25 * (difficulty - 1))
        column = start + rng.pick(end - start + 1, mined)
        tiles = jnp.where(mined & (xs == column) & (ys == top + 2), BOMB, tiles)
        tiles = jnp.where((xs >= start) & (xs < end) & (ys >= top + 10), WALL, tiles)
        return (tiles, end, height, low), (column, top + 2, mined)

    frame = (
        (ys == 0) | (ys == SIDE - 1) | (xs == 0) | ((xs < FIRST_COLUMN) & ((ys < 32) | (ys >= 40)))
    )
    start = frame.astype(np.int8), *map(jnp.int32, (FIRST_COLUMN, FIRST_HEIGHT, FIRST_HEIGHT))
    (tiles, end, height, low), (columns, rows, mined) = rng.scan(
        section, start, np.arange(MOST_SECTIONS) < count
    )
    mushroom = bodies.make(end + 0.5, height + 0.5, 0.5, theme=rng.pick(6))
    closing = ((xs == end) & ((ys == height - 1) | (ys >= height + 6))) | (xs > end)
    walls = (tiles == WALL) | closing | ((xs >= FIRST_COLUMN) & (ys <= low - 3))
    bombs = bodies.make(columns + 0.5, rows + 0.5, 0.5, mined & ~walls[rows, columns])
    bombs = bombs.only(
        ~jnp.any(overlaps(bombs, bombs) & np.tri(MOST_SECTIONS, k=-1, dtype=bool), 1)
    )
    world = World(
        grid.pack_words(walls),
        wall_theme,
        low - 2,
        mushroom,
        bombs,
        effects.explosions_at(bombs.only(False), 0.5, 0),
        bodies.pool(STAR_SLOTS, "vx", "vy", "age", "serial"),
        jnp.float32(0),
        jnp.int32(0),
        walking.in_the_air(),
    )
    return Level(bodies.make(1.5, FIRST_HEIGHT + 0.5, 0.5, vx=0, vy=0, mirrored=False), world)


def play(state: State, action: Array, rng: Rng, mode: Rules) -> Turn:
    world, time, (ax, ay) = state.world, state.time, grid.push_of(action)
    walls = walking.walls_of(world.walls, mode.size)
    supported = walking.is_supported(state.player, walls)
    charges, player = supported & (ay > 0), walking.run_or_fall(state.player, ax, supported)
    jumps = supported & ~charges & (world.charge > 0)
    player = player.set(vy=jnp.where(jumps, world.charge * mode.jump_speed, player.vy))
    player = walking.walk(player, walls, (ax, charges), most_parts=walking.FALLING_PARTS)
    stars = walking.walk(world.stars, walls, sticky=True, x_wins_ties=step_number(rng) % 2 == 0)
    explosions = effects.grown(world.explosions)

    hits = bodies.newest(overlaps(world.bombs, stars, -motion.TOUCH_MARGIN), stars)
    blown, reach = hits.any(axis=1), stars.half_width - motion.TOUCH_MARGIN
    in_wall = walking.at_corners(walls, stars.x, stars.y, reach, reach)
    stars = stars.only(~hits.any(axis=0) & ~in_wall & (stars.age <= STAR_LIFETIME))
    bombs, burnt = world.bombs.only(~blown), jnp.floor(player.y - TOUCHING) <= world.fire_row
    # An explosion kills once more at an age at which it is no longer drawn.
    killed = burnt | touches(player, explosions) | touches(player, bombs, -motion.TOUCH_MARGIN)
    explosions = jax.tree.map(
        lambda new, old: jnp.where(blown, new, old),
        effects.explosions_at(world.bombs, 0.5, serial_at(time)),
        explosions.only(explosions.age <= effects.LIFETIME),
    )

    player = walking.turned_by(player, ax)
    throws = (action >= FIRE) & (time - world.last_throw >= RELOAD_STEPS)
    vx, vy = jnp.asarray(STAR_VELOCITIES)[
        player.mirrored * 1, jnp.where(action <= 12, action - FIRE, 0)
    ]
    star = bodies.make(*player[:2], 0.25, throws, vx=vx, vy=vy, age=0, serial=serial_at(time, 1))
    world = world._replace(
        bombs=bombs,
        explosions=explosions,
        stars=bodies.add(stars, star)[0],
        charge=jnp.where(charges, jnp.minimum(world.charge + mode.charging, 1), 0),
        last_throw=jnp.where(throws, time, world.last_throw),
        footing=walking.footing_after(player, ax, supported),
    )
    won = overlaps(player, world.mushroom)
    return Turn(player, world, COMPLETION_REWARD * won, killed, won)


class Ninja(BodyGame):
    modes: ClassVar = {
        "easy": Rules(
            SIDE, 10, 63, {7: 1, 8: 1}, (3.5, 10), easy=True, jump_speed=1.25, charging=1
        ),
        "hard": Rules(
            SIDE,
            16,
            63,
            {8: 3, 5: 2, 7: 1, 2: 1},
            (2, 10),
            easy=False,
            jump_speed=1.5,
            charging=0.25,
        ),
    }
    distinct_actions = (1, 2, 4, 5, 7, 8, 9, 10, 11, 12)
    buttons = ("throw ahead", "throw up-ahead", "throw up", "throw down-ahead")
    backgrounds = images.PLATFORM_BACKGROUNDS
    has_places = may_be_uncentred = True
    sprites: ClassVar = {
        "player": frames(
            (0, 12, 13), (f"platformer/zombie_{p}" for p in ("idle", "walk1", "walk2"))
        ),
        "wall": themed(20, *(f"tile_bricks{colour}" for colour in ("Grey", "Grown", "Red"))),
        "bomb": themed(6, "bomb"),
        "fire": themed(14, "bomb"),
        "star": themed(7, "saw"),
        "explosion": images.EXPLOSIONS,
        "mushroom": themed(1, *numbered("platformer/shroom", 6)),
    }
    sight = Sight((-2.5, -1, 0, 1, 2, 3, 4, 5, 7), (-6.5, -4.3, *range(-3, 4), 4.3, 6.5))
    plane_colours: ClassVar = {
        "walls": views.WALL_COLOUR,
        "fire and bombs": views.DANGER_COLOUR,
        "mushroom": views.GOAL_COLOUR,
        "explosions and stars": views.OTHER_COLOUR,
    }
    build, play = staticmethod(build), staticmethod(play)

    def seen(self, state: State) -> tuple[Sequence[Seen | Tiles], Sequence[Any]]:
        player, world = state.player, state.world
        walls, deadly = self._tiles(world)
        return [
            walls,
            deadly,
            Seen(world.mushroom),
            Seen(bodies.joined(world.explosions, world.stars)),
        ], [
            gauge(player.vx, -0.5, 0.5, 7),
            gauge(player.vy, -2, 1.5, 8),
            gauge(world.charge, 0, 1),
            walking.is_supported(player, walls),
            player.mirrored,
        ]

    def themes(self, state: State) -> Sequence[tuple[Array, int]]:
        return [(state.world.wall_theme, WALL_THEMES)]

    def identity(self, state: State) -> Any:
        world = state.world
        return world.walls, [place * world.bombs.alive for place in world.bombs[:2]]

    def with_themes(self, state: State, other: State) -> State:
        mushroom = state.world.mushroom.set(theme=other.world.mushroom.theme)
        world = state.world._replace(wall_theme=other.world.wall_theme, mushroom=mushroom)
        return state._replace(world=world)

    def top_speeds(self) -> tuple[float, float]:
        return walking.RUNNING_SPEED, self.mode.jump_speed  # type: ignore[attr-defined]

    def paint(self, state: State, view: View) -> Sequence[Layer]:
        world, (walls, deadly) = state.world, self._tiles(state.world)
        tilings = [Tiling(walls, "wall", world.wall_theme), Tiling(deadly, "bomb")]
        if self.use_monochrome_assets:  # Only then does fire look unlike a bomb.
            tilings.append(Tiling(lambda xs, ys: deadly(xs, ys) & (ys == world.fire_row), "fire"))
        player = state.player.set(theme=walking.pose(world.footing, state.time))
        groups = [
            Sprites(world.mushroom, "mushroom", 0.5),
            Sprites(world.stars, "star", 0.25),
            effects.explosion_sprites(world.explosions, 0.5),
            Sprites(player, "player", 0.5, layer=1),
        ]
        height = 3 * world.charge
        charge = Bar((0.25, view.tiles - 0.5 - height, 0.5, height), CHARGE_COLOUR)
        return Background(), Grid(tilings), Pile(groups, depth=3), charge

    def _tiles(self, world: World) -> tuple[Tiles, Tiles]:
        walls, bombs = walking.walls_of(world.walls, self.mode.size), world.bombs

        def deadly(xs: Array, ys: Array) -> Array:
            found = (ys == world.fire_row) & (xs >= FIRST_COLUMN) & (xs < world.mushroom.x)
            for x, y, alive in zip(bombs.x, bombs.y, bombs.alive, strict=True):
                found |= alive & (xs + 0.5 == x) & (ys + 0.5 == y)
            return found

        return walls, deadly
