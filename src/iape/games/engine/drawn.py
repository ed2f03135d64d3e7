"""How a game's state becomes a picture: Procgen's 64 pixels, or a sharp one for people."""

import copy
import functools
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import jax
import numpy as np
from jax import Array

from iape.environment import Environment
from iape.games.engine import images as assets
from iape.games.engine import sharp
from iape.games.engine.brush import Brush, whole_world
from iape.games.engine.camera import View
from iape.games.engine.mode import Mode
from iape.games.engine.painting import PIXELS
from iape.games.engine.scene import Background, Bar, Layer, Look, Overlay, Pile, Scene, Velocity
from iape.jax_settings import usual_jax
from iape.observations import ObservationSpec
from iape.parts.typed import read_count

PIXEL_SPEC = ObservationSpec((PIXELS, PIXELS, 3), "uint8", (PIXELS, PIXELS, 3))
MAX_PICTURE = 4096


class Drawn(Environment):
    backgrounds: ClassVar[Sequence[str]]
    sprites: ClassVar[Mapping[str, Sequence[assets.Sprite]]]  # By role.
    mode: Mode
    observation: str
    # Procgen's options for the picture.
    paint_vel_info: bool
    use_backgrounds: bool
    restrict_themes: bool
    use_monochrome_assets: bool
    center_agent: bool
    keeps_decor = False
    _images: str | Path | None
    _tables: Any = None
    _painter: Any = None

    @abstractmethod
    def layers(self, state: Any, view: View) -> Sequence[Layer]:
        """What its picture shows."""

    @abstractmethod
    def view(self, state: Any) -> View:
        """Of its usual camera."""

    @abstractmethod
    def backdrop(self, state: Any) -> Look: ...

    def velocity(self, state: Any) -> tuple[Array, Array] | None:
        """As shares of its usual greatest, if Procgen can paint it."""
        return None

    def steady_background(self) -> assets.Steady | None:
        view = self._fixed_view()
        return view and assets.Steady(0, whole_world(view, self.mode.size)[1])

    def own_painter(self, folder: Path) -> tuple[Any, Any] | None:
        """If it has a quicker way to draw with the default options: a function from some tables
        and a state to the picture, and those tables."""
        return None

    @usual_jax()
    def render(self, state: Any, size: int = 512) -> np.ndarray:
        """The scene as uint8 [size, size, 3], drawn afresh from the full-size images."""
        size = read_count("the size of a picture", size, most=MAX_PICTURE)
        sketch, easel = self._sharp
        return easel.draw(jax.device_get(sketch(state)), size)

    def scene(self, state: Any) -> Scene:
        view, follows = self._fixed_view() or self.view(state), self._fixed_view() is None
        layers = list(self.layers(state, view))
        if not self.use_backgrounds:
            layers = [layer for layer in layers if not isinstance(layer, Background)]
        for index, pile in enumerate(layers):
            if isinstance(pile, Pile) and self.use_monochrome_assets:
                layers[index] = pile._replace(groups=[group.plain() for group in pile.groups])
            elif isinstance(pile, Pile) and not self.center_agent:  # More meet in a pixel.
                layers[index] = pile._replace(depth=pile.depth + 2)
        if self.paint_vel_info and (shares := self.velocity(state)) is not None:
            on_top = sum(isinstance(layer, Bar | Overlay) for layer in layers)
            layers.insert(len(layers) - on_top, Velocity(shares))
        return Scene(view, self.mode.size, self.backdrop(state), layers, follows)

    def tables(self) -> Any:
        return self._tables

    def with_tables(self, tables: Any) -> Self:
        twin = copy.copy(self)
        twin._tables = tables
        return twin

    def keeping_all(self) -> Self:
        """The same game, whose states also hold all that is only drawn."""
        twin = copy.copy(self)
        twin.keeps_decor = True
        return twin

    @usual_jax()
    def in_pixels(self) -> Self:
        twin = copy.copy(self)
        vars(twin).pop("_sharp", None)
        twin._show_pixels()
        return twin

    @functools.cached_property
    def _sharp(self) -> tuple[Any, sharp.Easel]:
        atlas, texels = self._atlas()
        return jax.jit(lambda state: sharp.sketch(self.scene(state), atlas)), sharp.Easel(texels)

    def _fixed_view(self) -> View | None:
        width, height = self.mode.size
        if self.center_agent and self.mode.view < max(width, height):
            return None
        return View(np.float32(width / 2), np.float32(height / 2), max(width, height))

    def _atlas(self, steady: assets.Steady | None = None) -> tuple[assets.Atlas, np.ndarray]:
        backgrounds = self.backgrounds if self.use_backgrounds else ()
        roles = tuple((role, tuple(sprites)) for role, sprites in self.sprites.items())
        style = self.restrict_themes, self.use_monochrome_assets, steady
        return assets.load_atlas(
            assets.find_folder(self._images), tuple(backgrounds), roles, *style
        )

    def _show_pixels(self) -> None:
        is_altered = self.restrict_themes or self.use_monochrome_assets
        is_usual = self.use_backgrounds and self.center_agent and not is_altered
        own = self.own_painter(assets.find_folder(self._images)) if is_usual else None
        self._painter, self._tables = own or self._atlas(self.steady_background())
        self.observation, self.spec, self.keeps_decor = "pixels", PIXEL_SPEC, True

    def _painted(self, state: Any) -> Array:
        if isinstance(self._painter, assets.Atlas):
            return Brush(self.scene(state), self._painter, self._tables).picture()
        return self._painter(self._tables, state)
