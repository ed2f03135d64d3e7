"""Leaper: a frog hops across lanes of cars, and across water on drifting logs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine import bodies, grid, images, views, walking
from iape.games.engine.bodies import Bodies, overlaps, touches
from iape.games.engine.body_game import (
    COMPLETION_REWARD,
    PLAYER_HALF,
    BodyGame,
    Level,
    State,
    Turn,
)
from iape.games.engine.camera import View
from iape.games.engine.images import themed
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
from iape.games.engine.walking import Tiles

CAR_HALVES, LOG_HALVES = (0.5, 0.25), (0.45, 0.45)
HOP_SPEED, SLOWING = 0.5, 0.1
POSES = CAR_THEMES = 5
FOOTHOLD = -0.4  # The margin with which the player must overlap a log.
PLAYER_STRETCH = 1.55
UP = {5: 1}


@dataclass(frozen=True, eq=False, kw_only=True)
class Rules(Mode):
    car_speeds: tuple[float, float]
    log_speeds: tuple[float, float]
    warm_up: int
    varied: bool = True  # Whether it has gaps, and may have one more lane.
    time_limit: int = 500
    step_outputs: int = 15

    @property
    def most_lanes(self) -> int:
        """Of each kind."""
        return 5 if self.varied else 3


class Lanes(NamedTuple):
    """Of one kind, from the bottom up. In each, the newest body is first."""

    first_row: Array
    size: Array
    speeds: Array
    x: Array  # [lanes, slots]
    alive: Array
    themes: Array | None

    def traffic(self, halves: tuple[float, float]) -> Bodies:
        y = self.first_row + np.arange(len(self.speeds))[:, None] + 0.5
        return bodies.make(self.x, y, halves, self.alive, vx=self.speeds[:, None])._replace(
            theme=self.themes
        )

    def holds(self, row: Any) -> Array:
        return (row >= self.first_row) & (row < self.first_row + self.size)

    def drifted(self) -> "Lanes":
        return self._replace(x=self.x + self.speeds[:, None])


class World(NamedTuple):
    roads: Lanes
    waters: Lanes

    def finish(self, side: int) -> Bodies:
        return bodies.make(
            side / 2, self.waters.first_row + self.waters.size + 0.5, (side / 2, 0.5)
        )


def build(rng: Rng, player: Bodies, mode: Rules) -> Level:
    most, player = mode.most_lanes, player.set(y=PLAYER_HALF, angle=0, theme=0)

    def maybe(choices: int) -> Array:
        return rng.pick(choices) if mode.varied else jnp.int32(0)

    def lanes(row: Array, count: Array, speeds: Array, spacing: float, themed: bool) -> Lanes:
        shape = most, int(mode.side / spacing) + 2  # A lane cannot hold more.
        themes = jnp.zeros(shape, jnp.int32) if themed else None
        return Lanes(row, count, speeds, jnp.zeros(shape), jnp.zeros(shape, bool), themes)

    def between(fractions: Array, low: float, high: float) -> Array:
        return fractions * (np.float32(high) - np.float32(low)) + low

    row, count, extra = 1 + maybe(2), rng.pick(5 if mode.varied else 4), maybe(4)
    road_count, water_count = count + (extra == 2), count + (extra == 3)
    directions, speeds = rng.fractions(2 * most, 2 * road_count).reshape(most, 2).T
    speeds = jnp.where(directions < 0.5, 1, -1) * between(speeds, *mode.car_speeds)
    roads = lanes(row, road_count, speeds, 2 * CAR_HALVES[0], themed=True)
    row += road_count + 1 + maybe(2)
    directions = jnp.where(rng.fraction() < 0.5, 1, -1) * (-1) ** np.arange(most)
    speeds = directions * between(rng.fractions(most, water_count), *mode.log_speeds)
    waters = lanes(row, water_count, speeds, 2 * LOG_HALVES[0], themed=False)

    def turn(rng: Rng, world: World, _: Any) -> tuple[World, None]:
        # The player is below every lane, so it turns nothing away.
        return World(*(lanes.drifted() for lanes in _arrivals(rng, world, None, mode))), None

    world, _ = rng.scan(turn, World(roads, waters), np.arange(mode.warm_up))
    return Level(player, _erased(world, mode))


def play(state: State, action: Array, rng: Rng, mode: Rules) -> Turn:
    player = _hopped(state.player, action)
    player = walking.walk(player, walking.Outside(*mode.size), grid.push_of(action))
    world, resting = World(*(lanes.drifted() for lanes in state.world)), _at_rest(player)
    hit = touches(player, world.roads.traffic(CAR_HALVES))
    won = resting & overlaps(player, world.finish(mode.side))

    world = _arrivals(rng, _erased(world, mode), player, mode)
    logs = world.waters.traffic(LOG_HALVES)
    ridden = overlaps(player, logs, FOOTHOLD).any(axis=1)
    in_water = world.waters.holds(player.y.astype(jnp.int32)) & (player.x < mode.side)
    drowned = resting & in_water & ~ridden.any()
    player = player.set(x=player.x + world.waters.speeds[ridden.argmax()] * ridden.any())
    return Turn(player, world, COMPLETION_REWARD * won, hit | drowned, won)


def _at_rest(player: Bodies) -> Array:
    return (player.vx == 0) & (player.vy == 0)


def _hopped(player: Bodies, action: Array) -> Bodies:
    """The speed must fall step by step: a last 1.5e-8 of it makes a hop last six steps."""
    dx, dy = grid.move_of(action)
    hops = _at_rest(player) & ((dx != 0) | (dy != 0))
    vx, vy = (jnp.where(hops, HOP_SPEED * d, v) for d, v in ((dx, player.vx), (dy, player.vy)))
    vx, vy = (jnp.sign(v) * jnp.maximum(jnp.abs(v) - SLOWING, 0) for v in (vx, vy))
    pose = jnp.where(hops, 1, (player.theme + (player.theme > 0)) % POSES)
    angle = jnp.where(hops, np.pi / 2 * dx + np.pi * (dy < 0), player.angle)
    return player.set(vx=vx, vy=vy, angle=angle, theme=pose)


def _arrivals(rng: Rng, world: World, player: Bodies | None, mode: Rules) -> World:
    def arrive(lanes: Lanes, offered: Array, themes: Any, halves: Any, beyond: float) -> Lanes:
        start = jnp.where(lanes.speeds > 0, -beyond, mode.side + beyond)
        added = offered & ~(lanes.alive[:, 0] & (jnp.abs(lanes.x[:, 0] - start) < 2 * halves[0]))
        if player is not None:
            added &= ~overlaps(player, bodies.make(start, lanes.traffic(halves).y[:, 0], halves))

        def shifted(old: Array, new: Array) -> Array:
            return jnp.where(added[:, None], jnp.column_stack([new, old[:, :-1]]), old)

        x, alive, themes = jax.tree.map(shifted, lanes[3:], (start, added, themes))
        return lanes._replace(x=x, alive=alive, themes=themes)

    (roads, waters), cars, themes = world, [], []
    for lane in range(mode.most_lanes):
        there = lane < roads.size
        cars.append(there & (rng.fraction(there) < jnp.abs(roads.speeds[lane]) / 6))
        themes.append(rng.pick(CAR_THEMES, cars[-1]))
    logs = rng.fractions(mode.most_lanes, waters.size) < jnp.abs(waters.speeds) / 2
    return World(
        arrive(roads, jnp.array(cars), jnp.array(themes), CAR_HALVES, 0.25),
        arrive(waters, logs & (np.arange(mode.most_lanes) < waters.size), None, LOG_HALVES, 0.45),
    )


def _erased(world: World, mode: Rules) -> World:
    pairs = zip(world, (CAR_HALVES, LOG_HALVES), strict=True)
    return World(
        *(lanes._replace(alive=lanes.traffic(h).within(mode.size).alive) for lanes, h in pairs)
    )


class Leaper(BodyGame):
    modes: ClassVar = {
        "easy": Rules(
            9,
            9,
            2270,
            UP,
            (1.5, 10),
            car_speeds=(0.03, 0.12),
            log_speeds=(0.025, 0.075),
            warm_up=360,
            varied=False,
            step_outputs=10,
        ),
        "hard": Rules(
            15,
            15,
            2880,
            UP,
            (1.5, 10),
            car_speeds=(0.05, 0.2),
            log_speeds=(0.05, 0.1),
            warm_up=300,
        ),
        "extreme": Rules(
            20, 20, 1980, UP, car_speeds=(0.1, 0.3), log_speeds=(0.1, 0.2), warm_up=200
        ),
    }
    distinct_actions = (1, 3, 4, 5, 7)
    backgrounds = images.TOP_DOWN_BACKGROUNDS
    offset_shows, has_places = False, True
    sprites: ClassVar = {
        "road": themed(2, "roadTile6b"),
        "water": themed(3, "terrainTile6"),
        "car": themed(
            4, *(f"car_{n}" for n in ("yellow_5", "black_1", "blue_2", "green_3", "red_4"))
        ),
        "log": themed(1, "elementWood044"),
        "finish": themed(5, "finish2"),
        "player": themed(0, *(f"frog{number}" for number in (1, 2, 4, 6, 7)), kept=True),
    }
    sight = Sight(both_ways(0.6, 1.2, 2, 3, 4.5), (-1, 0, 1, 2, 3))
    plane_colours: ClassVar = {
        "road": (150, 150, 150),
        "water": views.SHOT_COLOUR,
        "finish": views.GOAL_COLOUR,
        "logs, soon": (222, 184, 135),
        "cars, soon": views.DANGER_AHEAD_COLOUR,
        "logs": views.WALL_COLOUR,
        "cars": views.DANGER_COLOUR,
    }
    build, play = staticmethod(build), staticmethod(play)

    def seen(self, state: State) -> tuple[Sequence[Seen | Tiles], Sequence[Any]]:
        player, world, side = state.player, state.world, self.mode.side
        traffic = world.waters.traffic(LOG_HALVES), world.roads.traffic(CAR_HALVES)
        planes = [Seen(group, ahead) for ahead in (6, 0) for group in traffic]
        return [*self._rows(world), Seen(world.finish(side)), *planes], [
            gauge(player.x, 0, side, 7),
            *(gauge(speed, -0.4, 0.4) for speed in (player.vx, player.vy)),
            np.arange(POSES) == player.theme,
            _at_rest(player),
        ]

    def identity(self, state: State) -> Any:
        lanes = [(own.first_row, own.size, own.x * own.alive + 0.0) for own in state.world]
        return state.player.x, lanes

    def paint(self, state: State, view: View) -> Sequence[Layer]:
        player, world, side = state.player, state.world, self.mode.side
        cars, (road, water) = world.roads.traffic(CAR_HALVES), self._rows(world)
        stretch = 1 if self.use_monochrome_assets else PLAYER_STRETCH
        frog = player.set(half_height=player.half_height * stretch)
        groups = [
            Sprites(world.waters.traffic(LOG_HALVES), "log", LOG_HALVES),
            Sprites(cars.set(angle=np.pi * (cars.vx < 0)), "car", CAR_HALVES),
            # Rounding leaves the engine one piece short.
            Sprites(world.finish(side), "finish", (side / 2, 0.5), pieces=(side - 1, None)),
            Sprites(frog, "player", PLAYER_HALF * PLAYER_STRETCH),
        ]
        rows = Grid([Tiling(road, "road"), Tiling(water, "water")])
        return Background(), rows, Pile(groups, depth=2)

    def _rows(self, world: World) -> list[Tiles]:
        def tiles(lanes: Lanes) -> Tiles:
            return lambda xs, ys: lanes.holds(ys) & (xs >= 0) & (xs < self.mode.side)

        return [tiles(lanes) for lanes in world]
