"""Sampling and blending. A pixel is a premultiplied uint32, so that a layer is one lookup."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine.fusion import apart

PIXELS = 64
ALL = np.arange(PIXELS, dtype=np.int32)
TILE_BLEED = 0.02  # A tile is drawn this much larger on each side.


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
