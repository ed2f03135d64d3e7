"""One step of Heist."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from iape.games.engine import grid
from iape.games.engine.motion import (
    MIN_PARTS,
    PROBE_SHARE,
    TOUCH_MARGIN,
    Body,
    Surroundings,
    move_in_parts,
)
from iape.games.heist.levels import COLOURS, Level

MAX_STEPS = 1000
GEM_REWARD = 10.0
DRAG, GRIP, THRUST = 0.9, 0.5, 0.375
MAX_SPEED = DRAG * THRUST / (1 - DRAG * GRIP)
FACING_RIGHT = 7

PLAYER_HALF, DOOR_HALF = 0.375, 0.5
KEY_HALVES = (0.375, 0.375 / (84 / 52))
GEM_HALVES = (0.375, 0.375 / (70 / 48))
DOOR_REACH = PLAYER_HALF + DOOR_HALF


class State(NamedTuple):
    level: Level
    player: Body
    facing: Array  # The action whose push it faces.
    held: Array  # [COLOURS]
    standing: Array  # [COLOURS]: whether the door is still there.
    time: Array


def start(level: Level) -> State:
    player = Body(level.start[0], level.start[1], jnp.float32(0), jnp.float32(0))
    held, standing = jnp.zeros(COLOURS, bool), jnp.arange(COLOURS) < level.colours
    return State(level, player, jnp.int32(FACING_RIGHT), held, standing, jnp.int32(0))


@jax.jit
def step(state: State, action: Array) -> tuple[State, Array, Array]:
    level, player, (ax, ay) = state.level, state.player, grid.push_of(action)
    player = player._replace(
        vx=DRAG * (GRIP * player.vx + THRUST * ax), vy=DRAG * (GRIP * player.vy + THRUST * ay)
    )
    player, _ = move_in_parts(player, (ax, ay), _surroundings(state), MIN_PARTS, MIN_PARTS)
    held = state.held | (keys_lying(state) & _overlaps(player, level.keys, KEY_HALVES))
    standing = state.standing & ~(held & _overlaps(player, level.doors, (DOOR_HALF, DOOR_HALF)))
    won = _overlaps(player, level.gem, GEM_HALVES)
    facing = jnp.where((ax == 0) & (ay == 0), state.facing, action)
    state = State(level, player, facing, held, standing, state.time + 1)
    return state, won.astype(jnp.float32) * GEM_REWARD, won | (state.time >= MAX_STEPS)


def keys_lying(state: State) -> Array:
    return (jnp.arange(COLOURS) < state.level.colours) & ~state.held


def tile_of(player: Body) -> tuple[Array, Array]:
    return jnp.floor(player.x).astype(jnp.int32), jnp.floor(player.y).astype(jnp.int32)


def _surroundings(state: State) -> Surroundings:
    level, player, probe = state.level, state.player, PROBE_SHARE * PLAYER_HALF
    # In a step it stays within the 3 x 3 tiles around it, and can touch only the nearest door.
    left, bottom = (tile - 1 for tile in tile_of(player))
    floor = grid.read(level.floor, left + jnp.arange(3), bottom + jnp.arange(3)[:, None])
    walls = grid.pack(~floor.ravel())
    distances = jnp.abs(level.doors - jnp.array([player.x, player.y])).max(axis=1)
    locked = state.standing & ~state.held
    nearest = jnp.where(locked, distances, jnp.inf).argmin()
    (door_x, door_y), is_locked = level.doors[nearest], locked[nearest]

    def in_wall(x: Array, y: Array) -> Array:
        xs = [(jnp.floor(x + side) - left).astype(jnp.uint32) for side in (-probe, probe)]
        ys = [(jnp.floor(y + side) - bottom).astype(jnp.uint32) for side in (-probe, probe)]
        return sum((walls >> (3 * row + column)) & 1 for row in ys for column in xs) > jnp.uint32(0)

    def meet_door(body: Body, dx: Array, dy: Array) -> tuple[Body, Array]:
        distance = jnp.maximum(jnp.abs(body.x - door_x), jnp.abs(body.y - door_y))
        touches = is_locked & (distance < DOOR_REACH - TOUCH_MARGIN)
        along_x, along_y = touches & (dx != 0), touches & (dy != 0)
        return Body(
            jnp.where(along_x, door_x + jnp.sign(body.x - door_x) * DOOR_REACH, body.x),
            jnp.where(along_y, door_y + jnp.sign(body.y - door_y) * DOOR_REACH, body.y),
            jnp.where(along_x, 0.0, body.vx),
            jnp.where(along_y, 0.0, body.vy),
        ), along_x | along_y

    return Surroundings(PLAYER_HALF, PLAYER_HALF, in_wall, meet_door)


def _overlaps(player: Body, places: Array, halves: tuple[float, float]) -> Array:
    near_x = jnp.abs(player.x - places[..., 0]) < PLAYER_HALF + halves[0]
    return near_x & (jnp.abs(player.y - places[..., 1]) < PLAYER_HALF + halves[1])
