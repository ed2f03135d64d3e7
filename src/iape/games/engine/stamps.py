"""How a CPU draws bodies: it touches only the pixels around those that are in view.

Each body is cut into square stamps. Those of all frames of a batch make one list, whose length is
known only as the program runs.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine.camera import View
from iape.games.engine.fusion import apart, over_all_frames
from iape.games.engine.images import Atlas
from iape.games.engine.painting import PIXELS, look_up, over
from iape.games.engine.placement import LAYER, Placed, faded, joined, place
from iape.games.engine.scene import Sprites
from iape.loops import by_device

LEAST_SIDE, MOST_SIDE = 4, 8
AT_ONCE = 128  # So many stamps get their colours together.
SLOTS, SERIALS, UNUSED = 2**9, 2**20, 2**31 - 1  # Those serials span 1,024 steps.


def draw(canvas: Array, groups: Sequence[Sprites], view: View, atlas: Atlas, texels: Any) -> Array:
    bodies = joined([place(group, view, atlas) for group in groups])
    reach = max(groups, key=lambda group: group.bodies.x.size).reach  # Of the commonest kind.
    side = min(max(math.ceil(2 * np.max(reach) * view.unit), LEAST_SIDE), MOST_SIDE)
    draw_all = over_all_frames(partial(by_device, partial(_draw_all, side)))
    return draw_all(jnp.asarray(texels), (canvas, bodies))


class Cursor(NamedTuple):
    place: Array  # Among all frames' bodies, in the order of drawing.
    piece: Array  # Which of that body's stamps.


def _draw_all(side: int, texels: Array, frames: tuple[Array, Placed]) -> Array:
    """Canvases [frames, 64, 64], and bodies [frames, slots]."""
    canvases, bodies = frames
    size, slots = bodies.alive.shape
    left, right, top, bottom = (jnp.minimum(edge, PIXELS) for edge in bodies.box())
    columns, rows = (jnp.maximum(0, -((a - b) // side)) for a, b in ((left, right), (top, bottom)))
    counts = apart(lambda: jnp.where(bodies.alive, columns * rows, 0))
    keys = jnp.sort(apart(lambda: _keys(bodies.order, counts > 0)), stable=False).ravel()
    own = bodies._replace(alive=None, order=None), bodies.turn(), (left, top, columns, counts)
    table, counts = apart(lambda: jax.tree.map(jnp.ravel, own)), counts.ravel()
    total = jnp.maximum(counts.reshape(size, slots).sum(axis=1), 1).sum()

    def advance(cursor: Cursor, _: None) -> tuple[Cursor, tuple[Array, Array]]:
        """A frame with nothing in it gets one blank stamp."""
        place, piece = cursor
        first = jax.lax.div(place, slots) * slots
        body = first + jnp.minimum(_at(keys, place) % SLOTS, slots - 1)
        is_last = (place + 1 == first + slots) | (_at(keys, place + 1) == UNUSED)
        following = Cursor(jnp.where(is_last, first + slots, place + 1), jnp.int32(0))
        goes_on = piece + 1 < _at(counts, body)
        cursor = jax.tree.map(partial(jnp.where, goes_on), Cursor(place, piece + 1), following)
        return cursor, (body, piece)

    def some(turn: Array, carry: tuple[Cursor, Array]) -> tuple[Cursor, Array]:
        cursor, (indices, pieces) = jax.lax.scan(advance, carry[0], length=AT_ONCE)
        body, angle, (left, top, columns, count) = apart(
            lambda: jax.tree.map(lambda values: jnp.take(values, indices, mode="clip"), table)
        )
        row, column = jnp.divmod(pieces, jnp.maximum(columns, 1))
        left = jnp.where(pieces < count, left + side * column, PIXELS)
        corners = apart(lambda: (left, top + side * row))
        x, y = (jnp.minimum(corner, PIXELS - side) for corner in corners)
        stamp = partial(
            _stamp, _colours(side, texels, body, angle, *corners), x, indices // slots * PIXELS + y
        )
        count = jnp.minimum(AT_ONCE, total - turn * AT_ONCE)
        return cursor, jax.lax.fori_loop(0, count, stamp, carry[1])

    start = Cursor(jnp.int32(0), jnp.int32(0)), canvases.reshape(-1, PIXELS)
    return jax.lax.fori_loop(0, -(-total // AT_ONCE), some, start)[1].reshape(canvases.shape)


def _keys(order: Array, shown: Array) -> Array:
    """The layer, the serial and the slot as one number, since a CPU sorts plain numbers quickly."""
    assert order.shape[1] < SLOTS
    layers, serials = order // LAYER, jnp.where(shown, order % LAYER, 0)
    recent = jnp.maximum(serials - serials.max(axis=1, keepdims=True) + (SERIALS - 1), 0)
    keys = (layers * SERIALS + recent) * SLOTS + np.arange(order.shape[1], dtype=np.int32)
    return jnp.where(shown, keys, UNUSED)


def _at(values: Array, index: Array) -> Array:
    return jax.lax.dynamic_index_in_dim(values, index, 0, False, allow_negative_indices=False)


def _colours(side: int, texels: Array, body: Placed, turn: Any, left: Array, top: Array) -> Array:
    """[stamps, side, side]. The stamps are the last axis until the end, since it is vectorised."""
    steps = np.arange(side, dtype=np.int32)[:, None]
    # One at an edge is moved onto the canvas, and leaves out what its neighbour has drawn.
    xs, ys = (jnp.minimum(corner, PIXELS - side) + steps for corner in (left, top))
    column, row = apart(lambda: body.upright(xs, ys))
    indices = body.texels(xs, ys[:, None], (column, row[:, None]), turn)
    indices = apart(lambda: jnp.where((xs >= left) & (ys >= top)[:, None], indices, 0))
    colours = look_up(texels, indices.transpose(2, 0, 1))
    return colours if body.opacity is None else faded(colours, body.opacity[:, None, None])


def _stamp(colours: Array, xs: Array, ys: Array, index: Array, lines: Array) -> Array:
    corner, inside = (_at(ys, index), _at(xs, index)), {"allow_negative_indices": False}
    under = jax.lax.dynamic_slice(lines, corner, colours.shape[1:], **inside)
    return jax.lax.dynamic_update_slice(lines, over(_at(colours, index), under), corner, **inside)
