"""Jumper: a rabbit that can jump twice must find a carrot in a cave."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine import bodies, caves, grid, images, views, walking
from iape.games.engine.bodies import Bodies, overlaps, touches
from iape.games.engine.body_game import (
    COMPLETION_REWARD,
    BodyGame,
    Level,
    State,
    Turn,
)
from iape.games.engine.camera import Span, View
from iape.games.engine.images import frames, themed
from iape.games.engine.mode import Mode
from iape.games.engine.painting import ALL, over
from iape.games.engine.rng import Rng, nth_true
from iape.games.engine.scene import (
    Background,
    Grid,
    Layer,
    Overlay,
    Pile,
    Shape,
    Sprites,
    Tiling,
)
from iape.games.engine.sight import Seen, Sight, both_ways, gauge
from iape.games.engine.walking import Footing, Tiles
from iape.games.jumper.compass import LARGE, SMALL, UNCENTRED, Compass
from iape.games.jumper.levels import make_cave

PLAYER_HALVES, SPIKE_HALVES = (0.254, 0.4), (0.23, 0.4)
WALL_THEMES = 4
JUMPS, JUMP_SPEED, JUMP_STEPS, GRAVITY = 2, 1.0, 4, 0.15
MOST_PARTS = 8
TRAIL_AGES = 9
PUFF = np.isin(ALL, (30, 31)) & (ALL[:, None] == 34)
PUFF_COLOUR = np.uint32(0x78787878)


@dataclass(frozen=True, eq=False, kw_only=True)
class Rules(Mode):
    compass: Compass | None
    most_spikes: int  # Over twice the most that were seen.


class World(NamedTuple):
    walls: Array  # As words.
    wall_theme: Array
    carrot: Bodies
    spikes: Bodies
    jumps: Array  # That are left.
    last_jump: Array
    footing: Footing


def build(rng: Rng, player: Bodies, mode: Rules) -> Level:
    def standing_in(tile: Array, halves: tuple[float, float], alive: Any = True) -> Bodies:
        return bodies.make(
            tile % mode.side + 0.5, tile // mode.side + np.float32(halves[1]), halves, alive
        )

    wall_theme, cave = rng.pick(WALL_THEMES), make_cave(rng, mode.side, narrow=bool(mode.compass))
    slots, count, zero = np.arange(mode.most_spikes), cave.spikes.sum(), jnp.int32(0)
    rng.run_out(count > mode.most_spikes)
    carrot = bodies.make(*caves.centre_of(cave.carrot, mode.side), 0.5)
    spikes = standing_in(nth_true(cave.spikes, slots), SPIKE_HALVES, slots < count)
    world = World(
        grid.pack_words(~cave.tiles), wall_theme, carrot, spikes, zero, zero, walking.in_the_air()
    )
    player = standing_in(cave.start, PLAYER_HALVES).set(vx=0, vy=0, mirrored=False)
    return Level(player, world, bodies.pool(TRAIL_AGES, "vy", "serial"))


def play(state: State, action: Array, rng: Rng, mode: Rules) -> Turn:
    world, player, time, (ax, ay) = state.world, state.player, state.time, grid.push_of(action)
    walls = walking.walls_of(world.walls, mode.size)
    supported = walking.is_supported(player, walls)
    left = jnp.where(supported, JUMPS, world.jumps)
    jumps = (ay > 0) & (left > 0) & (time - world.last_jump >= JUMP_STEPS)
    player = player.set(vx=0.5 * player.vx + 0.25 * ax, vy=jnp.where(jumps, JUMP_SPEED, player.vy))
    player = walking.turned_by(walking.walk(player, walls, (ax, jumps), most_parts=MOST_PARTS), ax)
    world = world._replace(
        jumps=left - jumps,
        last_jump=jnp.where(jumps, time, world.last_jump),
        footing=walking.footing_after(player, ax, supported),
    )
    if trails := state.decor:
        moves = jnp.abs(player.vx) + jnp.abs(player.vy) > 0.05
        trail = bodies.make(player.x, player.y - 0.2, (0.3, 0.2), moves, vy=0.01, serial=time)
        trails = bodies.pushed(trails.drifted().scaled(1.05), trail)
    player = player.set(
        vy=jnp.where(player.vy > walking.FASTEST_FALL, player.vy - GRAVITY, player.vy)
    )
    won = overlaps(player, world.carrot)
    return Turn(player, world, COMPLETION_REWARD * won, touches(player, world.spikes), won, trails)


class Jumper(BodyGame):
    modes: ClassVar = {
        "easy": Rules(20, 12, 512, {2: 1, 8: 1}, (1, 10), compass=LARGE, most_spikes=16),
        "hard": Rules(
            40, 16, 1900, {1: 1, 2: 1, 7: 1, 8: 1}, (1, 10), compass=SMALL, most_spikes=32
        ),
        "memory": Rules(
            45,
            16,
            2500,
            {1: 2, 7: 2, 2: 1, 8: 1},
            compass=None,
            most_spikes=1,
            time_limit=2000,
        ),
    }
    distinct_actions = (1, 2, 4, 5, 7, 8)
    backgrounds = images.PLATFORM_BACKGROUNDS
    has_places = may_be_uncentred = True
    sprites: ClassVar = {
        "wall top": themed(7, *images.WALL_TOPS),
        "wall body": themed(6, *images.WALL_BODIES),
        "player": frames(
            (0, 12, 13, 0, 10, 11), [f"bunny2_{p}" for p in ("ready", "walk1", "walk2")] * 2
        ),
        "carrot": themed(1, "carrot"),
        "spike": themed(2, "spikeMan_stand"),
        "trail": images.TRAIL,
    }
    sight = Sight(both_ways(1, 2, 3, 4.3, 6), both_ways(1, 2, 3, 4.3, 6))
    plane_colours: ClassVar = {
        "walls": views.WALL_COLOUR,
        "carrot": views.GOAL_COLOUR,
        "spikes": views.DANGER_COLOUR,
    }
    build, play = staticmethod(build), staticmethod(play)

    def seen(self, state: State) -> tuple[Sequence[Seen | Tiles], Sequence[Any]]:
        mode: Any = self.mode
        player, world = state.player, state.world
        walls, shown = walking.walls_of(world.walls, mode.size), jnp.zeros(3)
        if mode.compass:
            shown = mode.compass.reading(*_to_carrot(state), mode.side)
        return [walls, Seen(world.carrot), Seen(world.spikes)], [
            *(gauge(way, -1, 1) for way in shown[:2]),
            gauge(shown[2], 0, 0.75, 4),
            gauge(player.vx, -0.5, 0.5),
            gauge(player.vy, -2, JUMP_SPEED, 7),
            np.arange(JUMPS + 1)
            == jnp.where(walking.is_supported(player, walls), JUMPS, world.jumps),
            gauge(state.time - world.last_jump, 0, JUMP_STEPS - 1, 4),
        ]

    def themes(self, state: State) -> Sequence[tuple[Array, int]]:
        return [(state.world.wall_theme, WALL_THEMES)]

    def identity(self, state: State) -> Any:
        things = bodies.joined(state.player, state.world.carrot, state.world.spikes)
        return state.world.walls, things.x * things.alive, things.y * things.alive

    def with_themes(self, state: State, other: State) -> State:
        return state._replace(world=state.world._replace(wall_theme=other.world.wall_theme))

    def paint(self, state: State, view: View) -> Sequence[Layer]:
        mode: Any = self.mode
        world, time, walls = state.world, state.time, walking.walls_of(state.world.walls, mode.size)

        def tops(xs: Array, ys: Array) -> Array:
            return walls(xs, ys) & ~walls(xs, ys + 1)

        tilings = (
            Tiling(walls, "wall body", world.wall_theme),
            Tiling(tops, "wall top", world.wall_theme),
        )
        player = state.player
        player = player.set(theme=walking.pose(world.footing, time) + 3 * player.mirrored)
        groups = [
            Sprites(world.carrot, "carrot", 0.5),
            Sprites(world.spikes, "spike", SPIKE_HALVES),
            Sprites(state.decor, "trail", (0.45, 0.3), opacity=0.5 * 0.8 ** np.arange(TRAIL_AGES)),
            Sprites(player, "player", PLAYER_HALVES, layer=1),
        ]
        layers: list[Layer] = [Background(), Grid(tilings), Pile(groups, depth=6)]
        if mode.compass is None:
            return layers
        compass = mode.compass if self.center_agent else UNCENTRED[mode.compass]
        layers.append(compass.overlay(*_to_carrot(state), mode.side))
        puffs = (world.last_jump == time) & (time > 0) & ~world.footing.supported
        return [*layers, _puff(puffs)] if self.center_agent else layers


def _puff(shown: Array) -> Overlay:
    shape = Shape(Span(30.5, 3), Span(33.6, 1.2), (255, 255, 255), 0, shown * 120 / 255, True)
    return Overlay(
        lambda canvas: over(jnp.where(PUFF & shown, PUFF_COLOUR, 0), canvas), lambda: [shape]
    )


def _to_carrot(state: State) -> tuple[Array, Array]:
    return state.world.carrot.x - state.player.x, state.world.carrot.y - state.player.y
