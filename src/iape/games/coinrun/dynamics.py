"""One step of CoinRun."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.coinrun import world
from iape.games.coinrun.world import OBJECT_HALF_SIZE, Columns, Enemies, Level
from iape.games.coinrun.world import PLAYER_HALF_HEIGHT as HALF_HEIGHT
from iape.games.coinrun.world import PLAYER_HALF_WIDTH as HALF_WIDTH
from iape.games.engine.grid import push_of
from iape.games.engine.motion import (
    MIN_PARTS,
    PROBE_SHARE,
    TOUCH_MARGIN,
    Body,
    Surroundings,
    move_in_parts,
    parts_of,
    spans,
)

MAX_STEPS = 1000
COIN_REWARD = 10.0
START = (1.5, 1 + HALF_HEIGHT)

MAX_VX = 0.5
MAX_VY = 1.5
GRAVITY = 0.2
DIVE = 0.2
GROUND_GRIP = np.float32(0.2)
AIR_GRIP = GROUND_GRIP * np.float32(0.15)
STANDING_SPEED = 0.01

SUPPORT_MARGIN = 0.01
MAX_PARTS = 6
# From a crate's centre to that of a player on it. The last bit decides if a saw beside it kills.
CRATE_REACH = np.float32(OBJECT_HALF_SIZE) + np.float32(HALF_HEIGHT)
ENEMY_REACH = 2 * OBJECT_HALF_SIZE - TOUCH_MARGIN  # From a crate's centre to an enemy's.


class Player(NamedTuple):
    x: Array
    y: Array
    vx: Array
    vy: Array
    on_crate: Array
    # These three only choose the picture.
    supported: Array
    standing: Array
    facing_left: Array


class Scene(NamedTuple):
    level: Level
    player: Player
    enemies: Enemies
    time: Array


class Nearby(NamedTuple):
    """The player's column and its two neighbours: all that it can touch in one step."""

    indices: Array
    columns: Columns
    later_stacks: Array  # The heights of the stacks of crates that were placed second.


def start(level: Level, enemies: Enemies) -> Scene:
    zero, no = jnp.float32(0), jnp.bool_(False)
    player = Player(jnp.float32(START[0]), jnp.float32(START[1]), zero, zero, no, no, no, no)
    return Scene(level, player, enemies, jnp.int32(0))


@jax.jit
def step(game: Scene, action: Array) -> tuple[Scene, Array, Array]:
    level, player = game.level, game.player
    indices = jnp.floor(player.x).astype(jnp.int32) + jnp.arange(-1, 2)
    later = jnp.take(level.crate_themes[1], indices, axis=1, mode="clip") != world.NONE
    nearby = Nearby(
        indices,
        world.columns_at(level.columns, indices),
        functools.reduce(jnp.add, later.astype(int)),
    )
    ax, ay = push_of(action)

    feet = player.y - (HALF_HEIGHT + SUPPORT_MARGIN)
    on_wall = _in_wall(nearby, player.x, feet)
    supported = (player.vy == 0) & (player.on_crate | on_wall)
    ay = jnp.where((ay == 1) & ~supported, 0, ay)
    player = _accelerate(player, ax, ay, supported)

    enemies, met_crate = _move_enemies(game.enemies, level, player, ay)
    player = _move_player(player, nearby, ax, ay)
    player = player._replace(
        on_crate=player.on_crate | met_crate,
        supported=supported,
        standing=supported & (ax == 0) & (jnp.abs(player.vx) < STANDING_SPEED),
        facing_left=jnp.where(ax == 0, player.facing_left, ax < 0),
    )

    game = Scene(level, player, enemies, game.time + 1)
    won, killed = _outcome(game, nearby)
    reward = won.astype(jnp.float32) * COIN_REWARD
    return game, reward, won | killed | (game.time >= MAX_STEPS)


def _accelerate(player: Player, ax: Array, ay: Array, supported: Array) -> Player:
    grip = jnp.where(supported, GROUND_GRIP, AIR_GRIP)
    vx = (1 - grip) * player.vx + grip * MAX_VX * ax
    vx = jnp.where(jnp.abs(vx) < grip * MAX_VX, 0.0, vx)
    falling = player.vy - jnp.where(supported & (ay == -1), DIVE, 0.0) - GRAVITY
    return player._replace(vx=vx, vy=jnp.where(ay == 1, MAX_VY, jnp.clip(falling, -MAX_VY, MAX_VY)))


def _is_open(before: Player, ay: Array, row: Array) -> Array:
    """Whether a crate in `row` can catch the player, given where it was before it moved."""
    return (before.vy < 0) & (ay != -1) & (before.y >= row + 1 + HALF_HEIGHT)


def _move_enemies(
    enemies: Enemies, level: Level, player: Player, ay: Array
) -> tuple[Enemies, Array]:
    """And whether one met a crate that is open to the player, which the engine credits to it."""

    def at_edge(pairs: Array, going_right: Array) -> Array:
        return jnp.where(going_right, pairs[:, 1:], pairs[:, :1])

    patrols, (x, vx), path = level.patrols, enemies, []
    crates_open = _is_open(player, ay, patrols.row)[:, None]
    moving, made = jnp.ones_like(x, bool), jnp.zeros_like(x)
    for _ in range(MIN_PARTS):
        ahead = x + vx / MIN_PARTS
        probe = PROBE_SHARE * OBJECT_HALF_SIZE
        right = ahead + probe >= patrols.edges[:, 1:]
        turns = moving & (right | (ahead - probe < patrols.edges[:, :1]))
        edge, outward = at_edge(patrols.edges, right), jnp.where(right, 1.0, -1.0)
        mirrored = ahead + 2 * (edge - (ahead + outward * OBJECT_HALF_SIZE))
        x = jnp.where(turns, mirrored, jnp.where(moving, ahead, x))
        vx = jnp.where(turns, -vx, vx)
        blocked = turns & at_edge(patrols.hard_edges, right)
        made += moving & ~blocked
        # The engine's oddity: a crate that is open to the *player* halts a blocked enemy.
        overlaps = jnp.abs(x - (edge - 1.5 * outward)) < ENEMY_REACH
        moving &= ~(blocked & crates_open & at_edge(patrols.crate_by_edge, right) & overlaps)
        path.append(x[:, :1])  # Among crates, Procgen has only one enemy to a group.
    return Enemies(x, vx * (made / MIN_PARTS)), _meets_crate(level, path, crates_open)


def _meets_crate(level: Level, path: list[Array], crates_open: Array) -> Array:
    """Whether the first enemy of any group overlaps an open crate at some place of its path."""
    left, right = (functools.reduce(most, path) for most in (jnp.minimum, jnp.maximum))
    near = left.astype(jnp.int32) + np.arange(-1, 2)
    met = (left - (near + 0.5) < ENEMY_REACH) & ((near + 0.5) - right < ENEMY_REACH) & crates_open
    met &= world.is_crate(world.columns_at(level.columns, near), level.patrols.row[:, None])
    met &= level.patrols.size[:, None] > 0
    in_one_kernel = functools.partial(functools.reduce, jnp.logical_or)
    return jax.lax.platform_dependent(met.ravel(), cpu=jnp.any, default=in_one_kernel)


def _move_player(player: Player, nearby: Nearby, ax: Array, ay: Array) -> Player:
    def in_wall(x: Array, y: Array) -> Array:
        probe = PROBE_SHARE * HALF_HEIGHT
        return _in_wall(nearby, x, y - probe) | _in_wall(nearby, x, y + probe)

    def meet_crates(body: Body, dx: Array, _: Array) -> tuple[Body, Array]:
        perch = _caught_at(nearby, body.x, body.y, player._replace(vy=body.vy), ay)
        caught = (dx == 0) & (perch > 0)  # A move of length zero counts as vertical.
        y, vy = jnp.where(caught, perch, body.y), jnp.where(caught, 0.0, body.vy)
        return body._replace(y=y, vy=vy), caught

    parts = parts_of(player.vx, player.vy, MAX_PARTS)
    around = Surroundings(HALF_WIDTH, HALF_HEIGHT, in_wall, meet_crates)
    body, caught = move_in_parts(Body(*player[:4]), (ax, ay), around, parts, MAX_PARTS)
    return player._replace(**body._asdict(), on_crate=caught)


def _in_wall(nearby: Nearby, x: Array, y: Array) -> Array:
    """Whether a wall is at height y under either side of a player centred on x."""
    touched = spans(nearby.indices, x, PROBE_SHARE * HALF_WIDTH)
    return jnp.any(touched & world.is_wall(nearby.columns, jnp.floor(y).astype(jnp.int32)))


def _caught_at(nearby: Nearby, x: Array, y: Array, before: Player, ay: Array) -> Array:
    """Where the open crates that the player overlaps leave it, or 0.

    The crate that was placed last pushes it out on the nearer side, and so on, up to five times.
    One that comes in from the side, below a crate's centre, is so pushed down the stack, unless a
    shorter stack that was placed later pushes back.
    """
    columns, dx = nearby.columns, x - (nearby.indices + 0.5)
    rows = columns.ground + jnp.arange(world.MAX_STACK_HEIGHT)[:, None]
    overlaps = _overlaps(dx, y - (rows + 0.5), TOUCH_MARGIN)
    catches = world.is_crate(columns, rows) & overlaps & _is_open(before, ay, rows)
    row, foot = jnp.divmod(
        jnp.where(catches, rows * world.SIZE + columns.ground, 0).max(), world.SIZE
    )
    is_later = _overlaps(dx, jnp.float32(0), TOUCH_MARGIN) & (nearby.later_stacks > 0)
    later_top = _highest(is_later, columns.ground + nearby.later_stacks)
    below = _highest(spans(nearby.indices, x, PROBE_SHARE * HALF_WIDTH), columns.ground)
    sunk = jnp.maximum(below + HALF_HEIGHT, foot - HALF_HEIGHT)
    sunk = jnp.where((later_top > 0) & (later_top < row), row + 0.5 - CRATE_REACH, sunk)
    rises = (y > row + 0.5) | (later_top == row)
    return jnp.where(row == 0, 0.0, jnp.where(rises, row + 0.5 + CRATE_REACH, sunk))


def _highest(chosen: Array, heights: Array) -> Array:
    """Of the nearby columns, or 0. On a GPU, a reduction would be a kernel of its own."""
    return functools.reduce(jnp.maximum, jnp.where(chosen, heights, 0))


def _outcome(game: Scene, nearby: Nearby) -> tuple[Array, Array]:
    """Whether the player has reached the coin, and whether it has been killed."""
    x, y, patrols, columns = game.player.x, game.player.y, game.level.patrols, nearby.columns
    rows = jnp.floor(y).astype(jnp.int32) + jnp.arange(-1, 2)[:, None]
    touched = spans(nearby.indices, x, HALF_WIDTH - TOUCH_MARGIN)
    touched = touched & spans(rows, y, HALF_HEIGHT - TOUCH_MARGIN)
    in_lava = jnp.any(touched & world.is_lava(columns, rows))
    sawn = jnp.any(_overlaps(x - (nearby.indices + 0.5), y - (columns.saw + 0.5)))
    met = _overlaps(x - game.enemies.x, y - (patrols.row[:, None] + 0.5))
    killed = in_lava | sawn | jnp.any(met & world.enemies_present(patrols))
    return jnp.any(touched & (rows == columns.coin)), killed


def _overlaps(dx: Array, dy: Array, margin: float = 0.0) -> Array:
    """Whether the player overlaps an object whose centre is this far from its own."""
    near_x = jnp.abs(dx) < HALF_WIDTH + OBJECT_HALF_SIZE - margin
    return near_x & (jnp.abs(dy) < CRATE_REACH - margin)
