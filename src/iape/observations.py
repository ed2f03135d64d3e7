"""What an observation looks like, and cutout."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

MAX_RECTANGLES = 6
SIDE_SHARES = (0.10, 0.35)


@dataclass(frozen=True)
class ObservationSpec:
    """One array. If it has a picture, that is its first entries, as [height, width, channels]."""

    shape: tuple[int, ...]
    dtype: str
    picture: tuple[int, int, int] | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def split(self, observations: Array) -> tuple[Array, Array]:
        """[N, *shape] -> the pictures [N, height, width, channels] and the rest [N, K]."""
        assert self.picture is not None
        flat = observations.reshape(len(observations), -1)
        size = math.prod(self.picture)
        return flat[:, :size].reshape(-1, *self.picture), flat[:, size:]


def cutout(key: Array, observations: Array, spec: ObservationSpec) -> Array:
    """Covers each uint8 picture with 0 to 6 rectangles, each of one colour: [N, ...] -> same."""
    pictures, rest = spec.split(observations)
    covered = jax.vmap(_cover)(jax.random.split(key, len(pictures)), pictures)
    flat = jnp.concatenate([covered.reshape(len(pictures), -1), rest], axis=1)
    return flat.reshape(observations.shape)


def _cover(key: Array, picture: Array) -> Array:
    height, width, channels = picture.shape
    draws = jax.random.uniform(key, (MAX_RECTANGLES, 5 + channels))
    count = jnp.floor(draws[0, 4] * (MAX_RECTANGLES + 1))
    rows = _spans(draws[:, 0], draws[:, 1], height) & (jnp.arange(MAX_RECTANGLES) < count)[:, None]
    columns = _spans(draws[:, 2], draws[:, 3], width)
    colours = (draws[:, 5:] * 256).astype(jnp.uint8)
    for index in range(MAX_RECTANGLES):
        inside = rows[index, :, None, None] & columns[index, :, None]
        picture = jnp.where(inside, colours[index], picture)
    return picture


def _spans(length_draws: Array, start_draws: Array, side: int) -> Array:
    """Which of `side` cells each rectangle covers, from uniform draws: -> [rectangles, side]."""
    shortest = math.ceil(SIDE_SHARES[0] * side)
    longest = max(shortest, math.floor(SIDE_SHARES[1] * side))
    length = shortest + jnp.floor(length_draws * (longest - shortest + 1))
    offsets = jnp.arange(side) - jnp.floor(start_draws * (side - length + 1))[:, None]
    return (offsets >= 0) & (offsets < length[:, None])
