"""Sampling and blending. A pixel is a premultiplied uint32, so that a layer is one lookup."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.fusion import apart

PIXELS = 64
TILE_BLEED = 0.02  # A tile is drawn this much larger on each side.


class Layer(NamedTuple):
    """Each pixel's sprite, and its place there as shares of the side. The arrays broadcast."""

    sprite: Array
    down: Array
    across: Array
    shown: Array | None = None  # If given, a place off the sprite is transparent, not its edge.


def paint(canvas: Array, sprites: np.ndarray, count: int, layer: Callable[[Array], Layer]) -> Array:
    """Draws layers 0 to `count` - 1 of square sprites, each over those before."""
    side, transparent = sprites.shape[-1], sprites.size
    texels = np.append(sprites, np.uint32(0))

    def draw(number: Array, canvas: Array) -> Array:
        sprite, down, across, shown = layer(number)
        (rows, in_rows), (columns, in_columns) = texel_at(down, side), texel_at(across, side)
        indices = (sprite * side + rows) * side + columns
        if shown is not None:
            indices = jnp.where(shown & in_rows & in_columns, indices, transparent)
        return over(look_up(texels, indices), canvas)

    return jax.lax.fori_loop(0, count, draw, canvas)


def paint_patch(canvas: Array, rows: Any, columns: Any, *layers: Any) -> Array:
    """`paint` on those pixels alone. Rows off the canvas are left out."""
    patch = canvas.at[jnp.where(rows < 0, len(canvas), rows), columns]
    return patch.set(paint(patch.get(mode="clip"), *layers), mode="drop")


def texel_at(shares: Array, count: Any) -> tuple[Array, Array]:
    """The texel at each share of an image's side, and whether that share is on the image."""
    texels = jnp.floor(shares * count).astype(jnp.int32)
    return jnp.clip(texels, 0, count - 1), (texels >= 0) & (texels < count)


def look_up(texels: Any, indices: Array) -> Array:
    # Fused with a lookup, the arithmetic on either side of it is not vectorised.
    return apart(lambda: jnp.take(texels, indices, mode="clip"))


def over(source: Array, destination: Array) -> Array:
    return source + scale(destination, 255 - (source >> 24))


def scale(colours: Any, factor: Any) -> Any:
    """Each channel times factor / 255, rounded; two channels to a multiplication."""

    def scale_pair(pair: Any) -> Any:
        product = (pair & 0xFF00FF) * factor + 0x800080
        return ((product + ((product >> 8) & 0xFF00FF)) >> 8) & 0xFF00FF

    return scale_pair(colours) | (scale_pair(colours >> 8) << 8)


def to_rgb(canvas: Array) -> Array:
    return apart(lambda: (canvas[..., None] >> np.array([0, 8, 16], np.uint32)).astype(jnp.uint8))
