"""Draws any number of bodies in a fixed number of operations.

Each body gets a small patch of colours. Each pixel then looks up the bodies whose rectangles are
over it, since a CPU gathers twenty times as fast as it scatters.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine.bodies import Bodies
from iape.games.engine.camera import Span, View
from iape.games.engine.fusion import apart
from iape.games.engine.images import Atlas
from iape.games.engine.painting import PIXELS, look_up, over, scale

LAYER = 2**26  # More than any serial.
TURNED = 1.42  # How much further a square reaches at the worst angle.
ALL = np.arange(PIXELS, dtype=np.int32)


class Sprites(NamedTuple):
    """Bodies to draw: by layer, then by serial, and else in the order given."""

    bodies: Bodies
    role: str  # A body's theme chooses among its images.
    reach: Any  # The most tiles from a centre to the edge of what is drawn, or that on each axis.
    layer: Any = 0
    opacity: Any = None
    pieces: tuple[Any, Any] = (None, None)  # How often the image is repeated, across and down.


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
    left, right, top, bottom, start, width = apart(lambda: table[:, order])

    def bits_over(first: Array, end: Array) -> list[Array]:
        """Words of [pixels], with a bit for each body."""
        bits = np.uint32(1) << (np.arange(len(first), dtype=np.uint32) % 32)
        flags = jnp.where((first[:, None] <= ALL) & (end[:, None] > ALL), bits[:, None], 0)
        return [flags[low : low + 32].sum(axis=0) for low in range(0, len(first), 32)]

    columns, rows = apart(lambda: (bits_over(left, right), bits_over(top, bottom)))
    # For each body and row of the screen, where that row would start among the colours.
    row_starts = (start - left)[:, None] + (ALL - top[:, None]) * width[:, None]
    row_starts = apart(lambda: jnp.pad(row_starts, ((1, 0), (0, 0))).ravel())

    def colours_of(found: Array) -> Array:
        lines = found.astype(jnp.int32) * PIXELS + ALL[:, None]
        indices = row_starts.at[lines].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return jnp.take(colours, indices + ALL, mode="clip")

    for found in _stacked(rows, columns, depth):
        canvas = over(apart(partial(colours_of, found)), canvas)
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
        stack.append(apart(partial(search, stack[-1], from_top=layer < max(1, depth - 1))))
    return stack[:0:-1]


def _patches(group: Sprites, view: View, atlas: Atlas, texels: Any) -> Patches:
    bodies = group.bodies.flat()
    reach = group.reach if isinstance(group.reach, tuple) else (group.reach,) * 2
    width, height = (min(PIXELS, math.ceil(2 * half * view.unit + 1e-3)) for half in reach)
    opacity = None if group.opacity is None else jnp.ravel(group.opacity)

    def one(body: Bodies, opacity: Any, pieces: Any) -> tuple[Array, Array]:
        start, image_height, image_width = atlas.place(group.role, body.theme)
        across = view.across(body.x - body.half_width, 2 * body.half_width)
        down = view.down(body.y + body.half_height, 2 * body.half_height)
        outline = (across, down) if body.angle is None else _outline(across, down, body.angle)
        (left, right), (top, bottom) = (span.covered() for span in outline)
        xs, ys = left + ALL[:width], top + ALL[:height, None]
        rounded = True if opacity is None else opacity == 1
        column = across.texels(xs, image_width, rounded, pieces[0])
        row = down.texels(ys, image_height, rounded, pieces[1])
        if body.angle is not None:
            turned = _turned(across, down, body.angle, xs, ys, image_width, image_height)
            column = jnp.where(body.angle == 0, column, turned[0])
            row = jnp.where(body.angle == 0, row, turned[1])
        covered = (column >= 0) & (column < image_width) & (row >= 0) & (row < image_height)
        if body.mirrored is not None:
            column = jnp.where(body.mirrored, image_width - 1 - column, column)
        right = jnp.where(body.alive, jnp.minimum(right, left + width), 0)
        box = jnp.array([left, right, top, jnp.minimum(bottom, top + height)])
        return jnp.where(covered, start + row * image_width + column, 0), box

    pieces = jax.tree.map(lambda count: jnp.broadcast_to(count, bodies.x.shape), group.pieces)
    indices, boxes = apart(lambda: jax.vmap(one)(bodies, opacity, pieces))
    colours = look_up(texels, indices)
    if opacity is not None:
        colours = scale(colours, ((256 * opacity).astype(jnp.uint32) * 255 // 256)[:, None, None])
    serials = jnp.zeros(len(bodies.x), jnp.int32) if bodies.serial is None else bodies.serial
    return Patches(colours, boxes.T, group.layer * LAYER + serials)


def _cosine_and_sine(angle: Array) -> tuple[Array, Array]:
    """The engine's quarter turns are exact."""
    cosine, sine = (jnp.where(jnp.abs(v) < 1e-6, 0.0, v) for v in (jnp.cos(angle), jnp.sin(angle)))
    return cosine, sine


def _outline(across: Span, down: Span, angle: Array) -> tuple[Span, Span]:
    """The upright rectangle around the turned one."""
    cosine, sine = map(jnp.abs, _cosine_and_sine(angle))
    width, height = cosine * across.size + sine * down.size, sine * across.size + cosine * down.size
    return (
        Span(across.start + (across.size - width) / 2, width),
        Span(down.start + (down.size - height) / 2, height),
    )


def _turned(
    across: Span, down: Span, angle: Array, xs: Array, ys: Array, columns: Any, rows: Any
) -> tuple[Array, Array]:
    cosine, sine = _cosine_and_sine(angle)
    right = xs + 0.5 - (across.start + across.size / 2)
    below = ys + 0.5 - (down.start + down.size / 2)
    column = columns * (0.5 + (right * cosine + below * sine) / across.size)
    row = rows * (0.5 + (below * cosine - right * sine) / down.size)
    return jnp.ceil(column).astype(jnp.int32) - 1, jnp.ceil(row).astype(jnp.int32) - 1
