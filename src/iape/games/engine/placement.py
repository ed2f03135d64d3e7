"""Where a body's image lies on the screen, and which of its texels each pixel takes."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from iape.games.engine.camera import Span, View
from iape.games.engine.images import Atlas
from iape.games.engine.painting import scale
from iape.games.engine.scene import Sprites

LAYER = 2**26  # More than any serial.


class Placed(NamedTuple):
    """Of one body, or arrays of them. What none of them has is None."""

    alive: Any
    order: Any
    image: tuple[Any, Any, Any]  # Its first texel, its height and its width.
    across: Span
    down: Span
    angle: Any
    mirrored: Any
    opacity: Any
    pieces: tuple[Any, Any]

    def box(self) -> tuple[Array, Array, Array, Array]:
        """The first column that it can cover, the one past the last, and likewise the rows."""
        across, down = self.across, self.down
        if self.angle is not None:
            cosine, sine = map(jnp.abs, cosine_and_sine(self.angle))
            width = cosine * across.size + sine * down.size
            height = sine * across.size + cosine * down.size
            across = Span(across.start + (across.size - width) / 2, width)
            down = Span(down.start + (down.size - height) / 2, height)
        return *across.covered(), *down.covered()

    def upright(self, xs: Array, ys: Array) -> tuple[Array, Array]:
        """The image's column at each of xs, and its row at each of ys, if it is not turned."""
        rounded = True if self.opacity is None else self.opacity == 1
        return (
            self.across.texels(xs, self.image[2], rounded, self.pieces[0]),
            self.down.texels(ys, self.image[1], rounded, self.pieces[1]),
        )

    def texels(self, xs: Array, ys: Array, upright: tuple[Array, Array], turn: Any) -> Array:
        """The index of each pixel's texel, or 0. `turn` is the angle's cosine and sine."""
        (start, height, width), (column, row) = self.image, upright
        if self.angle is not None:
            (cosine, sine), across, down = turn, self.across, self.down
            right = xs + 0.5 - (across.start + across.size / 2)
            below = ys + 0.5 - (down.start + down.size / 2)
            turned = (
                width * (0.5 + (right * cosine + below * sine) / across.size),
                height * (0.5 + (below * cosine - right * sine) / down.size),
            )
            column, row = (
                jnp.where(self.angle == 0, own, jnp.ceil(place).astype(jnp.int32) - 1)
                for own, place in zip(upright, turned, strict=True)
            )
        covered = (column >= 0) & (column < width) & (row >= 0) & (row < height)
        if self.mirrored is not None:
            column = jnp.where(self.mirrored, width - 1 - column, column)
        return jnp.where(covered, start + row * width + column, 0)

    def turn(self) -> tuple[Array, Array] | None:
        return None if self.angle is None else cosine_and_sine(self.angle)


def place(group: Sprites, view: View, atlas: Atlas) -> Placed:
    """Arrays with one entry a body."""
    bodies = group.bodies.flat()
    image = jax.vmap(lambda theme: atlas.place(group.role, theme), axis_size=len(bodies.x))
    placed = Placed(
        bodies.alive,
        group.layer * LAYER + (0 if bodies.serial is None else bodies.serial),
        image(bodies.theme),
        view.across(bodies.x - bodies.half_width, 2 * bodies.half_width),
        view.down(bodies.y + bodies.half_height, 2 * bodies.half_height),
        bodies.angle,
        bodies.mirrored,
        None if group.opacity is None else jnp.ravel(group.opacity).astype(jnp.float32),
        group.pieces,
    )
    return jax.tree.map(lambda values: jnp.broadcast_to(values, bodies.x.shape), placed)


def joined(groups: list[Placed]) -> Placed:
    """In one row. Where only some have a property, the others get its usual value."""

    def column(values: list[Any], usual: Any) -> Array | None:
        if all(own is None for own in values):
            return None
        pairs = zip(values, groups, strict=True)
        return jnp.concatenate(
            [jnp.full(len(g.alive), usual) if v is None else v for v, g in pairs]
        )

    required = jax.tree.map(lambda *values: jnp.concatenate(values), *(g[:5] for g in groups))
    return Placed(  # type: ignore[call-arg]
        *required,
        column([group.angle for group in groups], 0.0),
        column([group.mirrored for group in groups], False),
        column([group.opacity for group in groups], 1.0),
        tuple(column([group.pieces[axis] for group in groups], 1) for axis in range(2)),
    )


def faded(colours: Array, opacity: Array) -> Array:
    return scale(colours, (256 * opacity).astype(jnp.uint32) * 255 // 256)


def cosine_and_sine(angle: Array) -> tuple[Array, Array]:
    """The engine's quarter turns are exact."""
    cosine, sine = (jnp.where(jnp.abs(v) < 1e-6, 0.0, v) for v in (jnp.cos(angle), jnp.sin(angle)))
    return cosine, sine
