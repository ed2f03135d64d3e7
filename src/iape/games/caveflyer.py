"""CaveFlyer: a ship that turns and thrusts must find the goal in a cave, and may shoot targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine import bodies, caves, effects, grid, images, views, walking
from iape.games.engine.bodies import Bodies, floats, overlaps, serial_at, touches
from iape.games.engine.body_game import (
    COMPLETION_REWARD,
    FIRE,
    PLAYER_HALF,
    BodyGame,
    Level,
    State,
    Turn,
)
from iape.games.engine.camera import View
from iape.games.engine.images import frames, themed
from iape.games.engine.mode import Mode
from iape.games.engine.rng import Rng, as_fractions
from iape.games.engine.scene import (
    TURNED,
    Background,
    Grid,
    Layer,
    Pile,
    Sprites,
    Tiling,
)
from iape.games.engine.sight import Seen, Sight, both_ways, gauge
from iape.games.engine.walking import Tiles

TILES_A_THING = 80
TARGET_HEALTH, TARGET_REWARD = 5, 3
BULLET_HALVES, BULLET_AGES, EXHAUST_AGES = (0.1, 0.25), 11, 4
THRUSTS = floats([-0.33, 0, 1])
TURN_SPIN = 0.5 * 15 * np.pi / 180
THRUST_AND_TURN = {2: 1, 8: 1}
# The order of what is made in one step.
EXHAUST, AT_THINGS, BULLET, AT_WALLS = range(4)


@dataclass(frozen=True, eq=False, kw_only=True)
class Rules(Mode):
    most_things: int  # Of each kind. No cave was seen with more than 0.8 of the tiles for it.
    trimmed: bool = True


class World(NamedTuple):
    walls: Array  # As words.
    goal: Bodies
    meteors: Bodies
    targets: Bodies
    enemies: Bodies
    bullets: Bodies  # By age.
    spin: Array


class Decor(NamedTuple):
    enemy_angles: Array
    exhaust: Bodies  # By age, from 1.
    explosions: Bodies


def build(rng: Rng, player: Bodies, mode: Rules) -> Level:
    side, most = mode.side, mode.most_things
    tiles = rng.fractions(side**2, side**2).reshape(side, side) >= 0.5
    tiles = caves.cavern(jax.lax.fori_loop(0, 4, lambda _, tiles: caves.smoothed(tiles), tiles))
    start, goal = rng.distinct_from(tiles, 2, 2)
    route = caves.route(tiles, start, goal)
    tiles = caves.trimmed(tiles, route) if mode.trimmed else tiles
    tiles = jax.lax.fori_loop(0, 4, lambda _, tiles: caves.smoothed(tiles) | route, tiles)

    count, slots = jnp.sum(tiles & ~route) // TILES_A_THING, np.arange(most)
    rng.run_out(count > most)
    places = rng.distinct_from(tiles & ~route, 3 * most, 3 * count)
    meteors, targets, enemies = (
        bodies.make(*caves.centre_of(places[kind * count + slots], side), 0.5, slots < count)
        for kind in range(3)
    )
    speeds, signs, axes = rng.take(3 * most, 3 * count).reshape(most, 3).T
    speeds = (0.1 * as_fractions(speeds) + 0.1) * jnp.where(signs % 2 == 0, -1, 1)
    along_x = as_fractions(axes) < 0.5
    world = World(
        grid.pack_words(~tiles),
        bodies.make(*caves.centre_of(goal, side), 0.5),
        meteors,
        targets.set(health=TARGET_HEALTH),
        enemies.set(vx=jnp.where(along_x, speeds, 0), vy=jnp.where(along_x, 0, speeds)),
        bodies.pool(BULLET_AGES, "vx", "vy", "angle"),
        jnp.float32(0),
    )
    x, y = caves.centre_of(start, side)
    decor = Decor(
        jnp.zeros(most), bodies.pool(EXHAUST_AGES, "angle", "serial"), effects.explosion_pool(16)
    )
    return Level(player.set(x=x, y=y, angle=0), world, decor)


def play(state: State, action: Array, rng: Rng, mode: Rules) -> Turn:
    world, player, time, (turn, lever) = state.world, state.player, state.time, grid.push_of(action)
    walls, thrust = walking.walls_of(world.walls, mode.size), jnp.asarray(THRUSTS)[lever + 1]
    push = tuple(thrust * part for part in _heading(player))
    vx, vy = (
        walking.DRAG * (v + 0.2 * (0.45 * a))
        for v, a in zip((player.vx, player.vy), push, strict=True)
    )
    spin = 0.5 * world.spin + TURN_SPIN * turn
    player = walking.walk(player.set(vx=vx, vy=vy), walls, push).set(angle=player.angle + spin)  # type: ignore[arg-type]
    # Walls both reflect and block an enemy, so each bounce slows it, and a wedged one sinks.
    enemies = walking.walk(world.enemies, walls, mirrors=walls)
    bullets = world.bullets.drifted().only(np.arange(BULLET_AGES) < BULLET_AGES - 1)

    won = overlaps(player, world.goal)
    killed = touches(player, bodies.joined(world.meteors, world.targets, enemies))
    others = (group.set(health=BULLET_AGES) for group in (world.goal, world.meteors, enemies))
    things = bodies.joined(next(others), next(others), world.targets, next(others))

    def spend(health: Array, touching: Array) -> tuple[Array, Array]:
        hit = bodies.newest(touching & (health > 0), things)
        return health - hit, hit

    health, hits = jax.lax.scan(spend, things.health, overlaps(bullets, things))
    health = health[1 + mode.most_things :][: mode.most_things]
    destroyed, spent = world.targets.only(health <= 0), bullets.only(hits.any(axis=1))

    dx, dy = _heading(player)
    shot = bodies.make(*player[:2], BULLET_HALVES, action == FIRE, vx=dx, vy=dy, angle=player.angle)
    bullets = bodies.pushed(bullets.only(~spent.alive).within(mode.size), shot)
    stopped = bullets.only(walking.at_corners(walls, *bullets[:4]))
    world = world._replace(
        targets=world.targets.set(health=health).only(health > 0),
        enemies=enemies.within(mode.size),
        bullets=bullets.only(~stopped.alive),
        spin=spin,
    )

    if decor := state.decor:
        velocity = (hits[:, -mode.most_things :] @ v for v in (enemies.vx, enemies.vy))
        explosions = effects.burning(
            decor.explosions,
            mode.size,
            effects.explosions_at(destroyed, 0.25, serial_at(time, AT_THINGS)),
            effects.explosions_at(spent, 0.05, serial_at(time, AT_THINGS), *velocity),
            effects.explosions_at(stopped, 0.05, serial_at(time, AT_WALLS)),
        )
        moving = (enemies.vx != 0) | (enemies.vy != 0)
        angles = jnp.where(
            moving, bodies.facing(enemies.vx, enemies.vy, -np.pi / 2), decor.enemy_angles
        )
        exhaust = bodies.pushed(decor.exhaust, _exhaust(state.player.only(thrust == 1), time))
        decor = Decor(angles, exhaust.scaled(1.25), explosions)
    reward = TARGET_REWARD * destroyed.alive.sum() + COMPLETION_REWARD * won
    return Turn(player, world, reward, killed, won, decor)


def _heading(player: Bodies) -> tuple[Array, Array]:
    return jnp.cos(np.pi / 2 - player.angle), jnp.sin(np.pi / 2 - player.angle)


def _exhaust(player: Bodies, time: Array) -> Bodies:
    x, y = (
        place - PLAYER_HALF * way for place, way in zip(player[:2], _heading(player), strict=True)
    )
    return bodies.make(
        x, y, 0.2, player.alive, angle=player.angle - np.pi, serial=serial_at(time, EXHAUST)
    )


class CaveFlyer(BodyGame):
    modes: ClassVar = {
        "easy": Rules(30, 10, 960, THRUST_AND_TURN, (3.5, 12), most_things=6),
        "hard": Rules(40, 16, 1680, THRUST_AND_TURN, (2, 13.4), most_things=8),
        "memory": Rules(60, 16, 3840, {1: 1, FIRE: 1}, most_things=32, trimmed=False),
    }
    distinct_actions = (*grid.PUSHES, FIRE)
    buttons = ("fire",)
    backgrounds = images.SPACE_BACKGROUNDS
    has_places = may_be_uncentred = True
    sprites: ClassVar = {
        "wall": themed(8, "groundA"),
        "player": themed(0, "playerShip1_red"),
        "thing": frames((1, 2, 3), ("ufoGreen2", "meteorBrown_big1", "ufoRed2")),
        "enemy": themed(5, "enemyShipBlue4"),
        "bullet": themed(4, "laserBlue02"),
        "exhaust": themed(9, "towerDefense_tile295"),
        "explosion": images.EXPLOSIONS,
    }
    sight = Sight(both_ways(1, 2.2, 3.8, 6), both_ways(1, 2.2, 3.8, 6))
    plane_colours: ClassVar = {
        "walls": views.WALL_COLOUR,
        "goal": views.GOAL_COLOUR,
        "enemies, soon": views.DANGER_AHEAD_COLOUR,
        "meteors and enemies": views.DANGER_COLOUR,
        "targets": views.OTHER_COLOUR,
    }
    build, play = staticmethod(build), staticmethod(play)

    def seen(self, state: State) -> tuple[Sequence[Seen | Tiles], Sequence[Any]]:
        player, world = state.player, state.world
        ways = np.arange(12) * np.pi / 6
        return [
            walking.walls_of(world.walls, self.mode.size),
            Seen(world.goal),
            Seen(world.enemies, 6),
            Seen(bodies.joined(world.meteors, world.enemies)),
            Seen(world.targets),
        ], [
            jnp.cos(player.angle - ways),
            *(gauge(speed, -0.8, 0.8) for speed in (player.vx, player.vy)),
            gauge(world.spin, -2 * TURN_SPIN, 2 * TURN_SPIN, 3),
        ]

    def identity(self, state: State) -> Any:
        world = state.world
        things = bodies.joined(state.player, *world[1:5])
        return world.walls, things.x * things.alive, things.y * things.alive

    def paint(self, state: State, view: View) -> Sequence[Layer]:
        world, decor = state.world, state.decor
        things = bodies.joined(*(group.set(theme=theme) for theme, group in enumerate(world[1:4])))
        bullets = world.bullets.set(serial=serial_at(state.time - np.arange(BULLET_AGES), BULLET))
        fading = 0.8 ** np.arange(1, EXHAUST_AGES + 1)
        groups = [
            Sprites(things, "thing", 0.5),
            Sprites(world.enemies.set(angle=decor.enemy_angles), "enemy", 0.5),
            Sprites(decor.exhaust, "exhaust", 0.5 * TURNED, opacity=fading),
            Sprites(bullets, "bullet", 0.27),
            effects.explosion_sprites(decor.explosions, 0.25),
            Sprites(state.player, "player", PLAYER_HALF * TURNED, layer=1),
        ]
        walls = Tiling(walking.walls_of(world.walls, self.mode.size), "wall")
        return Background(), Grid([walls]), Pile(groups, depth=6)
