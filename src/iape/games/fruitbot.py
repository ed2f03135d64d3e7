"""FruitBot: a robot rises through gaps in walls, collects fruit, and avoids junk food."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine import bodies, grid, images, views, walking
from iape.games.engine.bodies import Bodies, floats, overlaps, touches
from iape.games.engine.body_game import (
    COMPLETION_REWARD,
    FIRE,
    PLAYER_HALF,
    BodyGame,
    Level,
    State,
    Turn,
)
from iape.games.engine.brush import whole_world
from iape.games.engine.camera import View
from iape.games.engine.fusion import apart
from iape.games.engine.images import numbered, themed
from iape.games.engine.mode import Mode
from iape.games.engine.rng import Rng, as_fractions, nth_true
from iape.games.engine.scene import (
    Background,
    Grid,
    Layer,
    Pile,
    Sprites,
    Tiling,
)
from iape.games.engine.sight import Seen, Sight, both_ways, gauge, in_view

HEIGHT = 60
MOST_FOOD = 38
MOST_TRIES = 128  # For all the food. 77 were seen, and each further 6 are ten times rarer.
JUNK_REWARD = -4
WALL_HALF, KEY_HALF = 0.3, 0.25
DOOR_PIECE = 0.6 * 3.25 / 20  # As a share of the world's width.
RISE, TOP_SPEED = 0.2, 0.85
RELOAD_STEPS = KEY_LIFETIME = 8
BELOW = 0.8  # The picture reaches so far under the player's centre.
# Six fruits, and then six pieces of junk.
FOOD_WIDTHS = floats([27, 24, 30, 20, 23, 22, 14, 28, 19, 21, 22, 22])
FOOD_HEIGHTS = floats([28, 30, 22, 31, 23, 26, 25, 13, 19, 20, 24, 22])
FOOD_HALVES = np.minimum(
    0.5, [0.5 * (FOOD_WIDTHS / FOOD_HEIGHTS), 0.5 / (FOOD_WIDTHS / FOOD_HEIGHTS)]
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Rules(Mode):
    walls: int
    least_gap: float
    door_chance: float
    food_themes: int
    height: int = HEIGHT


class World(NamedTuple):
    walls: Bodies  # [walls, 2]: the left half and the right one.
    doors: Bodies
    locks: Bodies
    presents: Bodies
    food: Bodies
    keys: Bodies
    last_throw: Array


def build(rng: Rng, player: Bodies, mode: Rules) -> Level:
    width, spare = mode.side, HEIGHT - 4 - 4 * mode.walls
    player = player.set(y=PLAYER_HALF)
    counts = jnp.sum(rng.picks([mode.walls] * spare, spare) == np.arange(mode.walls)[:, None], 1)

    def wall(rng: Rng, below: Array, count: Array) -> tuple[Array, tuple[Bodies, ...]]:
        y = below + 4 + count
        closed = (count >= 2) & (rng.fraction(count >= 2) < mode.door_chance)
        share = mode.least_gap + 0.2 * rng.fraction()
        share = jnp.where(
            closed, 0.05 + DOOR_PIECE * jnp.ceil((share + 0.1 - 0.05) / DOOR_PIECE), share
        )
        gap = share * width
        left = rng.fraction() * (width - gap)
        right, side = width - left - gap, rng.pick(2, closed)
        halves = jnp.array([left, right]) / 2
        return y, (
            bodies.make(jnp.array([left / 2, width - right / 2]), y, (halves, WALL_HALF)),
            bodies.make(
                left + gap / 2 - 0.25 * (2 * side - 1), y, (gap / 2 - 0.25, WALL_HALF), closed
            ),
            bodies.make(
                left + 0.25 + side * (gap - 0.5), y - 0.45 + WALL_HALF, (0.25, 0.45), closed
            ),
        )

    _, (walls, doors, locks) = rng.scan(wall, jnp.int32(0), counts)
    fruits, junk = 10 + rng.picks([10, 10], 2)
    presents = bodies.make(
        np.arange(width) + 0.5, HEIGHT - 0.5, 0.5, theme=rng.picks([3] * width, width)
    )
    fixed, slots = bodies.joined(player, walls, doors, locks, presents), np.arange(MOST_FOOD)

    # Every try takes two outputs, whichever piece it is for. So all can be made at once.
    tries = as_fractions(rng.ahead(np.arange(2 * MOST_TRIES))).reshape(MOST_TRIES, 2)
    spots = bodies.make(tries[:, 0] * (width - 1) + 0.5, tries[:, 1] * (HEIGHT - 1) + 0.5, 0.5)
    spots, fixed = apart(lambda: (spots, fixed))
    clashes = overlaps(spots, spots) & np.tri(MOST_TRIES, k=-1, dtype=bool).T

    def keep(free: Array, turn: tuple[Any, Array]) -> tuple[Array, None]:
        return free & ~(turn[1] & free[turn[0]]), None

    free, _ = jax.lax.scan(keep, ~touches(spots, fixed), (np.arange(MOST_TRIES), clashes))
    kept = nth_true(free, slots)
    rng.skip(2 * (kept[fruits + junk - 1] + 1))
    rng.run_out(free.sum() < fruits + junk)
    food = spots.at(kept).only(slots < fruits + junk)
    theme, first = rng.picks([mode.food_themes] * MOST_FOOD, fruits + junk), 6 * (slots >= fruits)
    half_width, half_height = jnp.asarray(FOOD_HALVES)[:, first + mode.shape_of(theme)]
    food = food.set(half_width=half_width, half_height=half_height, theme=first + theme)
    return Level(
        player,
        World(walls, doors, locks, presents, food, bodies.pool(2, "vy", "age"), jnp.int32(0)),
    )


def play(state: State, action: Array, rng: Rng, mode: Rules) -> Turn:
    world, time, push = state.world, state.time, (grid.push_of(action)[0], RISE)
    player = walking.steered(state.player, *push, TOP_SPEED)
    player = walking.walk(player, walking.Outside(*mode.size), push)
    killed = touches(player, bodies.joined(world.walls, world.doors))
    eaten, presents = overlaps(player, world.food), overlaps(player, world.presents).sum()
    reward = jnp.sum(eaten * jnp.where(_is_junk(world.food), JUNK_REWARD, 1))

    keys = world.keys.drifted()
    keys = keys.only(keys.age <= KEY_LIFETIME)
    shut = ~touches(world.locks, keys)
    keys = keys.only(~touches(keys, bodies.joined(world.locks, world.walls))).within(mode.size)
    throws = (action == FIRE) & (time - world.last_throw >= RELOAD_STEPS)
    world = world._replace(
        doors=world.doors.only(shut),
        locks=world.locks.only(shut),
        food=world.food.only(~eaten),
        keys=bodies.add(keys, bodies.make(*player[:2], KEY_HALF, throws, vy=0.5, age=0))[0],
        last_throw=jnp.where(throws, time, world.last_throw),
    )
    return Turn(player, world, reward + COMPLETION_REWARD * presents, killed, presents > 0)


def _is_junk(food: Bodies) -> Array:
    return food.theme >= 6


class FruitBot(BodyGame):
    modes: ClassVar = {
        "easy": Rules(
            10,
            10,
            384,
            {1: 1},
            (-1.5, 32.4),
            walls=5,
            least_gap=0.2,
            door_chance=0,
            food_themes=2,
        ),
        "hard": Rules(
            20,
            20,
            384,
            {4: 1},
            (-0.5, 27.2),
            walls=10,
            least_gap=0.1,
            door_chance=0.125,
            food_themes=6,
        ),
    }
    distinct_actions = (1, 4, 7, FIRE)
    buttons = ("throw key",)
    backgrounds = images.TOP_DOWN_BACKGROUNDS
    offset_shows = False
    themes_change_play = may_be_uncentred = True
    sprites: ClassVar = {
        "outside": themed(2, "tileStone_slope"),
        "wall": themed(1, "tileStone_slope"),
        "door": themed(10, "fenceYellow"),
        "lock": themed(11, "lockRed2"),
        "key": themed(3, "keyRed2"),
        "food": themed(7, *numbered("fruit", 6)) + themed(4, *numbered("food", 6)),
        "present": themed(12, *numbered("present", 3)),
        "player": themed(0, "robot_3Dblue"),
    }
    sight = Sight(both_ways(0.7, 1.5, 2.5, 4, 6, 9), (0, 1, 2, 3.5, 5.5, 9))
    plane_colours: ClassVar = {
        "walls and doors": views.WALL_COLOUR,
        "fruit and presents": views.PRIZE_COLOUR,
        "junk": views.DANGER_COLOUR,
        "locks and keys": views.GOAL_COLOUR,
    }
    build, play = staticmethod(build), staticmethod(play)

    def view(self, state: State) -> View:
        middle = self.mode.side / 2
        return View(np.float32(middle), state.player.y + (middle - BELOW), self.mode.view)

    def seen(self, state: State) -> tuple[Sequence[Seen], Sequence[Any]]:
        player, world, junk = state.player, state.world, _is_junk(state.world.food)
        return [
            Seen(bodies.joined(world.walls, world.doors)),
            Seen(bodies.joined(world.food.only(~junk), world.presents)),
            Seen(world.food.only(junk)),
            Seen(bodies.joined(world.locks, world.keys)),
        ], [
            gauge(player.x, 0, self.mode.side, 7),
            gauge(player.vx, -0.7, 0.7),
            gauge(state.time - world.last_throw, 0, RELOAD_STEPS - 1, 2),
        ]

    def identity(self, state: State) -> Any:
        food = state.world.food
        return state.player.x, state.world.walls[:3], food.x * food.alive, food.y * food.alive

    def with_themes(self, state: State, other: State) -> State:
        return state._replace(world=state.world._replace(presents=other.world.presents))

    def top_speeds(self) -> tuple[float, float]:
        return TOP_SPEED, walking.RUNNING_SPEED

    def steady_background(self) -> images.Steady:
        middle, tiles = (
            np.float32(self.mode.side / 2),
            self.mode.view if self.center_agent else HEIGHT,
        )
        return images.Steady(1, whole_world(View(middle, middle, tiles), self.mode.size)[0])

    def paint(self, state: State, view: View) -> Sequence[Layer]:
        world, width = state.world, self.mode.side
        walls, food = world.walls.flat(), world.food
        if self.center_agent:  # Fewer slots are quicker to draw.
            walls = bodies.packed(walls.only(in_view(walls, view)), 6 * width // 10)
            food = bodies.packed(food.only(in_view(food, view)), 26)
        wall_pieces = view.times_into(2 * walls.half_width, 2 * walls.half_height)
        door_pieces = jnp.round(2 * world.doors.half_width / (DOOR_PIECE * width))
        groups = [
            Sprites(walls, "wall", (width / 2, WALL_HALF), pieces=(wall_pieces, None)),
            Sprites(
                world.doors, "door", (4, WALL_HALF), pieces=(jnp.maximum(door_pieces, 1), None)
            ),
            Sprites(world.locks, "lock", (0.25, 0.45)),
            Sprites(world.presents, "present", 0.5),
            Sprites(food, "food", 0.5),
            Sprites(world.keys, "key", KEY_HALF),
            Sprites(state.player.set(angle=-np.pi / 2), "player", PLAYER_HALF),
        ]
        # With a fixed camera, rounding leaves room for one square fewer.
        squares = int(float(HEIGHT * view.unit) / float(width * view.unit))
        background = Background(whole_world(view, self.mode.size), (None, squares))
        outside = Tiling(walking.Outside(*self.mode.size), "outside")
        return background, Grid([outside]), Pile(groups, depth=3)
