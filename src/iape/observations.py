"""What an observation looks like, and cutout."""

import math
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.loops import fused_scan

MAX_RECTANGLES = 6
SIDE_SHARES = (0.10, 0.35)
MIN_PICTURE_SIDE = 7


@dataclass(frozen=True)
class ObservationSpec:
    """One array. If it has a picture, that is its first entries, as [height, width, channels].

    With several `planes`, those entries are [planes, height, width, channels / planes], as in a
    channel-first picture or a stack of frames.
    """

    shape: tuple[int, ...]
    dtype: str
    picture: tuple[int, int, int] | None = None
    planes: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(int(side) for side in np.ravel(self.shape)))
        object.__setattr__(self, "dtype", np.dtype(self.dtype).name)
        if self.picture is not None:
            object.__setattr__(self, "picture", tuple(map(int, self.picture)))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def split(self, observations: Any) -> tuple[Array, Array]:
        """[N, *shape] -> the pictures [N, height, width, channels] and the rest [N, K]."""
        assert self.picture is not None
        count, size = len(observations), math.prod(self.picture)
        flat = observations.reshape(count, -1)
        planes = flat[:, :size].reshape(count, self.planes, *self.picture[:2], -1)
        return planes.transpose(0, 2, 3, 1, 4).reshape(count, *self.picture), flat[:, size:]

    def join(self, pictures: Array, rest: Array) -> Array:
        """The inverse of `split`."""
        planes = pictures.reshape(*pictures.shape[:3], self.planes, -1).transpose(0, 3, 1, 2, 4)
        flat = jnp.concatenate([planes.reshape(len(pictures), -1), rest], axis=1)
        return flat.reshape(-1, *self.shape)


def with_picture(spec: ObservationSpec) -> ObservationSpec:
    """The spec, read as a picture if it has the shape of one or of a stack of them."""
    if spec.picture is not None or len(spec.shape) < 2:
        return spec
    *stack, first, middle, last = spec.shape if len(spec.shape) > 2 else (*spec.shape, 1)
    planes, sides = math.prod(stack), (first, middle)
    # Two equal sides are the picture's. Otherwise the channels are the shorter end.
    if len(spec.shape) > 2 and first != middle and (middle == last or first < last):
        planes, sides = planes * first, (middle, last)
    if min(sides) < MIN_PICTURE_SIDE:
        return spec
    return replace(spec, picture=(*sides, spec.size // math.prod(sides)), planes=planes)


def cutout(key: Array, observations: Array, spec: ObservationSpec) -> Array:
    """Covers each uint8 picture with 0 to 6 rectangles, each of one colour: [N, ...] -> same."""
    pictures, rest = spec.split(observations)
    return spec.join(jax.vmap(_cover)(jax.random.split(key, len(pictures)), pictures), rest)


def _cover(key: Array, picture: Array) -> Array:
    height, width, channels = picture.shape
    draws = jax.random.uniform(key, (MAX_RECTANGLES, 5 + channels))
    count = jnp.floor(draws[0, 4] * (MAX_RECTANGLES + 1))
    rows = _spans(draws[:, 0], draws[:, 1], height) & (jnp.arange(MAX_RECTANGLES) < count)[:, None]
    columns = _spans(draws[:, 2], draws[:, 3], width)
    colours = (draws[:, 5:] * 256).astype(jnp.uint8)

    def paint(lines: Array, rectangle: tuple[Array, Array, Array]) -> tuple[Array, None]:
        down, across, colour = rectangle
        return jnp.where(down[:, None] & across, colour, lines), None

    # A CPU is many times quicker with whole lines of bytes, and one rectangle at a time.
    rectangles = rows, jnp.repeat(columns, channels, axis=1), jnp.tile(colours, width)
    lines, _ = fused_scan(paint, picture.reshape(height, -1), rectangles, unroll=MAX_RECTANGLES)
    return lines.reshape(picture.shape)


def _spans(length_draws: Array, start_draws: Array, side: int) -> Array:
    """Which of `side` cells each rectangle covers, from uniform draws: -> [rectangles, side]."""
    shortest = math.ceil(SIDE_SHARES[0] * side)
    longest = max(shortest, math.floor(SIDE_SHARES[1] * side))
    length = shortest + jnp.floor(length_draws * (longest - shortest + 1))
    offsets = jnp.arange(side) - jnp.floor(start_draws * (side - length + 1))[:, None]
    return (offsets >= 0) & (offsets < length[:, None])
