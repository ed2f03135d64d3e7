"""Plunder: a ship must sink 20 of the kind that the legend shows, before its fuel runs out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine import bodies, effects, grid, images, views, walking
from iape.games.engine.bodies import Bodies, overlaps, serial_at, touches
from iape.games.engine.body_game import (
    COMPLETION_REWARD,
    FIRE,
    BodyGame,
    Level,
    State,
    Turn,
)
from iape.games.engine.camera import View
from iape.games.engine.images import numbered, themed
from iape.games.engine.mode import Mode
from iape.games.engine.placing import free_spot
from iape.games.engine.rng import Rng
from iape.games.engine.scene import (
    Background,
    Bar,
    Layer,
    Pile,
    Sprites,
)
from iape.games.engine.sight import Seen, Sight, both_ways, gauge

SIDE = 20
THEMES, LANES, PANELS = 6, 5, 3
SHIP_SLOTS, BALL_SLOTS, EXPLOSION_SLOTS = 32, 7, 4
ASPECT = np.float32(113) / np.float32(66)
SINKINGS_TO_WIN = 20
TOP_SPEED = 0.85
RELOAD_STEPS = 3
FUEL_A_STEP, FUEL_A_SHOT, FUEL_A_HIT = 0.0015, 0.02, 0.1
LEGEND_AT = 2
FUEL_COLOUR, PROGRESS_COLOUR = (66, 245, 135), (245, 66, 144)


@dataclass(frozen=True, eq=False, kw_only=True)
class Rules(Mode):
    ship_half: float
    has_panels: bool
    time_limit: int = 4000
    step_outputs: int = 4

    def halves(self, scale: float = 1) -> tuple[Any, Any]:
        return scale * self.ship_half, np.float32(scale * self.ship_half) / ASPECT

    @property
    def leftmost(self) -> float:
        return 2 * LEGEND_AT + self.ship_half


class World(NamedTuple):
    enemy_theme: Array  # The player's theme is the friend's.
    lane_speeds: Array
    panels: Bodies
    ships: Bodies
    balls: Bodies
    explosions: Bodies  # One at an edge keeps a ship from coming.
    fuel: Array
    sunk: Array
    last_shot: Array


def build(rng: Rng, player: Bodies, mode: Rules) -> Level:
    enemy, other, *_ = rng.picks(np.arange(THEMES, 0, -1), THEMES)
    directions, speeds = rng.fractions(2 * LANES, 2 * LANES).reshape(LANES, 2).T
    speeds = jnp.where(directions < 0.5, 1, -1) * (0.15 + 0.1 * speeds)
    panels = bodies.pool(PANELS)
    if mode.has_panels:

        def place(rng: Rng, panels: Bodies, wanted: Array) -> tuple[Bodies, None]:
            panel, others = bodies.make(0, 0, (1.2, 0.5), wanted), bodies.joined(panels, player)
            return bodies.add(panels, free_spot(rng, panel, (0, 5, SIDE, 5), others))[0], None

        panels, _ = rng.scan(place, panels, np.arange(PANELS) < rng.pick(PANELS + 1))
    rng.skip(1)
    player = bodies.make(0, 0, mode.halves(), vx=0, vy=0, theme=other + (other >= enemy))
    player = free_spot(rng, player, (0, 0, SIDE, SIDE), bodies.joined(panels, *_legend(mode)))
    player = player.set(x=jnp.maximum(player.x, mode.leftmost), y=1 + player.half_height)
    ships, balls = (
        bodies.pool(SHIP_SLOTS, "vx", "theme", "serial"),
        bodies.pool(BALL_SLOTS, "vy", "serial"),
    )
    explosions, zero = effects.explosion_pool(EXPLOSION_SLOTS), jnp.int32(0)
    return Level(
        player, World(enemy, speeds, panels, ships, balls, explosions, jnp.float32(1), zero, zero)
    )


def play(state: State, action: Array, rng: Rng, mode: Rules) -> Turn:
    world, time, push = state.world, state.time, (grid.push_of(action)[0], 0)
    player = walking.steered(state.player, *push, TOP_SPEED)
    player = walking.walk(player, walking.Outside(*mode.size), push)
    ships, balls = world.ships.drifted(), world.balls.drifted()

    # Balls are too far apart for two to meet one ship, or for one to meet a ship and a panel.
    hits = bodies.newest(overlaps(balls, ships), ships)
    hit, spent = hits.any(axis=0), hits.any(axis=1)
    sunk = jnp.sum(hit & (ships.theme == world.enemy_theme))
    fuel = world.fuel + FUEL_A_HIT * (2 * sunk - hit.sum())
    blasts = effects.explosions_at(
        ships.only(hit), mode.ship_half / 2, serial_at(time), ships.vx / 2
    )
    explosions = effects.burning(world.explosions, mode.size, blasts.within(mode.size))
    ships = ships.only(~hit).within(mode.size)
    balls = balls.only(~spent & ~touches(balls, world.panels)).within(mode.size)

    ship = _proposal(state, rng, mode)
    ship = ship.only(~touches(ship, bodies.joined(ships, balls, explosions)))
    ships, full = bodies.add(ships, ship)
    fires = (action == FIRE) & (time - world.last_shot >= RELOAD_STEPS)
    balls, _ = bodies.add(
        balls, bodies.make(*player[:2], 0.25, fires, vy=1, serial=serial_at(time, 2))
    )
    fuel = fuel - FUEL_A_STEP - jnp.where(fires, FUEL_A_SHOT, 0)
    world = world._replace(
        ships=ships,
        balls=balls,
        explosions=explosions,
        fuel=jnp.minimum(fuel, 1),
        sunk=world.sunk + sunk,
        last_shot=jnp.where(fires, time, world.last_shot),
    )
    won, player = world.sunk >= SINKINGS_TO_WIN, player.set(x=jnp.maximum(player.x, mode.leftmost))
    return Turn(player, world, sunk + COMPLETION_REWARD * won, fuel <= 0, won, None, full)


def _proposal(state: State, rng: Rng, mode: Rules) -> Bodies:
    proposed, half = rng.fraction() < 0.06, mode.ship_half
    lane, friendly = rng.picks([LANES, 2], 2 * proposed)
    speed = state.world.lane_speeds[lane]
    rows = jnp.asarray((0.11 * np.arange(LANES) + 0.4) * (SIDE / 2 - half) + SIDE / 2)
    return bodies.make(
        jnp.where(speed > 0, -half, SIDE + half),
        rows[lane],
        mode.halves(),
        proposed,
        vx=speed,
        theme=jnp.where(friendly, state.player.theme, state.world.enemy_theme),
        serial=serial_at(state.time, 1),
    )


def _legend(mode: Rules) -> tuple[Bodies, Bodies]:
    """The target, and the ship that is shown on it."""
    place = LEGEND_AT, LEGEND_AT
    return bodies.make(*place, LEGEND_AT), bodies.make(*place, mode.halves(1.5), angle=np.pi / 2)


class Plunder(BodyGame):
    modes: ClassVar = {
        "easy": Rules(SIDE, SIDE, 64, {FIRE: 1, 1: 14}, (4.5, 30), ship_half=1.5, has_panels=False),
        "hard": Rules(SIDE, SIDE, 128, {FIRE: 1, 7: 6}, (3, 30), ship_half=1, has_panels=True),
    }
    distinct_actions = (1, 4, 7, FIRE)
    buttons = ("fire",)
    backgrounds = images.WATER_BACKGROUNDS[:4]
    keeps_themes = True
    sprites: ClassVar = {
        "ship": themed(7, *numbered("ship_", THEMES), kept=True),
        "ball": themed(1, "cannonBall"),
        "panel": themed(6, "panel_wood"),
        "target": themed(3, "target_red2"),
        "explosion": images.EXPLOSIONS,
    }
    sight = Sight(both_ways(1.5, 3, 5, 8, 12), (2, 6, 11, 13, 15.5))
    plane_colours: ClassVar = {
        "friends, soon": views.DANGER_AHEAD_COLOUR,
        "enemies, soon": views.PRIZE_AHEAD_COLOUR,
        "friends": views.DANGER_COLOUR,
        "enemies": views.PRIZE_COLOUR,
        "panels": views.WALL_COLOUR,
        "balls": views.SHOT_COLOUR,
    }
    build, play = staticmethod(build), staticmethod(play)

    def seen(self, state: State) -> tuple[Sequence[Seen], Sequence[Any]]:
        player, world = state.player, state.world
        hostile = world.ships.theme == world.enemy_theme
        planes = [
            Seen(world.ships.only(k), ahead) for ahead in (13, 0) for k in (~hostile, hostile)
        ]
        return [*planes, Seen(world.panels), Seen(world.balls)], [
            gauge(player.x, 5, SIDE - 1),
            gauge(player.vx, -0.7, 0.7, 3),
            gauge(world.fuel, 0, 1, 3),
            world.sunk / SINKINGS_TO_WIN,
            gauge(state.time - world.last_shot, 0, RELOAD_STEPS - 1, 3),
        ]

    def themes(self, state: State) -> Sequence[tuple[Array, int]]:
        return [(state.world.enemy_theme, THEMES), (state.player.theme, THEMES)]

    def with_themes(self, state: State, other: State) -> State:
        world = state.world._replace(enemy_theme=other.world.enemy_theme)
        return state._replace(player=state.player.set(theme=other.player.theme), world=world)

    def top_speeds(self) -> None:
        return None

    def paint(self, state: State, view: View) -> Sequence[Layer]:
        mode: Any = self.mode
        world, (target, legend) = state.world, _legend(mode)
        groups = [
            Sprites(world.panels, "panel", (1.2, 0.5)),
            Sprites(target, "target", LEGEND_AT),
            Sprites(legend.set(theme=world.enemy_theme), "ship", mode.halves(1.5)[::-1]),
            Sprites(world.ships.set(mirrored=world.ships.vx < 0), "ship", mode.halves()),
            Sprites(world.balls, "ball", 0.25),
            effects.explosion_sprites(world.explosions, mode.ship_half / 2),
            Sprites(state.player.set(angle=-np.pi / 2), "ship", mode.halves()[::-1], layer=1),
        ]
        fuel = Bar((0.25, 0.25, SIDE * world.fuel, 0.5), FUEL_COLOUR)
        return Background(), Pile(groups), fuel, Bar((0.25, 0.75, world.sunk, 0.5), PROGRESS_COLOUR)
