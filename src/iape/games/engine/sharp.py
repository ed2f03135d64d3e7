"""Draws a scene at any size, from the full-size images and with smooth edges. It is for people."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from PIL import Image, ImageDraw

from iape.games.engine import brush, placement
from iape.games.engine.camera import Span
from iape.games.engine.images import Atlas
from iape.games.engine.painting import PIXELS
from iape.games.engine.scene import Background, Bar, Dots, Grid, Pile, Scene, Shape, Velocity

RECTANGLE, ELLIPSE = -1, -2  # In place of an image's first texel.
OVERSAMPLED = 4
KEPT_STAMPS = 1024


class Quad(NamedTuple):
    """An image or a plain shape, in the small picture's pixels. Or arrays of them."""

    shown: Any
    start: Any
    rows: Any  # For a plain shape, these two are its colour and 0.
    columns: Any
    left: Any
    width: Any
    top: Any
    height: Any
    angle: Any = 0.0
    mirrored: Any = False
    opacity: Any = 1.0
    across: Any = 1  # How often it is repeated.
    down: Any = 1


def sketch(scene: Scene, atlas: Atlas) -> Quad:
    """All that the scene shows, from back to front. It works under jit."""
    quads = [jnp.broadcast_arrays(*quad) for quad in _quads(scene, atlas)]
    return Quad(*(jnp.concatenate([*map(jnp.ravel, own)]) for own in zip(*quads, strict=True)))


class Easel:
    """It keeps the images that it has scaled."""

    def __init__(self, texels: np.ndarray) -> None:
        self._texels = texels
        self._stamp = functools.lru_cache(KEPT_STAMPS)(self._make_stamp)

    def draw(self, quads: Quad, size: int) -> np.ndarray:
        """uint8 [size, size, 3]."""
        canvas, zoom = Image.new("RGB", (size, size)), size / PIXELS
        shown = np.asarray(quads.shown)
        for quad in map(
            Quad._make, zip(*(np.asarray(c)[shown].tolist() for c in quads), strict=True)
        ):
            for left, right in _cut(quad.left * zoom, quad.width * zoom, quad.across):
                for top, bottom in _cut(quad.top * zoom, quad.height * zoom, quad.down):
                    self._paste(canvas, quad, left, right, top, bottom)
        return np.array(canvas)

    def _paste(self, canvas: Any, quad: Quad, left: int, right: int, top: int, bottom: int) -> None:
        width, height, size = right - left, bottom - top, canvas.width
        beyond = max(width, height) if quad.angle else 0
        if (
            min(width, height) <= 0
            or min(right, bottom) <= -beyond
            or max(left, top) >= size + beyond
        ):
            return
        if quad.start >= 0 and max(width, height) >= size and not quad.angle:
            # Only the part in view is scaled, as of a background.
            box = np.clip([left, top, right, bottom], 0, size)
            part = (box - [left, top] * 2) * ([quad.columns / width, quad.rows / height] * 2)
            image = self._image(*quad[1:4])
            part = np.minimum(part, image.size * 2).tolist()
            stamp = image.resize((box[2:] - box[:2]).tolist(), Image.Resampling.BILINEAR, part)
            stamp, corner = stamp.convert("RGBA"), box[:2].tolist()
        else:
            turn = round(math.degrees(quad.angle)) % 360
            stamp = self._stamp(quad[1:4], (width, height), turn, quad.mirrored, quad.opacity)
            corner = [left + (width - stamp.width) // 2, top + (height - stamp.height) // 2]
        canvas.paste(stamp, corner, stamp)

    def _image(self, start: int, rows: int, columns: int) -> Image.Image:
        own = self._texels[start : start + rows * columns]
        return Image.frombuffer("RGBa", (columns, rows), own, "raw", "RGBa", 0, 1)

    def _make_stamp(
        self, source: tuple[int, int, int], size: Any, degrees: int, mirrored: bool, opacity: float
    ) -> Image.Image:
        if source[0] >= 0:
            image = self._image(*source)
        else:
            image = Image.new("RGBa", (OVERSAMPLED * size[0], OVERSAMPLED * size[1]))
            pen = ImageDraw.Draw(image)
            outline = pen.ellipse if source[0] == ELLIPSE else pen.rectangle
            outline((0, 0, *image.size), fill=(*source[1].to_bytes(3, "little"), 255))
        image = image.resize(size, Image.Resampling.BILINEAR)
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if mirrored else image
        if degrees % 90:  # A clear margin lets the turn smooth its edges.
            image = image.crop((-1, -1, image.width + 1, image.height + 1))
        image = image.rotate(-degrees, Image.Resampling.BILINEAR, expand=True).convert("RGBA")
        if opacity < 1:
            image.putalpha(image.getchannel("A").point(lambda alpha: alpha * opacity))
        return image


def _cut(start: float, length: float, pieces: float) -> list[tuple[int, int]]:
    edges = [round(start + length * piece / pieces) for piece in range(int(pieces) + 1)]
    return list(itertools.pairwise(edges))


def _quads(scene: Scene, atlas: Atlas) -> Iterator[Quad]:
    (xs, across), (ys, down) = brush.tiles_in_view(scene)
    across = Span(across.start[:, None], across.size)  # Tiles go by column, and then by row.
    for layer in scene.layers:
        match layer:
            case Background():
                image = atlas.place("background", scene.look.background)
                spans = brush.background_spans(scene, layer, image[2] / image[1])
                quad = Quad(True, *image, *spans[0], *spans[1])  # type: ignore[call-arg]
                yield quad._replace(across=layer.pieces[0] or 1, down=layer.pieces[1] or 1)
            case Grid():
                image = (0, 0, 0)
                for tiling in layer.tilings:
                    flags = brush.flags_of(scene, tiling.tiles, xs, ys).T
                    own = zip(atlas.place(tiling.role, tiling.theme), image, strict=True)
                    image = tuple(jnp.where(flags, new, old) for new, old in own)
                yield Quad(image[0] > 0, *image, *across, *down)  # type: ignore[call-arg]
            case Dots():
                dots = Shape(
                    brush.dot_spans(across, layer), brush.dot_spans(down, layer), layer.colour
                )
                yield _plain(dots)._replace(shown=brush.flags_of(scene, layer.tiles, xs, ys).T)
            case Pile():
                yield _bodies(layer, scene, atlas)
            case Bar():
                yield _plain(Shape(*brush.bar_spans(scene, layer), layer.colour))
            case Velocity():
                side = brush.VELOCITY_SQUARE
                for place, share in enumerate(layer.shares):
                    grey = (brush.velocity_shade(share).astype(jnp.int32),) * 3
                    yield _plain(Shape(Span(place * side, side), Span(0.0, side), grey))
            case _:
                yield from map(_plain, layer.shapes())


def _bodies(pile: Pile, scene: Scene, atlas: Atlas) -> Quad:
    found = placement.joined(
        [placement.place(g, pile.view or scene.view, atlas) for g in pile.groups]
    )
    order = jnp.argsort(found.order, stable=True)
    optional = found.angle, found.mirrored, found.opacity, *found.pieces
    rest = zip(optional, Quad._field_defaults.values(), strict=True)
    quad = Quad(found.alive, *found.image, *found.across, *found.down)[:8]
    columns: list[Array] = [own[order] for own in quad]
    return Quad(*columns, *(usual if own is None else own[order] for own, usual in rest))


def _plain(shape: Shape) -> Quad:
    red, green, blue = shape.colour
    kind, colour = ELLIPSE if shape.is_round else RECTANGLE, red | green << 8 | blue << 16
    quad = Quad(shape.opacity > 0, kind, colour, 0, *shape.across, *shape.down, shape.angle)
    return quad._replace(opacity=shape.opacity)
