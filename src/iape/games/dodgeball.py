"""Dodgeball: among deadly walls, the player must hit every enemy with a ball, and then leave."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine import bodies, grid, images, views, walking
from iape.games.engine.bodies import Bodies, overlaps, serial_at, touches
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
from iape.games.engine.fusion import rounded
from iape.games.engine.images import frames, numbered, themed
from iape.games.engine.mode import Mode
from iape.games.engine.placing import ENGINE_TRIES, free_spot
from iape.games.engine.rng import Rng, modulo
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

BALL_SLOTS = 8
ENEMY_THEMES = 7
ENEMY_SPEED = 0.05
HIT_REWARD = 2
RELOAD_STEPS, ENEMY_RELOAD_STEPS, BALL_LIFETIME, DUST_LIFETIME = 7, 50, 50, 4
BALL_SPIN, DUST_SPIN = 0.23 * np.pi, np.pi / 0.3
RIGHT = 7
BLIND = {FIRE: 30, **dict.fromkeys((0, 1, 2, 3, 5, 6, 7, 8), 1)}
# The order of what is made in one step.
DUST, OWN_BALL, ENEMY_BALLS = 0, 20, 30


@dataclass(frozen=True, eq=False, kw_only=True)
class Rules(Mode):
    walls: int
    wall_scale: float
    player_half: float
    top_speed: float
    enemy_half: float
    exit_half: float = 0.75
    most_enemies: int = 6
    step_outputs: int = 25

    @property
    def wall_half(self) -> np.float32:
        return np.float32(0.3) * np.float32(self.wall_scale)

    @property
    def ball_half(self) -> float:
        """And its speed along an axis."""
        return self.enemy_half / 2


class World(NamedTuple):
    walls: Bodies
    exit: Bodies
    enemies: Bodies  # The timer counts down to a new course.
    throw_times: Array
    balls: Bodies
    enemy_balls: Bodies
    last_move: Array
    last_throw: Array


def build(rng: Rng, player: Bodies, mode: Rules) -> Level:
    side, depth, most = mode.side, 2 * mode.exit_half, mode.most_enemies
    player = player.set(half_width=mode.player_half, half_height=mode.player_half)
    walls, everywhere = _walls(rng, mode), (0, 0, side, side)
    strips = [
        (0, 0, side, depth),
        (0, side - depth, side, depth),
        (0, 0, depth, side),
        (side - depth, 0, depth, side),
    ]
    strip, others = tuple(jnp.array(strips)[rng.pick(4)]), bodies.joined(walls, player)
    door = free_spot(rng, bodies.make(0, 0, mode.exit_half), strip, others, ENGINE_TRIES)
    player = free_spot(rng, player, everywhere, bodies.joined(walls, door), 64)
    count = 3 + rng.pick(most - 2)

    def place(rng: Rng, enemies: Bodies, wanted: Array) -> tuple[Bodies, None]:
        enemy, others = (
            bodies.make(0, 0, mode.enemy_half, wanted),
            bodies.joined(player, walls, door, enemies),
        )
        return bodies.add(enemies, free_spot(rng, enemy, everywhere, others, 64))[0], None

    enemies, _ = rng.scan(place, bodies.pool(most), np.arange(most) < count)
    enemies = enemies.set(theme=rng.pick(ENEMY_THEMES))
    enemies = enemies.set(**_course(rng.take(3 * most, 3 * count).reshape(most, 3).T))
    own, hostile = (bodies.pool(n, "vx", "vy", "age", "serial") for n in (BALL_SLOTS, 2 * most))
    throw_times = jnp.full(most, 10, jnp.int32)
    world = World(walls, door, enemies, throw_times, own, hostile, jnp.int32(RIGHT), jnp.int32(0))
    return Level(player, world, bodies.pool(4, "age", "theme", "serial"))


def _walls(rng: Rng, mode: Rules) -> Bodies:
    """A room is [start, length] x [x, y]. Each wall takes one, and offers three."""
    half, long = mode.wall_half, 8 * mode.player_half + 0.5
    short = 4 * np.float32(mode.player_half) + 2 * half + 0.5

    def split(rng: Rng, carry: tuple[Array, Array], turn: Array) -> tuple[Any, Bodies]:
        rooms, listed = carry
        taken = rng.pick_from(listed)
        room, (flat, low) = rooms[taken], rng.fractions(2, 2) < 0.5
        flat = (room[1, 1] < long) | (flat & (room[1, 0] >= long))
        share = 1 - 0.25 * (rng.pick(3) + 1)

        def swapped(pairs: Any) -> Array:
            """Between x and y, and along the wall and across it."""
            return jnp.where(flat, jnp.array(pairs), jnp.array(pairs)[..., ::-1])

        (start, side), (length, depth) = swapped(room)
        used, middle = rounded(share * length), side + depth / 2
        first = jnp.where(low, start, start + rounded((1 - share) * length))
        offered = swapped(
            [
                [(first, side), (used, depth / 2 - half)],
                [(first, middle + half), (used, depth / 2 - half)],
                [(jnp.where(low, start + used, start), side), (length - used, depth)],
            ]
        )
        fits = (offered[:, 1].max(axis=1) >= long) & (offered[:, 1].min(axis=1) >= short)
        slots = 1 + 3 * turn + np.arange(3)
        rng.run_out(~listed.any())
        x, y = swapped((first + used / 2, middle))
        wall = bodies.make(x, y, tuple(swapped((used / 2, half))))
        return (rooms.at[slots].set(offered), listed.at[taken].set(False).at[slots].set(fits)), wall

    slots = 1 + 3 * mode.walls
    start = jnp.zeros((slots, 2, 2)).at[0, 1].set(mode.side), jnp.arange(slots) == 0
    return rng.scan(split, start, np.arange(mode.walls))[1]


def _course(outputs: Array) -> dict[str, Array]:
    """From three outputs for each enemy."""
    speed, along_x = ENEMY_SPEED * (2 * modulo(outputs[0], 2) - 1), outputs[1] % 2 == 0
    vx, vy = jnp.where(along_x, speed, 0), jnp.where(along_x, 0, speed)
    return {"vx": vx, "vy": vy, "timer": 25 + modulo(outputs[2], 50)}


def play(state: State, action: Array, rng: Rng, mode: Rules) -> Turn:
    world, time, push = state.world, state.time, grid.push_of(action)
    last_move = jnp.where((action < FIRE) & (action != 4), action, world.last_move)
    edges = walking.Outside(*mode.size)
    player = walking.walk(walking.steered(state.player, *push, mode.top_speed), edges, push)
    enemies = walking.walk(world.enemies, edges, mirrors=edges, bumpers=world.walls)
    balls, enemy_balls = world.balls.drifted(), world.enemy_balls.drifted()

    killed = touches(player, bodies.joined(world.walls, enemies, enemy_balls))
    won = overlaps(player, world.exit) & ~enemies.alive.any()
    balls, enemy_balls = (group.only(group.age <= BALL_LIFETIME) for group in (balls, enemy_balls))

    def take_hit(flying: Array, touching: Array) -> tuple[Array, Array]:
        spent = bodies.newest(flying & touching, balls)
        return flying & ~spent, spent.any()

    flying, hit = jax.lax.scan(take_hit, balls.alive, overlaps(enemies, balls), reverse=True)
    balls, enemy_balls = (
        g.only(~touches(g, world.walls)) for g in (balls.only(flying), enemy_balls)
    )

    throws = (action == FIRE) & (time - world.last_throw >= RELOAD_STEPS)
    balls, _ = bodies.add(
        balls, _ball(player.only(throws), grid.push_of(last_move), serial_at(time, OWN_BALL), mode)
    )
    left, throw_times, thrown = _act(enemies.only(~hit), world.throw_times, player, time, rng, mode)
    enemy_balls, full = bodies.add(enemy_balls, thrown)
    balls, enemy_balls = (_clear_of_edges(group, mode) for group in (balls, enemy_balls))
    last_throw = jnp.where(throws, time, world.last_throw)
    world = World(
        world.walls, world.exit, left, throw_times, balls, enemy_balls, last_move, last_throw
    )

    if dust := state.decor:
        dust = dust.drifted().scaled(1 / 1.2)
        fresh = enemies.only(hit).set(
            age=0, theme=step_number(rng) % len(images.CLOUDS), serial=serial_at(time, DUST)
        )
        dust, _ = bodies.add(dust.only(dust.age <= DUST_LIFETIME), fresh)
    return Turn(
        player, world, HIT_REWARD * hit.sum() + COMPLETION_REWARD * won, killed, won, dust, full
    )


def _act(
    enemies: Bodies, throw_times: Array, player: Bodies, time: Array, rng: Rng, mode: Rules
) -> tuple[Bodies, Array, Bodies]:
    """What an enemy does depends on no output of this step, so all can find theirs at once."""
    in_column, in_row = jnp.abs(enemies.x - player.x) < 1, jnp.abs(enemies.y - player.y) < 1
    throws = enemies.alive & (time - throw_times >= ENEMY_RELOAD_STEPS) & (in_column | in_row)
    chooses = enemies.alive & (enemies.timer == 0)
    used = 3 * chooses + throws
    first = jnp.sum(used * np.tri(len(used), k=-1, dtype=int).T, axis=1)  # The last goes first.
    course = _course(rng.ahead(first + np.arange(3)[:, None]))
    throw_times = jnp.where(throws, time + modulo(rng.ahead(first + 3 * chooses), 4), throw_times)
    rng.skip(used.sum())
    dx = jnp.where(in_column, 0, jnp.where(enemies.x < player.x, 1, -1))
    dy = jnp.where(in_column, jnp.where(enemies.y < player.y, 1, -1), 0)
    enemies = enemies.set(
        vx=jnp.where(throws, ENEMY_SPEED * dx, jnp.where(chooses, course["vx"], enemies.vx)),
        vy=jnp.where(throws, ENEMY_SPEED * dy, jnp.where(chooses, course["vy"], enemies.vy)),
        timer=jnp.where(chooses, course["timer"], enemies.timer - 1),
    )
    serial = serial_at(time, ENEMY_BALLS + np.arange(len(used))[::-1])
    return enemies, throw_times, _ball(enemies.only(throws), (dx, dy), serial, mode)


def _ball(thrower: Bodies, way: tuple[Array, Array], serial: Array, mode: Rules) -> Bodies:
    half = mode.ball_half
    return bodies.make(
        *thrower[:2], half, thrower.alive, vx=half * way[0], vy=half * way[1], age=0, serial=serial
    )


def _clear_of_edges(balls: Bodies, mode: Rules) -> Bodies:
    low, high = jnp.minimum(balls.x, balls.y), jnp.maximum(balls.x, balls.y)
    return balls.only((low >= mode.ball_half) & (high <= mode.side - mode.ball_half))


class Dodgeball(BodyGame):
    modes: ClassVar = {
        "easy": Rules(
            20,
            20,
            227,
            BLIND,
            (1.5, 19),
            walls=2,
            wall_scale=2,
            player_half=1,
            top_speed=0.75,
            enemy_half=1,
            exit_half=1.5,
        ),
        "hard": Rules(
            20,
            20,
            227,
            BLIND,
            (1.5, 19),
            walls=4,
            wall_scale=1.5,
            player_half=0.75,
            top_speed=0.5,
            enemy_half=0.75,
        ),
        "extreme": Rules(
            20,
            20,
            227,
            BLIND,
            walls=8,
            wall_scale=1,
            player_half=0.4,
            top_speed=0.25,
            enemy_half=0.5,
        ),
        "memory": Rules(
            40,
            16,
            454,
            BLIND,
            walls=16,
            wall_scale=1.5,
            player_half=0.75,
            top_speed=0.5,
            enemy_half=0.75,
            most_enemies=19,
            step_outputs=77,
        ),
    }
    distinct_actions = (*grid.PUSHES, FIRE)
    buttons = ("throw",)
    backgrounds = images.TOP_DOWN_BACKGROUNDS
    offset_shows, has_places = False, True
    sprites: ClassVar = {
        "outside": themed(10, "tileStone_slope2"),
        "wall": themed(1, "tileStone_slope2"),
        "exit": frames((5, 7), ("blockRed", "blockGreen")),
        "enemy": themed(4, *numbered("character", ENEMY_THEMES)),
        "ball": frames((3, 6), numbered("ball_soccer", 2)),
        "dust": themed(8, *images.CLOUDS),
        "player": themed(0, "character12"),
    }
    sight = Sight(both_ways(1.5, 3, 5.5, 10), both_ways(1.5, 3, 5.5, 10))
    plane_colours: ClassVar = {
        "walls": views.WALL_COLOUR,
        "open exit": views.GOAL_COLOUR,
        "enemies": views.OTHER_COLOUR,
        "enemies' balls, soon": views.DANGER_AHEAD_COLOUR,
        "enemies' balls": views.DANGER_COLOUR,
        "own balls": views.SHOT_COLOUR,
    }
    build, play = staticmethod(build), staticmethod(play)

    def seen(self, state: State) -> tuple[Sequence[Seen], Sequence[Any]]:
        player, world, (side, view) = state.player, state.world, (self.mode.side, self.mode.view)
        door = world.exit.only(~world.enemies.alive.any())
        planes = [Seen(world.walls), Seen(door), Seen(world.enemies), Seen(world.enemy_balls, 3)]
        # An edge of the world shows only once it is within half the picture.
        edges = [gauge(d, 0, min(view / 2, 8), 2)[0] for p in player[:2] for d in (p, side - p)]
        return [*planes, Seen(world.enemy_balls), Seen(world.balls)], [
            jnp.array(edges),
            *(gauge(speed, -0.62, 0.62, 3) for speed in (player.vx, player.vy)),
            np.arange(FIRE) == world.last_move,
            gauge(state.time - world.last_throw, 0, RELOAD_STEPS - 1, 3),
        ]

    def identity(self, state: State) -> Any:
        world = state.world
        return state.player[:2], world.walls[:4], world.exit[:2], world.enemies[:2]

    def with_themes(self, state: State, other: State) -> State:
        enemies = state.world.enemies.set(theme=other.world.enemies.theme)
        return state._replace(world=state.world._replace(enemies=enemies))

    def carried_over(self, state: State, ended: State | None) -> State:
        move = state.world.last_move if ended is None else ended.world.last_move
        return state._replace(world=state.world._replace(last_move=move))

    def top_speeds(self) -> tuple[float, float]:
        return self.mode.top_speed, walking.RUNNING_SPEED  # type: ignore[attr-defined]

    def paint(self, state: State, view: View) -> Sequence[Layer]:
        mode: Any = self.mode
        world, dust, walls, enemies = (
            state.world,
            state.decor,
            state.world.walls,
            state.world.enemies,
        )
        flat, longest = walls.half_width > walls.half_height, 0.375 * mode.side
        lengths = jnp.maximum(walls.half_width, walls.half_height)
        pieces = view.times_into(2 * lengths, jnp.full_like(lengths, 2 * mode.wall_half))
        balls = bodies.joined(world.balls.set(theme=0), world.enemy_balls.set(theme=1))
        player = state.player.set(angle=bodies.facing(*grid.push_of(world.last_move)))
        groups = [
            Sprites(walls.only(flat), "wall", (longest, mode.wall_half), pieces=(pieces, None)),
            Sprites(walls.only(~flat), "wall", (mode.wall_half, longest), pieces=(None, pieces)),
            Sprites(world.exit.set(theme=~enemies.alive.any()), "exit", mode.exit_half),
            Sprites(
                enemies.set(angle=bodies.facing(enemies.vx, enemies.vy)), "enemy", mode.enemy_half
            ),
            Sprites(balls.set(angle=BALL_SPIN * balls.age), "ball", mode.ball_half * TURNED),
            Sprites(
                dust.set(angle=DUST_SPIN * dust.age),
                "dust",
                mode.enemy_half * TURNED,
                opacity=0.9**dust.age,
            ),
            Sprites(player, "player", mode.player_half * TURNED, layer=1),
        ]
        outside = [Grid([Tiling(walking.Outside(*mode.size), "outside")])] * (mode.view < mode.side)
        return Background(), *outside, Pile(groups)
