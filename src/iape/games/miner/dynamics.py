"""One step of Miner."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine import grid
from iape.games.miner import rows
from iape.games.miner.levels import Ground, Level
from iape.games.miner.rows import Row, any_set, moved_left, moved_right

MAX_STEPS = 1000
EXIT_REWARD, DIAMOND_REWARD = 10.0, 1.0


class State(NamedTuple):
    level: Level
    ground: Ground
    x: Array
    y: Array
    mirrored: Array
    won: Array
    time: Array
    starts_open: Array | None = None  # The exit, in the first step. By default it does.


def start(level: Level, ground: Ground) -> State:
    no = jnp.bool_(False)
    return State(level, ground, level.start[0], level.start[1], no, no, jnp.int32(0))


def all_collected(state: State) -> Array:
    return ~any_set(state.ground.diamonds)


@jax.jit
def step(state: State, action: Array) -> tuple[State, Array, Array]:
    ground, (dx, dy) = state.ground, grid.move_of(action)
    side = len(ground.dirt)
    ahead, beyond = (rows.single(side, state.x + n * dx, state.y + n * dy) for n in (1, 2))
    walks = any_set(ahead & ~ground.boulders)
    x, y = state.x + walks * dx, state.y + walks * dy
    # A new engine has not closed the exit yet during its first step.
    is_open = all_collected(state) | (
        (state.time == 0) & (state.starts_open is None or state.starts_open)
    )
    won = is_open & (x == state.level.exit[0]) & (y == state.level.exit[1])

    filled = ground.dirt | ground.boulders | ground.diamonds
    pushes = (
        (dx != 0) & any_set(ahead & ground.boulders & ~ground.falling) & any_set(beyond & ~filled)
    )
    boulders, x = ground.boulders ^ jnp.where(pushes, ahead | beyond, 0), x + pushes * dx

    player = rows.single(side, x, y)
    taken = player & ground.diamonds & ~ground.falling
    ground = Ground(ground.dirt & ~player, boulders, ground.diamonds ^ taken, ground.falling)
    ground, killed = _move_stones(ground, player)

    mirrored = jnp.where(dx == 0, state.mirrored, dx < 0)
    state = State(state.level, ground, x, y, mirrored, won, state.time + 1, state.starts_open)
    reward = won.astype(jnp.float32) * EXIT_REWARD + any_set(taken) * DIAMOND_REWARD
    return state, reward, won | killed | (state.time >= MAX_STEPS)


def _move_stones(ground: Ground, player: Array) -> tuple[Ground, Array]:
    """Row by row from the bottom, since each sees the one below as it is after its own moves."""
    side = len(player)
    unblocked = rows.whole(side) & ~ground.dirt & ~player

    def move_row(below: list[Row], given: Any) -> tuple[list[Row], Any]:
        kinds, falling, is_open, open_below, player_below = given
        stones, stones_below = kinds[0] | kinds[1], below[0] | below[1]
        free_below = open_below & ~stones_below
        drops, kills = stones & free_below, stones & falling & player_below
        perched, gaps = stones & stones_below & ~kills, is_open & ~stones & free_below
        # A stone rolls left if it can, unless the one two to its left has just taken that gap.
        may_left, may_right = perched & moved_right(gaps), perched & moved_left(gaps)
        right = rows.chained(may_right & ~may_left, may_right)
        left = may_left & ~moved_right(moved_right(right))
        arrivals = [(kind & drops) | moved_right(kind & right) for kind in kinds]
        staying = [(kind & ~(drops | left | right)) | moved_left(kind & left) for kind in kinds]
        return staying, (below[0] | arrivals[0], below[1] | arrivals[1], arrivals[0] | arrivals[1])

    kinds = [ground.boulders, ground.diamonds]
    given = ([k[1:] for k in kinds], ground.falling[1:], unblocked[1:], unblocked[:-1], player[:-1])
    top, settled = jax.lax.scan(move_row, *jax.tree.map(Row.of, ([k[0] for k in kinds], given)))
    boulders, diamonds, falling = (
        jnp.concatenate([part.joined(), last.joined()[None]])
        for part, last in zip(settled, [*top, Row.of(np.zeros(2, np.uint32))], strict=True)
    )
    killed = any_set((kinds[0] | kinds[1])[1:] & ground.falling[1:] & player[:-1])
    return Ground(ground.dirt, boulders, diamonds, falling), killed
