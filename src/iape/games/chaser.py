"""Chaser: the player must eat every orb in a maze, while enemies chase it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine import bodies, carving, caves, grid, images, views, walking
from iape.games.engine.bodies import Bodies, overlaps, serial_at
from iape.games.engine.body_game import (
    COMPLETION_REWARD,
    BodyGame,
    Level,
    State,
    Turn,
    step_number,
)
from iape.games.engine.camera import View
from iape.games.engine.images import frames, themed
from iape.games.engine.mode import Mode
from iape.games.engine.rng import Rng, nth_true
from iape.games.engine.scene import (
    Background,
    Dots,
    Grid,
    Layer,
    Pile,
    Sprites,
    Tiling,
)
from iape.games.engine.sight import Seen, Sight, both_ways, gauge
from iape.games.engine.walking import Tiles

SPEED = 0.5
ORB_REWARD = 0.04
WEAK_STEPS, HATCHING_STEPS = 75, 50
ORB_COLOUR, ORB_SHARE = (0, 255, 0), 0.3
BLIND = {4: 4, 1: 1, 3: 1, 5: 1, 7: 1}


@dataclass(frozen=True, eq=False, kw_only=True)
class Rules(Mode):
    enemies: int
    odd_orbs: int  # The large ones in one quarter. The other quarters have one each.
    step_outputs: int = 1


class World(NamedTuple):
    walls: Array  # As words.
    floor_tiles: Array  # Their numbers in row order, and then what follows the last tile.
    orbs: Array  # As words.
    large_orbs: Bodies
    enemies: Bodies  # One is an egg while its timer is above 0.
    weakened: Array  # When.


def build(rng: Rng, player: Bodies, mode: Rules) -> Level:
    side, rooms = mode.side, mode.side // 2 + 1
    floor, numbers = carving.maze_with_loops(rng, rooms, side), np.arange(side * side)
    # In column order.
    quarters, odd = 2 * (numbers // side >= rooms) + (numbers % side >= rooms), rng.pick(4)

    def place(rng: Rng, _: None, quarter: Array) -> tuple[None, Any]:
        count = jnp.where(quarter == odd, mode.odd_orbs, 1)
        tiles = rng.distinct_from(floor.T.ravel() & (quarters == quarter), 2, count)
        return None, (tiles % side * side + tiles // side, np.arange(2) < count)

    tiles, there = map(jnp.ravel, rng.scan(place, None, np.arange(4))[1])
    large_orbs = bodies.make(*caves.centre_of(tiles, side), 0.4, there)
    orbs = floor & ~jnp.any(there & (numbers[:, None] == tiles), axis=1).reshape(side, side)
    x, y = caves.centre_of(rng.distinct_from(orbs, 1 + mode.enemies, 1 + mode.enemies), side)
    eggs = bodies.make(x[1:], y[1:], 0.5, vx=0, vy=0, timer=HATCHING_STEPS, serial=0)
    listed = nth_true(floor, numbers).astype(jnp.int16)
    world = World(
        grid.pack_words(~floor),
        listed,
        grid.pack_words(orbs),
        large_orbs,
        eggs,
        jnp.int32(-WEAK_STEPS),
    )
    return Level(bodies.make(x[0], y[0], 0.5, vx=0, vy=0), world)


def play(state: State, action: Array, rng: Rng, mode: Rules) -> Turn:
    world, time, push, number = state.world, state.time, grid.push_of(action), step_number(rng)
    walls, player = walking.walls_of(world.walls, mode.size), state.player
    vx, vy = (
        SPEED * jnp.where(a == 0, jnp.sign(v), a)
        for a, v in zip(push, (player.vx, player.vy), strict=True)
    )
    player, enemies = walking.walk(player.set(vx=vx, vy=vy), walls, push), world.enemies.drifted()

    met = overlaps(player, enemies) & (enemies.timer <= 0)
    killed, taken = met.any() & ~_are_weak(world, time), overlaps(player, world.large_orbs)
    world = world._replace(
        large_orbs=world.large_orbs.only(~taken),
        weakened=jnp.where(taken.any(), time, world.weakened),
    )
    enemies = _chosen(enemies.only(~met), player, walls, number, _are_weak(world, time))
    hatched = serial_at(time, np.arange(mode.enemies)[::-1])
    enemies = enemies.set(
        timer=enemies.timer - 1, serial=jnp.where(enemies.timer == 1, hatched, enemies.serial)
    )
    nest = world.floor_tiles[number % jnp.sum(world.floor_tiles < mode.side**2)]
    egg = bodies.make(
        *caves.centre_of(nest, mode.side),
        0.5,
        vx=0,
        vy=0,
        timer=HATCHING_STEPS,
        serial=serial_at(time, mode.enemies),
    )
    enemies, _ = bodies.add(enemies, egg)  # Only if one was eaten.

    x, y = player.x.astype(jnp.uint32), player.y.astype(jnp.int32)
    here = jnp.where(np.arange(mode.side)[:, None] == y, 1 << x, 0)
    eaten, orbs = taken.sum() + jnp.any(world.orbs & here), world.orbs & ~here
    won = ~orbs.any()
    reward = ORB_REWARD * eaten + COMPLETION_REWARD * won
    return Turn(player, world._replace(orbs=orbs, enemies=enemies), reward, killed, won)


def _are_weak(world: World, time: Array) -> Array:
    return time - world.weakened < WEAK_STEPS


def _chosen(enemies: Bodies, player: Bodies, walls: Tiles, number: Array, weak: Array) -> Bodies:
    """At a tile's centre, an enemy takes a new way, and never the one back."""
    dx, dy = grid.SIDES.T[:, :, None]
    xs, ys = enemies.x.astype(jnp.int32) + dx, enemies.y.astype(jnp.int32) + dy
    options = ~walls(xs, ys) & (dx * enemies.vx + dy * enemies.vy >= 0)
    distances = jnp.abs(xs - player.x.astype(jnp.int32)) + jnp.abs(ys - player.y.astype(jnp.int32))
    merits = jnp.where(options, jnp.where(weak, distances, -distances), -1000)
    options &= (number % 2 == 1) | (merits == merits.max(axis=0))
    way = options & (
        jnp.cumsum(options, axis=0) - 1 == number % jnp.maximum(options.sum(axis=0), 1)
    )
    chooses = (enemies.timer <= 0) & (enemies.x % 1 == 0.5) & (enemies.y % 1 == 0.5)
    vx, vy = (jnp.where(weak, SPEED / 2, SPEED) * jnp.sum(way * d, axis=0) for d in (dx, dy))
    return enemies.set(vx=jnp.where(chooses, vx, enemies.vx), vy=jnp.where(chooses, vy, enemies.vy))


class Chaser(BodyGame):
    modes: ClassVar = {
        "easy": Rules(11, 11, 128, BLIND, (0.5, 13), enemies=3, odd_orbs=1),
        "hard": Rules(13, 13, 160, BLIND, (0.5, 14.2), enemies=3, odd_orbs=0),
        "extreme": Rules(19, 19, 312, BLIND, enemies=5, odd_orbs=2),
    }
    distinct_actions = grid.PUSHES
    backgrounds = images.TOP_DOWN_BACKGROUNDS[:1]
    offset_shows, has_places = False, True
    sprites: ClassVar = {
        "wall": themed(5, "tileStone_slope"),
        "player": themed(0, "enemyFloating_1b"),
        "large orb": themed(2, "yellowCrystal"),
        "egg": themed(4, "enemySpikey_1b"),
        "enemy": frames(
            (6, 7, 8, 7, 3), (*(f"enemyFlying_{n}" for n in (1, 2, 3, 2)), "enemyWalking_1b")
        ),
    }
    sight = Sight(both_ways(1, 2, 3.5, 8), both_ways(1, 2, 3.5, 8))
    plane_colours: ClassVar = {
        "floor": (255, 255, 255),
        "orbs": views.PRIZE_COLOUR,
        "large orbs": views.GOAL_COLOUR,
        "eggs and weak enemies": views.OTHER_COLOUR,
        "deadly enemies": views.DANGER_COLOUR,
    }
    build, play = staticmethod(build), staticmethod(play)

    def seen(self, state: State) -> tuple[Sequence[Seen | Tiles], Sequence[Any]]:
        player, world, enemies = state.player, state.world, state.world.enemies
        deadly = (enemies.timer <= 0) & ~_are_weak(world, state.time + 1)
        floor, orbs = self._tiles(~world.walls), self._tiles(world.orbs)
        soonest = jnp.where(
            enemies.alive & (enemies.timer > 0), enemies.timer, HATCHING_STEPS
        ).min()
        return [
            floor,
            orbs,
            Seen(world.large_orbs),
            Seen(enemies.only(~deadly)),
            Seen(enemies.only(deadly)),
        ], [
            *(gauge(jnp.sign(speed), -1, 1, 3) for speed in (player.vx, player.vy)),
            gauge(state.time - world.weakened, 0, WEAK_STEPS),
            gauge(soonest, 0, 10, 2),
        ]

    def identity(self, state: State) -> Any:
        world = state.world
        return world.walls, world.orbs, state.player[:2], world.enemies[:2]

    def top_speeds(self) -> None:
        return None

    def paint(self, state: State, view: View) -> Sequence[Layer]:
        world, enemies = state.world, state.world.enemies
        walls, orbs = self._tiles(world.walls), self._tiles(world.orbs)
        image = jnp.where(_are_weak(world, state.time), 4, state.time // 2 % 4)
        # An egg is still shown in the step in which it hatches.
        eggs = enemies.only(enemies.timer >= 0)
        eggs = eggs.set(
            serial=jnp.maximum(eggs.serial - serial_at(HATCHING_STEPS) * (eggs.timer == 0), 0)
        )
        groups = [
            Sprites(world.large_orbs, "large orb", 0.4),
            Sprites(eggs, "egg", 0.5),
            Sprites(enemies.only(enemies.timer <= 0).set(theme=image), "enemy", 0.5),
            Sprites(state.player, "player", 0.5, layer=1),
        ]
        dots = Dots(orbs, ORB_SHARE, ORB_COLOUR)
        return Background(), Grid([Tiling(walls, "wall")]), dots, Pile(groups, depth=3)

    def _tiles(self, words: Array) -> Tiles:
        return lambda xs, ys: grid.read_words(words, self.mode.size, xs, ys, outside=False)
