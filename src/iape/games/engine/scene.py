"""What a picture shows, from back to front. A game lists it, and any renderer draws it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from jax import Array

from iape.games.engine.bodies import Bodies
from iape.games.engine.camera import Span, View
from iape.games.engine.painting import PIXELS
from iape.games.engine.walking import Tiles

TURNED = 1.42  # How much further a square reaches at the worst angle.
SCREEN = View(PIXELS / 2, PIXELS / 2, PIXELS)  # A tile is a pixel, and y runs up.
Colour = tuple[int, int, int]


class Look(NamedTuple):
    """It tells levels apart and does not affect play."""

    background: Array
    offset: Array


class Background(NamedTuple):
    """By default it is as high as the world, and slides by the look's offset."""

    spans: tuple[Span, Span] | None = None
    pieces: tuple[Any, Any] = (None, None)  # How often the image is repeated, across and down.


class Tiling(NamedTuple):
    tiles: Tiles
    role: str
    theme: Any = None


class Grid(NamedTuple):
    """Where two tilings have the same tile, the later one has it."""

    tilings: Sequence[Tiling]


class Dots(NamedTuple):
    """A plain square in the middle of each of the tiles, of that share of its side."""

    tiles: Tiles
    share: float
    colour: Colour


class Sprites(NamedTuple):
    """Bodies to draw: by layer, then by serial, and else in the order given."""

    bodies: Bodies
    role: str  # A body's theme chooses among its images.
    reach: Any  # The most tiles from a centre to the edge of what is drawn, or that on each axis.
    layer: Any = 0
    opacity: Any = None
    pieces: tuple[Any, Any] = (None, None)

    def plain(self) -> "Sprites":
        """As monochrome draws them: each fills its own box."""
        reach = max(self.reach) if isinstance(self.reach, tuple) else self.reach
        return Sprites(
            self.bodies._replace(angle=None, mirrored=None), self.role, reach, self.layer
        )


class Pile(NamedTuple):
    groups: Sequence[Sprites]
    depth: int = 4  # An accelerator draws at most so many bodies on one pixel.
    view: View | None = None  # If it is not the scene's.


class Bar(NamedTuple):
    box: tuple[Any, ...]  # Its left, top, width and height on the screen, in tiles.
    colour: Colour


class Velocity(NamedTuple):
    """Procgen's `paint_vel_info`: vx and vy as shares of their usual greatest."""

    shares: tuple[Any, Any]


class Shape(NamedTuple):
    """A plain rectangle or ellipse of the large picture, in the small one's pixels."""

    across: Span
    down: Span
    colour: tuple[Any, ...]
    angle: Any = 0
    opacity: Any = 1
    is_round: bool = False


class Overlay(NamedTuple):
    """What a game paints by itself: on the small picture's canvas, and for the large one."""

    paint: Callable[[Array], Array]
    shapes: Callable[[], Sequence[Shape]]


Layer = Background | Grid | Dots | Pile | Bar | Velocity | Overlay


class Scene(NamedTuple):
    view: View
    size: tuple[int, int]  # Of the world.
    look: Look
    layers: Sequence[Layer]
    shows_outside: bool  # Only a camera that follows draws the tiles outside the world.
