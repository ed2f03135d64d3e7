"""StarPilot: a ship shoots its way through waves of others, until the finish comes by."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine import bodies, effects, grid, images, views, walking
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
from iape.games.engine.camera import Span, View
from iape.games.engine.images import frames, numbered, themed
from iape.games.engine.mode import Mode
from iape.games.engine.rng import Rng
from iape.games.engine.scene import (
    TURNED,
    Background,
    Layer,
    Pile,
    Sprites,
)
from iape.games.engine.sight import Seen, Sight, both_ways, gauge
from iape.games.starpilot.queue import (
    CLOUD,
    FAST_SHIP,
    LARGE_HALF,
    LAST_TIME,
    METEOR,
    SHIP,
    SHIP_HALF,
    SIDE,
    SLOW_SPEED,
    TURRET,
    Queue,
    is_ship,
    make_queue,
)

VISITOR_SLOTS, SHOT_SLOTS, HOSTILE_SLOTS = 40, 20, 24
MOST_ENTERING = 3
TURRET_HALF_HEIGHT = LARGE_HALF / (np.float32(172) / np.float32(52))
FINISH_HALF_WIDTHS = SIDE / 2 * (floats([122, 157, 118, 136]) / floats([374, 309, 315, 369]))
SHOT_SPEED = 0.8
FIRE_LEFT = 10
UNBREAKABLE = 500
SQUARES_DOWN = Span(-64.0, 192.0)  # The background is a row of squares.
SHIPS = numbered("spaceShips_00", 7)
THEMES = np.array([len(SHIPS), len(images.METEORS), len(images.CLOUDS), 2, len(SHIPS)])  # By kind.
BLIND = {FIRE: 10, 0: 3, 2: 3}
# The order of what is made in one step.
AT_HITS, BY_VISITORS, ENTERING, OWN_SHOT, FINISH = 0, 10, 20, 30, 40


@dataclass(frozen=True, eq=False, kw_only=True)
class Rules(Mode):
    only_ships: bool = False
    top_speed: float = 0.75
    shot_half: float = 0.4
    ship_speed: float = 0.4
    ship_shot_speed: float = 0.8
    healths: tuple[int, int, int] = (2, 5, 1)  # Of a ship, a turret and a fast ship.


class World(NamedTuple):
    queue: Queue
    entered: Array
    visitors: Bodies  # The timer is the delay before one fires.
    shots: Bodies
    hostile_shots: Bodies
    finish: Bodies


class Decor(NamedTuple):
    explosions: Bodies
    turret_explosions: Bodies  # They are far larger.


def build(rng: Rng, player: Bodies, mode: Rules) -> Level:
    queue = make_queue(rng, mode.only_ships, mode.ship_speed)
    rng.skip(1 + LAST_TIME)  # The player's theme, and each step's number until the finish is made.
    theme = rng.pick(len(FINISH_HALF_WIDTHS))
    half = jnp.asarray(FINISH_HALF_WIDTHS)[mode.shape_of(theme)]
    finish = bodies.make(
        SIDE + half,
        SIDE / 2,
        (half, SIDE / 2),
        False,
        vx=0,
        theme=theme,
        serial=serial_at(LAST_TIME, FINISH),
    )
    world = World(
        queue,
        jnp.int32(0),
        bodies.pool(VISITOR_SLOTS, "vx", "vy", "kind", "theme", "health", "age", "timer", "serial"),
        bodies.pool(SHOT_SLOTS, "vx", "serial"),
        bodies.pool(HOSTILE_SLOTS, "vx", "vy", "age", "theme", "serial"),
        finish,
    )
    return Level(player, world, Decor(effects.explosion_pool(20), effects.explosion_pool(2)))


def play(state: State, action: Array, rng: Rng, mode: Rules) -> Turn:
    world, time, push = state.world, state.time, grid.push_of(action)
    player = walking.steered(state.player, *push, mode.top_speed)
    player = walking.walk(player, walking.Outside(*mode.size), push)
    visitors, shots, hostile, finish = (group.drifted() for group in world[2:])

    solid = visitors.only(visitors.kind != CLOUD)
    killed, won = touches(player, bodies.joined(solid, hostile)), overlaps(player, finish)
    # One that was destroyed in the last step has just had its last chance to kill.
    visitors = visitors.only(visitors.health > 0)
    hits = bodies.newest(overlaps(shots, visitors.only(solid.alive)), visitors)
    spent = hits.any(axis=1)
    visitors = visitors.set(health=visitors.health - hits.sum(axis=0)).within(mode.size)
    destroyed = visitors.only(visitors.health <= 0)

    hostile, hostile_full = bodies.add(
        hostile.within(mode.size), _fired(visitors, player, time, mode)
    )
    entering = _entering(world, time, mode)
    visitors, full = bodies.add(visitors, entering)
    way = jnp.where(action == FIRE_LEFT, -1, 1)
    shot = bodies.make(
        player.x + way * PLAYER_HALF,
        player.y,
        mode.shot_half,
        action >= FIRE,
        vx=way * SHOT_SPEED,
        serial=serial_at(time, OWN_SHOT),
    )
    left, _ = bodies.add(shots.only(~spent).within(mode.size), shot)
    finish = finish.set(alive=time >= LAST_TIME, vx=jnp.where(time >= LAST_TIME, -SLOW_SPEED, 0))
    world = World(
        world.queue, world.entered + entering.alive.sum(), visitors, left, hostile, finish
    )

    if decor := state.decor:
        velocity = (jnp.sum(hits * v, axis=1) for v in (solid.vx, solid.vy))
        sparks = effects.explosions_at(
            shots.only(spent), mode.shot_half / 2, serial_at(time, AT_HITS), *velocity
        )
        wrecks = effects.explosions_at(
            destroyed,
            destroyed.half_width / 2,
            serial_at(time, BY_VISITORS),
            destroyed.vx,
            destroyed.vy,
        )
        decor = Decor(
            effects.burning(
                decor.explosions, mode.size, sparks, wrecks.only(destroyed.kind != TURRET)
            ),
            effects.burning(
                decor.turret_explosions, mode.size, wrecks.only(destroyed.kind == TURRET)
            ),
        )
    reward = destroyed.alive.sum() + COMPLETION_REWARD * won
    return Turn(player, world, reward, killed, won, decor, full | hostile_full)


def _fired(visitors: Bodies, player: Bodies, time: Array, mode: Rules) -> Bodies:
    turret, age, delay = visitors.kind == TURRET, visitors.age, visitors.timer
    fires = jnp.where(
        turret, age % jnp.maximum(delay, 1) == 0, is_ship(visitors.kind) & (age == delay)
    )
    dx, dy = player.x - visitors.x, player.y - visitors.y
    speed = jnp.where(turret, SHOT_SPEED, mode.ship_shot_speed)
    pace = speed / jnp.sqrt(jnp.maximum(dx * dx + dy * dy, 1e-12))
    serial = serial_at(time, BY_VISITORS)
    return bodies.make(
        *visitors[:2],
        mode.shot_half,
        visitors.alive & fires,
        vx=pace * dx,
        vy=pace * dy,
        age=0,
        theme=turret,
        serial=serial,
    )


def _entering(world: World, time: Array, mode: Rules) -> Bodies:
    turns = np.arange(MOST_ENTERING)
    numbers, motion = (
        table.at[world.entered + turns].get(mode="fill", fill_value=0) for table in world.queue
    )
    (entry, kind, theme, delay), (y, vx, vy) = numbers.T, motion.T
    half, (ship, turret, fast) = jnp.where(is_ship(kind), SHIP_HALF, LARGE_HALF), mode.healths
    return bodies.make(
        jnp.where(vx > 0, -half, SIDE + half),
        y,
        (half, jnp.where(kind == TURRET, TURRET_HALF_HEIGHT, half)),
        entry == time,
        vx=vx,
        vy=vy,
        kind=kind,
        theme=theme,
        health=jnp.array([ship, UNBREAKABLE, UNBREAKABLE, turret, fast])[kind - SHIP],
        age=0,
        timer=delay,
        serial=serial_at(time, ENTERING + turns),
    )


class StarPilot(BodyGame):
    modes: ClassVar = {
        "easy": Rules(
            SIDE,
            SIDE,
            1317,
            BLIND,
            (2.5, 64),
            only_ships=True,
            ship_speed=0.3,
            ship_shot_speed=0.5,
        ),
        "hard": Rules(SIDE, SIDE, 1317, BLIND, (1.5, 35)),
        "extreme": Rules(SIDE, SIDE, 1317, BLIND, top_speed=0.5, shot_half=0.2, healths=(5, 10, 2)),
    }
    distinct_actions = (*grid.PUSHES, FIRE, FIRE_LEFT)
    buttons = ("fire right", "fire left")
    backgrounds = images.SPACE_BACKGROUNDS
    offset_shows, themes_change_play = False, True
    sprites: ClassVar = {
        "player": themed(0, "playerShip2_blue"),
        "shot": themed(1, "towerDefense_tile295"),
        "hostile shot": frames((2, 3), ("towerDefense_tile296", "towerDefense_tile297")),
        "ship": themed(SHIP, *SHIPS) + themed(FAST_SHIP, *SHIPS),
        "large": [
            *themed(METEOR, *images.METEORS),
            *themed(CLOUD, *images.CLOUDS),
            *themed(TURRET, "spaceStation_018", "spaceStation_019"),
        ],
        "finish": themed(9, *numbered("spaceRockets_00", 4)),
        "explosion": images.EXPLOSIONS,
    }
    sight = Sight((-3, -1.2, 0, 1.2, 2.5, 4, 6, 9, 13), both_ways(0.9, 2, 3.5, 7))
    plane_colours: ClassVar = {
        "all that kills, soon": views.DANGER_AHEAD_COLOUR,
        "ships and turrets": views.OTHER_COLOUR,
        "meteors and hostile shots": views.DANGER_COLOUR,
        "own shots": views.SHOT_COLOUR,
    }
    build, play = staticmethod(build), staticmethod(play)

    def seen(self, state: State) -> tuple[Sequence[Seen], Sequence[Any]]:
        player, world = state.player, state.world
        solid = world.visitors.only(world.visitors.kind != CLOUD)
        deadly = bodies.joined(solid, world.hostile_shots)
        targets = solid.only(solid.kind != METEOR)
        others = bodies.joined(solid.only(solid.kind == METEOR), world.hostile_shots)
        return [Seen(deadly, 4), Seen(targets), Seen(others), Seen(world.shots)], [
            *(gauge(place, 0, SIDE, 7) for place in (player.x, player.y)),
            *(gauge(speed, -0.62, 0.62, 3) for speed in (player.vx, player.vy)),
        ]

    def with_themes(self, state: State, other: State) -> State:
        """Each visitor takes the theme of the other's at its place in the queue."""
        own, theirs = state.world.queue.numbers, other.world.queue.numbers
        themes = theirs[:, 2] % jnp.take(THEMES, own[:, 1] - SHIP, mode="clip").astype(own.dtype)
        queue = state.world.queue._replace(numbers=own.at[:, 2].set(themes))
        return state._replace(world=state.world._replace(queue=queue))

    def top_speeds(self) -> tuple[float, float]:
        return self.mode.top_speed, walking.RUNNING_SPEED  # type: ignore[attr-defined]

    def steady_background(self) -> images.Steady:
        return images.Steady(0, SQUARES_DOWN)

    def paint(self, state: State, view: View) -> Sequence[Layer]:
        mode: Any = self.mode
        world, decor, quarter = state.world, state.decor, np.pi / 2
        visitors, shots, hostile = world.visitors, world.shots, world.hostile_shots
        ships = visitors.only(is_ship(visitors.kind)).set(angle=-quarter * jnp.sign(visitors.vx))
        ships = ships.set(theme=ships.theme + len(SHIPS) * (ships.kind == FAST_SHIP))
        groups = [
            Sprites(ships, "ship", SHIP_HALF),
            Sprites(shots.set(angle=-quarter * jnp.sign(shots.vx)), "shot", mode.shot_half),
            Sprites(
                hostile.set(angle=bodies.facing(hostile.vx, hostile.vy, -quarter)),
                "hostile shot",
                mode.shot_half * TURNED,
            ),
            effects.explosion_sprites(decor.explosions, SHIP_HALF / 2),
            Sprites(world.finish, "finish", (FINISH_HALF_WIDTHS.max(), SIDE / 2)),
            Sprites(state.player.set(angle=quarter), "player", PLAYER_HALF, layer=1),
        ]
        if not mode.only_ships:
            large = bodies.packed(visitors.only(~is_ship(visitors.kind)), 12)
            first_images = jnp.array([0, len(images.METEORS), len(images.METEORS + images.CLOUDS)])
            large = large.set(theme=large.theme + first_images[large.kind - METEOR])
            groups.append(Sprites(large, "large", LARGE_HALF, layer=2 * (large.kind == CLOUD)))
            groups.append(effects.explosion_sprites(decor.turret_explosions, LARGE_HALF / 2))
        squares = Span(-4 * state.time / 5, 4 * 192.0), SQUARES_DOWN
        return Background(squares, (4, None)), Pile(groups, depth=5)
