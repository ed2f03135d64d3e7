"""Bodies that meet tiles: the player's steering, a step among walls, and a platformer's footing."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine import grid, motion
from iape.games.engine.bodies import Bodies, make, overlaps
from iape.games.engine.fusion import in_lanes

Tiles = Callable[[Any, Any], Array]  # Whether the tiles at xs and ys, which broadcast, are set.
DRAG = 0.9
GRIP, AIR_GRIP = np.float32(0.5), np.float32(0.5) * np.float32(0.15)
RUNNING_SPEED = 0.5
GRAVITY, FASTEST_FALL = 0.2, -2
FALLING_PARTS = 9
SUPPORT_MARGIN = 0.01
STANDING_SPEED = 0.01
STRIDE_STEPS = 5


class Footing(NamedTuple):
    """What the last step began with. It chooses the player's image."""

    supported: Array
    standing: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Nearby:
    """The 4 x 8 tiles that a body can reach in a step, as one word. A move then reads no grid.

    That holds for a body of at most a tile a side. Larger ones meet only the `Outside`.
    """

    left: Array
    bottom: Array
    bits: Array

    def __call__(self, xs: Array, ys: Array) -> Array:
        return (self.bits >> (xs - self.left + 4 * (ys - self.bottom)).astype(jnp.uint32)) & 1 == 1


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Outside:
    """As tiles: all that is not in a world of this size."""

    width: Any
    height: Any

    def __call__(self, xs: Any, ys: Any) -> Array:
        return (xs < 0) | (xs >= self.width) | (ys < 0) | (ys >= self.height)


def walls_of(words: Array, size: tuple[int, int]) -> Tiles:
    """The outside counts."""
    return lambda xs, ys: grid.read_words(words, size, xs, ys, outside=True)


def at_corners(tiles: Tiles, x: Any, y: Any, half_width: Any, half_height: Any) -> Array:
    left, right, bottom, top = (
        jnp.floor(edge).astype(jnp.int32)
        for edge in (x - half_width, x + half_width, y - half_height, y + half_height)
    )
    return tiles(left, bottom) | tiles(left, top) | tiles(right, bottom) | tiles(right, top)


def steered(player: Bodies, ax: Any, ay: Any, top_speed: float = 0.5) -> Bodies:
    vx, vy = (
        DRAG * (GRIP * v + GRIP * top_speed * a) for v, a in ((player.vx, ax), (player.vy, ay))
    )
    return player.set(vx=vx, vy=vy)


def turned_by(player: Bodies, ax: Array) -> Bodies:
    """Mirrored from a push to the left until one to the right."""
    return player.set(mirrored=jnp.where(ax == 0, player.mirrored, ax < 0))


def walk(
    bodies: Bodies,
    walls: Tiles,
    push: tuple[Any, Any] = (0, 0),
    *,
    most_parts: int = motion.MIN_PARTS,
    mirrors: Tiles | None = None,
    bumpers: Bodies | None = None,
    sticky: bool = False,
    x_wins_ties: Any = False,
) -> Bodies:
    """One step of one body or of a row of them. Only the player has a `push`.

    `mirrors` are tiles that reflect it, and `bumpers` are bodies that do.
    """

    def one(body: Bodies, walls: Tiles, mirrors: Tiles | None, order: Any, others: Any) -> Any:
        halves = body.half_width, body.half_height
        reach = [motion.PROBE_SHARE * half for half in halves]

        def probing(tiles: Any) -> Any:
            return tiles and (lambda x, y: at_corners(tiles, x, y, *reach))

        meet = others and partial(_bounced_off, others, halves)
        around = motion.Surroundings(*halves, probing(walls), meet, probing(mirrors), sticky)
        fast = most_parts > motion.MIN_PARTS
        parts = motion.parts_of(body.vx, body.vy, most_parts) if fast else most_parts
        start = motion.Body(body.x, body.y, body.vx, body.vy)
        return motion.move_in_parts(start, order[:2], around, parts, most_parts, order[2])[0]

    row = bodies.flat()
    nearby = [
        tiles and jax.vmap(partial(_nearby, tiles))(row.x, row.y) for tiles in (walls, mirrors)
    ]
    shared = jax.tree.map(
        lambda value: jnp.broadcast_to(
            jnp.asarray(value)[..., None], (*jnp.shape(value), len(row.x))
        ),
        ((*push, x_wins_ties), bumpers),
    )
    moved = in_lanes(jax.vmap(one, -1))(row, *nearby, *shared)
    changes = {name: values.reshape(bodies.x.shape) for name, values in moved._asdict().items()}
    return bodies._replace(**changes, age=None if bodies.age is None else bodies.age + 1)


def is_supported(player: Bodies, walls: Tiles) -> Array:
    feet = player.y - (player.half_height + SUPPORT_MARGIN)
    return at_corners(walls, player.x, feet, player.half_width - SUPPORT_MARGIN, 0)


def run_or_fall(player: Bodies, ax: Array, supported: Array) -> Bodies:
    """The velocity in Climber and Ninja, but for jumps."""
    grip = jnp.where(supported, GRIP, AIR_GRIP)
    vy = jnp.where(~supported & (player.vy > FASTEST_FALL), player.vy - GRAVITY, player.vy)
    return player.set(vx=(1 - grip) * player.vx + grip * RUNNING_SPEED * ax, vy=vy)


def in_the_air() -> Footing:
    return Footing(jnp.bool_(False), jnp.bool_(False))


def footing_after(player: Bodies, ax: Array, supported: Array) -> Footing:
    return Footing(supported, supported & (ax == 0) & (jnp.abs(player.vx) < STANDING_SPEED))


def pose(footing: Footing, time: Array, in_air: int = 1) -> Array:
    """0 to stand, and 1 and 2 to walk."""
    on_ground = jnp.where(footing.standing, 0, 1 + time // STRIDE_STEPS % 2)
    return jnp.where(footing.supported, on_ground, in_air)


def _nearby(tiles: Tiles, x: Array, y: Array) -> Tiles:
    if isinstance(tiles, Outside):
        return tiles
    left, bottom = (jnp.floor(edge).astype(jnp.int32) for edge in (x - 1.5, y - 4))
    flags = tiles(left + np.arange(4), bottom + np.arange(8)[:, None])
    return Nearby(left, bottom, grid.pack(jnp.broadcast_to(flags, (8, 4)).ravel()))


def _bounced_off(
    bumpers: Bodies, halves: tuple[Array, Array], body: motion.Body, dx: Array, dy: Array
) -> tuple[motion.Body, bool]:
    """Off the last of them that it overlaps. That is no block."""
    box, place = make(body.x, body.y, halves), [body.x, body.y]
    turns: list[Any] = [False, False]
    for bumper in map(bumpers.at, range(len(bumpers.x))):
        for axis, change in enumerate((dx, dy)):
            met = overlaps(box, bumper, -motion.TOUCH_MARGIN) & (change != 0)
            apart, reach = bumper[axis] - body[axis], bumper[2 + axis] + halves[axis]
            back = jnp.where(change > 0, -2 * (reach - apart), 2 * (reach + apart))
            place[axis], turns[axis] = (
                jnp.where(met, body[axis] + back, place[axis]),
                turns[axis] | met,
            )
    vx, vy = (jnp.where(turn, -v, v) for turn, v in zip(turns, body[2:], strict=True))
    return motion.Body(*place, vx, vy), False  # type: ignore[call-arg]
