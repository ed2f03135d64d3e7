"""How an accelerator draws bodies: any number of them, in a fixed number of operations.

Each body gets a small patch of colours. Each pixel then looks up the bodies whose rectangles are
over it.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine.camera import View
from iape.games.engine.images import Atlas
from iape.games.engine.painting import ALL, PIXELS, over
from iape.games.engine.placement import Placed, faded, place
from iape.games.engine.scene import Sprites


class Patches(NamedTuple):
    colours: Array  # [bodies, rows, columns]
    boxes: Array  # [4, bodies]: the first column, the one past the last, and likewise the rows.
    order: Array


def draw(
    canvas: Array, groups: Sequence[Sprites], view: View, atlas: Atlas, texels: Any, depth: int
) -> Array:
    """Where more than `depth` rectangles meet, the lowest one and the highest ones are drawn."""
    patches = [_patches(group, view, atlas, texels) for group in groups]
    colours = jnp.concatenate([np.zeros(PIXELS, np.uint32), *(p.colours.ravel() for p in patches)])
    shapes = np.concatenate([np.tile(p.colours.shape[1:], (len(p.order), 1)) for p in patches])
    starts = PIXELS + np.cumsum(shapes.prod(axis=1)) - shapes.prod(axis=1)
    boxes = jnp.concatenate([p.boxes for p in patches], axis=1)
    table = jnp.concatenate([boxes, np.array([starts, shapes[:, 1]], np.int32)])
    order = jnp.argsort(jnp.concatenate([p.order for p in patches]), stable=True)
    left, right, top, bottom, start, width = table[:, order]

    def bits_over(first: Array, end: Array) -> list[Array]:
        """Words of [pixels], with a bit for each body."""
        bits = np.uint32(1) << (np.arange(len(first), dtype=np.uint32) % 32)
        flags = jnp.where((first[:, None] <= ALL) & (end[:, None] > ALL), bits[:, None], 0)
        return [flags[low : low + 32].sum(axis=0) for low in range(0, len(first), 32)]

    columns, rows = bits_over(left, right), bits_over(top, bottom)
    # For each body and row of the screen, where that row would start among the colours.
    row_starts = (start - left)[:, None] + (ALL - top[:, None]) * width[:, None]
    row_starts = jnp.pad(row_starts, ((1, 0), (0, 0))).ravel()

    def colours_of(found: Array) -> Array:
        lines = found.astype(jnp.int32) * PIXELS + ALL[:, None]
        indices = row_starts.at[lines].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return jnp.take(colours, indices + ALL, mode="clip")

    for found in _stacked(rows, columns, depth):
        canvas = over(colours_of(found), canvas)
    return canvas


def _stacked(rows: list[Array], columns: list[Array], depth: int) -> list[Array]:
    """For each pixel, the bodies that are drawn there, from the bottom up. 0 is none."""

    def search(limit: Any, from_top: bool) -> Array:
        found, words = jnp.uint32(0), list(enumerate(zip(rows, columns, strict=True)))
        for index, (row, column) in words if from_top else words[::-1]:
            length = jnp.clip(limit.astype(jnp.int32) - 1 - 32 * index, 0, 32).astype(jnp.uint32)
            word = row[:, None] & column & ((1 << length) - 1)
            word = word if from_top else word & (~word + 1)
            found = jnp.where(word == 0, found, 32 * (index + 1) - jax.lax.clz(word))
        return found.astype(jnp.int16)

    stack: list[Any] = [np.int32(32 * len(rows) + 1)]
    for layer in range(depth):
        stack.append(search(stack[-1], from_top=layer < max(1, depth - 1)))
    return stack[:0:-1]


def _patches(group: Sprites, view: View, atlas: Atlas, texels: Any) -> Patches:
    reach = group.reach if isinstance(group.reach, tuple) else (group.reach,) * 2
    width, height = (min(PIXELS, math.ceil(2 * half * view.unit + 1e-3)) for half in reach)

    def one(body: Placed) -> tuple[Array, Array]:
        left, right, top, bottom = body.box()
        xs, ys = left + ALL[:width], top + ALL[:height, None]
        colours = jnp.take(
            texels, body.texels(xs, ys, body.upright(xs, ys), body.turn()), mode="clip"
        )
        right = jnp.where(body.alive, jnp.minimum(right, left + width), 0)
        box = jnp.array([left, right, top, jnp.minimum(bottom, top + height)])
        return colours if body.opacity is None else faded(colours, body.opacity), box

    bodies = place(group, view, atlas)
    colours, boxes = jax.vmap(one)(bodies)
    return Patches(colours, boxes.T, bodies.order)
