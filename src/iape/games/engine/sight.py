"""The observation that needs no images: planes around the player, from what a game lists.

A plane is read at fixed offsets from the player, which are close together nearby and far apart
further out. What is outside the picture counts for nothing.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine import views
from iape.games.engine.bodies import Bodies, floats
from iape.games.engine.camera import View
from iape.games.engine.fusion import apart, in_lanes
from iape.games.engine.walking import Tiles

NOWHERE = 1e6


class Seen(NamedTuple):
    """A plane of bodies. It is 1 on a body, and falls to 0 over the way to the next offset."""

    bodies: Bodies
    ahead: float = 0  # Shows where they will be in so many steps, once they were seen to move.
    margin: Any = 0  # Shows them larger by this.


class Sight(NamedTuple):
    columns: tuple[float, ...]  # Offsets in tiles, rising.
    rows: tuple[float, ...]

    def planes(
        self, sources: Sequence[Seen | Tiles], player: Bodies, view: View, time: Array
    ) -> Array:
        """uint8 [rows, columns, planes], top row first."""

        def needed(source: Seen | Tiles) -> Any:
            if not isinstance(source, Seen):
                return self._window(source, player)
            bodies = source.bodies.flat()
            moves = (time if bodies.age is None else bodies.age) > 0
            kept = Bodies(*bodies.only(moves)[:7]) if source.ahead else Bodies(*bodies[:5])
            return Seen(kept, source.ahead, source.margin)

        def read(given: list[Any], place: Array) -> Array:
            planes = [
                self._of_bodies(_edges(part, place, view.tiles))
                if isinstance(part, Seen)
                else self._of_tiles(part, place, view.tiles)
                for part in apart(lambda: given)
            ]
            # Four to a word, since moving the lanes to the front costs by the entry.
            flat = jnp.stack(apart(lambda: planes), axis=2).reshape(-1, place.shape[-1])
            flat = jnp.pad(flat, ((0, -len(flat) % 4), (0, 0))).astype(jnp.uint32)
            return apart(lambda: sum(flat[byte::4] << 8 * byte for byte in range(4)))

        given = [*map(needed, sources)], jnp.array([player.x, player.y, view.x, view.y])
        words = in_lanes(read)(*jax.tree.map(lambda part: jnp.asarray(part)[..., None], given))
        shape = len(self.rows), len(self.columns), len(sources)
        return apart(lambda: words[:, 0]).view(jnp.uint8)[: np.prod(shape)].reshape(shape)

    def centre(self) -> tuple[float, float]:
        """The player's column and row in the planes."""
        column, row = (np.interp(0, offsets, np.arange(len(offsets))) for offsets in self)
        return float(column), float(len(self.rows) - 1 - row)

    def _of_bodies(self, edges: list[tuple[Array, Array]]) -> Array:
        """[bodies, lanes] each -> [rows, columns, lanes]"""

        def nearness(axis: int) -> Array:
            offsets, (low, high) = (
                floats(self[axis])[:, None],
                (e[:, None] for e in edges[axis]),
            )
            # The outermost offsets also stand for all that is beyond them.
            slopes = np.pad(1 / np.diff(offsets, axis=0), ((1, 1), (0, 0)), constant_values=1e-4)
            distance = jnp.maximum((low - offsets) * slopes[1:], (offsets - high) * slopes[:-1])
            return _to_bytes(1 - distance)

        across, up = apart(lambda: (nearness(0), nearness(1)))
        return functools.reduce(jnp.maximum, map(jnp.minimum, up[:, ::-1, None], across))

    def _of_tiles(self, window: Array, place: Array, reach: int) -> Array:
        """The share that they fill of the cell around each offset."""

        def shares(axis: int) -> Array:
            player, middle = place[axis], place[2 + axis]
            edges, numbers = self._cells(axis, player)
            seen = jnp.clip(player + edges[:, None], middle - reach / 2, middle + reach / 2)
            inside = jnp.minimum(seen[1:], numbers[:, None] + 1) - jnp.maximum(
                seen[:-1], numbers[:, None]
            )
            return jnp.maximum(inside, 0) / np.diff(edges)[:, None]

        across, up = apart(lambda: (shares(0), shares(1)))
        by_row = apart(lambda: sum(map(jnp.multiply, window.swapaxes(0, 1)[:, :, None], across)))
        return _to_bytes(sum(map(jnp.multiply, up[:, ::-1, None], by_row)))

    def _window(self, tiles: Tiles, player: Bodies) -> Array:
        (_, xs), (_, ys) = self._cells(0, player.x), self._cells(1, player.y)
        return jnp.broadcast_to(tiles(xs, ys[:, None]), (len(ys), len(xs)))

    def _cells(self, axis: int, player: Array) -> tuple[np.ndarray, Array]:
        """The offsets of their edges, and the numbers of the tiles that they can overlap."""
        padded = np.pad(floats(self[axis]), 1, "reflect", reflect_type="odd")
        edges = (padded[1:] + padded[:-1]) / 2
        steps = np.arange(np.ceil(edges[-1] - edges[0]) + 1, dtype=np.int32)
        return edges, jnp.floor(player + edges[0]).astype(jnp.int32) + steps.reshape(
            -1, *[1] * player.ndim
        )


def both_ways(*offsets: float) -> tuple[float, ...]:
    return (*(-offset for offset in offsets[::-1]), 0, *offsets)


def in_view(bodies: Bodies, view: View) -> Array:
    across = jnp.abs(bodies.x - view.x) < view.tiles / 2 + bodies.half_width
    return across & (jnp.abs(bodies.y - view.y) < view.tiles / 2 + bodies.half_height)


def gauge(value: Any, low: float, high: float, count: int = 5) -> Array:
    """A number as overlapping bins."""
    return views.bins(jnp.clip((value - low) / (high - low), 0, 1), count)


def _edges(seen: Seen, place: Array, reach: int) -> list[tuple[Array, Array]]:
    """For each axis, the edges of what the picture shows of each body, from the player."""
    bodies, view = seen.bodies, View(place[2], place[3], reach)
    vx, vy = (0 if v is None else v for v in (bodies.vx, bodies.vy))
    before = bodies._replace(x=bodies.x - vx, y=bodies.y - vy)
    shown = bodies.alive & in_view(bodies, view) & in_view(before, view)

    def along(axis: int, speed: Any) -> tuple[Array, Array]:
        centre, half, shift = bodies[axis], bodies[2 + axis], seen.ahead * speed - place[axis]
        low = jnp.maximum(centre - half, view[axis] - reach / 2) + shift - seen.margin
        high = jnp.minimum(centre + half, view[axis] + reach / 2) + shift + seen.margin
        return jnp.where(shown, low, NOWHERE), jnp.where(shown, high, -NOWHERE)

    return apart(lambda: [along(0, vx), along(1, vy)])


def _to_bytes(shares: Any) -> Array:
    """Adding 2^23 leaves the rounded number in the lowest bits. A conversion takes longer."""
    return (jnp.clip(shares, 0, 1) * 255 + 2.0**23).view(jnp.uint32).astype(jnp.uint8)
