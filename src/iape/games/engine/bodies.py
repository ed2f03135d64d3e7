"""Upright boxes in fixed arrays with a mask: how they come, drift, touch and go."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine import grid

BIRTHS_A_STEP = 1024
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("alive", "mirrored"), jnp.bool_),
    **dict.fromkeys(("kind", "theme", "health", "age", "timer", "serial"), jnp.int32),
}


class Bodies(NamedTuple):
    """One body, or arrays of them with one shape. A property that they do not need is None."""

    x: Any
    y: Any
    half_width: Any
    half_height: Any
    alive: Any
    vx: Any = None
    vy: Any = None
    angle: Any = None  # Clockwise. Only the image turns.
    mirrored: Any = None
    kind: Any = None
    theme: Any = None  # Which of its images it shows.
    health: Any = None
    age: Any = None
    timer: Any = None
    serial: Any = None  # Rises with its place in the engine's list, which slots do not keep.

    def set(self, **changes: Any) -> "Bodies":
        """With those properties, each brought to the bodies' shape and its own type."""
        return self._replace(**_spread(changes, jnp.shape(self.x)))

    def only(self, kept: Any) -> "Bodies":
        return self._replace(alive=self.alive & kept)

    def at(self, index: Any) -> "Bodies":
        return jax.tree.map(lambda values: values[index], self)

    def flat(self) -> "Bodies":
        return jax.tree.map(jnp.ravel, self)

    def scaled(self, factor: Any) -> "Bodies":
        return self.set(half_width=self.half_width * factor, half_height=self.half_height * factor)

    def drifted(self) -> "Bodies":
        """One step on, through walls and all."""
        return self._replace(
            x=self.x if self.vx is None else self.x + self.vx,
            y=self.y if self.vy is None else self.y + self.vy,
            age=None if self.age is None else self.age + 1,
        )

    def within(self, size: tuple[int, int]) -> "Bodies":
        """Without those that are out of the world."""
        across = (self.x + self.half_width >= 0) & (self.x - self.half_width <= size[0])
        up = (self.y + self.half_height >= 0) & (self.y - self.half_height <= size[1])
        return self.only(across & up)


def floats(values: Any) -> np.ndarray:
    return np.array(values, np.float32)


def make(x: Any, y: Any, half: Any, alive: Any = True, **properties: Any) -> Bodies:
    """`half` is a half-size, or a tuple of the half-width and the half-height."""
    half_width, half_height = half if isinstance(half, tuple) else (half, half)
    given = {"x": x, "y": y, "half_width": half_width, "half_height": half_height}
    given |= {"alive": alive, **properties}
    return Bodies(**_spread(given, np.broadcast_shapes(*map(jnp.shape, given.values()))))


def pool(slots: int, *properties: str) -> Bodies:
    """Empty slots for bodies with those properties."""
    return make(np.zeros(slots), 0, 0, False, **dict.fromkeys(properties, 0))


def add(bodies: Bodies, newcomers: Bodies) -> tuple[Bodies, Array]:
    """Puts the living newcomers in the free slots, and says whether any found no room."""
    newcomers, free = newcomers.flat(), ~bodies.alive
    places, count = _count_before(free), newcomers.alive.sum()
    if len(newcomers.x) > 1:
        # The newcomer for the slot at each place among the free ones.
        through = _count_before(newcomers.alive) + newcomers.alive
        newcomers = newcomers.at(jnp.sum(through[:-1] <= places[:, None], axis=1))
    taken = free & (places < count)
    filled = {
        name: jnp.where(taken, getattr(newcomers, name), old)
        for name, old in bodies._asdict().items()
        if old is not None
    }
    return Bodies(**filled), count > free.sum()


def packed(bodies: Bodies, slots: int) -> Bodies:
    """The first `slots` that are alive."""
    return add(jax.tree.map(lambda values: jnp.zeros(slots, values.dtype), bodies), bodies)[0]


def pushed(queue: Bodies, newcomer: Bodies) -> Bodies:
    """For bodies that come at most one a step and have a lifetime: the slot is then the age."""
    return jax.tree.map(lambda old, new: jnp.concatenate([new[None], old[:-1]]), queue, newcomer)


def joined(*groups: Bodies) -> Bodies:
    """In one row, with the properties that all have."""
    columns = zip(*(group.flat() for group in groups), strict=True)
    return Bodies(*(None if any(v is None for v in c) else jnp.concatenate(c) for c in columns))


def overlaps(these: Bodies, those: Bodies, margin: float = 0.0) -> Array:
    """[*these, *those]: for each pair, whether both are alive and overlap."""
    these = these.at((..., *[None] * jnp.ndim(those.x)))
    across = jnp.abs(these.x - those.x) < (these.half_width + those.half_width) + margin
    up = jnp.abs(these.y - those.y) < (these.half_height + those.half_height) + margin
    return across & up & these.alive & those.alive


def touches(these: Bodies, those: Bodies, margin: float = 0.0) -> Array:
    """[*these]: whether each overlaps any of those."""
    return overlaps(these, those.flat(), margin).any(axis=-1)


def newest(marked: Array, bodies: Bodies) -> Array:
    """Along the last axis, only the mark of the body that is last in the engine's list."""
    serials = np.arange(marked.shape[-1]) if bodies.serial is None else bodies.serial
    return marked & (serials == jnp.where(marked, serials, -1).max(axis=-1, keepdims=True))


def count_newer(marked: Array, bodies: Bodies) -> Array:
    """For each body, how many of the marked ones are later in the list."""
    return jnp.sum(marked & (bodies.serial > bodies.serial[:, None]), axis=1)


def serial_at(time: Any, turn: Any = 0) -> Array:
    """For a body that is made in that step. `turn` orders those of one step."""
    return time * BIRTHS_A_STEP + turn


def facing(dx: Any, dy: Any, offset: float = 0.0) -> Array:
    return offset - jnp.arctan2(dy, dx)


def _spread(properties: dict[str, Any], shape: tuple[int, ...]) -> dict[str, Array]:
    return {
        name: jnp.broadcast_to(jnp.asarray(values, _TYPES.get(name, jnp.float32)), shape)
        for name, values in properties.items()
    }


def _count_before(flags: Array) -> Array:
    """For each, how many earlier flags are set. By bits, since a CPU's running sum is slow."""
    earlier = grid.pack_words(np.tri(len(flags), k=-1, dtype=bool)).T
    counts = map(jax.lax.population_count, grid.pack_words(flags)[:, None] & earlier)
    return jnp.asarray(sum(counts), jnp.int32)
