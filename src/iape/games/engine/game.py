"""What every game is to the rest of the package: its options, and what it answers for itself."""

import copy
import dataclasses
import functools
import hashlib
import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.environment import MAX_LEVEL, Environment, Facts, check_action, check_level
from iape.errors import InputError, choose
from iape.games.engine import images as assets
from iape.games.engine import sharp, views
from iape.games.engine.brush import Brush, whole_world
from iape.games.engine.camera import View
from iape.games.engine.painting import PIXELS
from iape.games.engine.scene import Background, Bar, Layer, Look, Overlay, Pile, Scene, Velocity
from iape.jax_settings import usual_jax
from iape.observations import ObservationSpec
from iape.parts.typed import read_count

NUM_ACTIONS = 15
PIXEL_SPEC = ObservationSpec((PIXELS, PIXELS, 3), "uint8", (PIXELS, PIXELS, 3))
PUSH_NAMES: tuple[str, ...] = ("down-left", "left", "up-left", "down", "wait", "up")
PUSH_NAMES += ("down-right", "right", "up-right")
MIN_WINDOW, MAX_PICTURE = 3, 4096
LEVELS = MAX_LEVEL + 1
FINGERPRINTED_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Mode:
    """A game with more to say of its modes adds fields."""

    side: int  # The world's width, in tiles.
    view: int  # Tiles across the picture. If it is less than the side, the camera follows.
    outputs: int  # The most outputs of the Twister that a level uses.
    blind_policy: Mapping[int, float]  # The best known: the odds of each of Procgen's actions.
    score_range: tuple[float, float] | None = None  # From openai/train-procgen (MIT).
    _: KW_ONLY
    height: int | None = None  # If the world is not square.
    time_limit: int = 1000
    step_outputs: int = 0  # The most that a step uses, if any of them affects play.
    one_theme: bool = False  # Whether every box has the shape of its first theme's image.

    @property
    def size(self) -> tuple[int, int]:
        return self.side, self.height or self.side

    def shape_of(self, theme: Any) -> Any:
        """The theme whose image gives a body of that theme its box."""
        return 0 * theme if self.one_theme else theme


class Game(Environment):
    """docs/games.md gives the options. `images` is a folder of Procgen's assets."""

    modes: ClassVar[Mapping[str, Mode]]
    observations: ClassVar[tuple[str, ...]] = ("tiles", "pixels")
    distinct_actions: ClassVar[tuple[int, ...]]
    buttons: ClassVar[tuple[str, ...]] = ()  # The names of the actions after the nine pushes.
    plane_colours: ClassVar[Mapping[str, tuple[int, int, int]]]
    backgrounds: ClassVar[Sequence[str]]
    sprites: ClassVar[Mapping[str, Sequence[assets.Sprite]]]  # By role.
    option_defaults: ClassVar[Mapping[str, Any]] = {}  # Those that only some games have.
    themes_change_play: ClassVar[bool] = False
    keeps_themes: ClassVar[bool] = False  # Those that tiles show, even where they are restricted.
    may_be_uncentred: ClassVar[bool] = False
    # How that preset sees and plays the game, unless the agent sees pixels.
    quick: ClassVar[Mapping[str, Any]] = {"distinct_actions": True}
    setting_names: ClassVar[dict[str, str]] = {
        name: name for name in ("mode", "observation", "look", "paint_vel_info")
    }
    costly_levels, keeps_decor = True, False

    @usual_jax()
    def __init__(
        self,
        mode: str = "easy",
        observation: str = "tiles",
        look: bool = True,
        paint_vel_info: bool = False,
        images: str | Path | None = None,
        actions: str = "all",
        use_backgrounds: bool = True,
        restrict_themes: bool = False,
        use_monochrome_assets: bool = False,
        center_agent: bool = True,
        look_shift: int = 0,
        **own: Any,
    ) -> None:
        self.name = name = type(self).__name__.lower()
        own = {**self.option_defaults, **own}
        self.mode_name = choose(f"for {name}, --mode", mode, self.modes)
        self.mode = self.modes[self.mode_name]
        if restrict_themes and self.themes_change_play:
            self.mode = _with_one_theme(self.mode)
        self.observation = choose(f"for {name}, --observation", observation, self.observations)
        self.look, self.paint_vel_info = look, paint_vel_info
        self.use_backgrounds, self.restrict_themes = use_backgrounds, restrict_themes
        self.use_monochrome_assets = use_monochrome_assets
        self.center_agent = center_agent or not self.may_be_uncentred
        self.look_shift = read_count("--env.look_shift", look_shift, -MAX_LEVEL, MAX_LEVEL)
        self.window: Any = own.get("window")
        self._actions = action_set(name, actions, self.distinct_actions)
        self.num_actions, self.num_places = len(self._actions), math.prod(self.mode.size)
        self._images = images
        self._tables: Any = None
        self._painter: Any = None
        self._use(own)
        widest = 2 * self.mode.side - 1
        if "window" in own and self.window not in range(MIN_WINDOW, widest + 1, 2):
            raise InputError(
                f"--env.window {self.window} must be an odd number from {MIN_WINDOW} to {widest} "
                f"for {name} in {self.mode_name} mode"
            )
        if self.observation != "pixels":
            if paint_vel_info:
                raise InputError(
                    "--paint-vel-info needs --observation pixels; tiles hold the velocity"
                )
            picture, rest = jax.eval_shape(lambda: self.tiles(self.start(jnp.int32(0))))
            self.spec = ObservationSpec((picture.size + rest.size,), "uint8", picture.shape)
        elif not look or self.window != self.option_defaults.get("window"):
            given = f"--env.window {self.window}" if look else "--no-look"
            raise InputError(f"{given} needs --observation tiles; pixels are Procgen's own picture")
        else:
            self._show_pixels()

    @abstractmethod
    def start(self, level: Array) -> Any:
        """The start state of a level."""

    @abstractmethod
    def advance(self, state: Any, action: Array) -> tuple[Any, Array, Array]:
        """A step, with one of Procgen's 15 actions."""

    @abstractmethod
    def tiles(self, state: Any) -> tuple[Array, Array]:
        """uint8 planes [rows, columns, planes] around the player, top row first, and all else."""

    @abstractmethod
    def layers(self, state: Any, view: View) -> Sequence[Layer]:
        """What its picture shows."""

    @abstractmethod
    def view(self, state: Any) -> View:
        """Of its usual camera."""

    @abstractmethod
    def backdrop(self, state: Any) -> Look: ...

    @abstractmethod
    def with_look(self, state: Any, other: Any) -> Any:
        """A start state, with all that is only drawn taken from another."""

    @abstractmethod
    def player_tile(self, state: Any) -> tuple[Array, Array]:
        """Its x and y."""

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

    def carried_over(self, state: Any, ended: Any) -> Any:
        """A start state, as Procgen has it in an engine whose last episode came to `ended`.

        With None, the engine is new.
        """
        return state

    def identity(self, state: Any) -> Any:
        """Arrays that are equal for start states that are the same to play, if it has any."""
        return None

    def is_wrong(self, state: Any) -> Array | bool:
        """Whether the episode has passed a bound of ours, and so is not Procgen's."""
        return state.level.outputs > self.mode.outputs

    @classmethod
    def facts(cls, mode: str) -> Facts:
        name, known = cls.__name__.lower(), cls.modes.get(mode)
        return Facts(name, known.score_range if known else None)

    @classmethod
    def action_name(cls, action: int) -> str:
        names = (*PUSH_NAMES, *cls.buttons)
        return names[action] if action < len(names) else f"key {action}"

    @property
    def blind_policy(self) -> np.ndarray:
        """The best known policy that sees nothing: the chance of each of its actions."""
        odds = np.array([self.mode.blind_policy.get(action, 0) for action in self._actions])
        return odds / odds.sum()

    @usual_jax()
    def reset(self, level: Any, look: Any = None) -> Any:
        """The start state of a level. With `look`, it looks like that other level."""
        check_level(level)
        level = jnp.asarray(level, jnp.int32)
        if look is not None:
            check_level(look)
        elif self.look_shift:
            look = self.look_of(level)
        state = self._begin(level)
        if look is None:
            return state
        return self.with_look(state, self._begin(jnp.asarray(look, jnp.int32)))

    def look_of(self, level: Array) -> Array:
        """The level that a level looks like, unless `reset` is told another."""
        return ((level.astype(jnp.uint32) + self.look_shift % LEVELS) % LEVELS).astype(jnp.int32)

    @usual_jax()
    def step(self, state: Any, action: Any) -> tuple[Any, Array, Array]:
        check_action(action, self.num_actions)
        if self.num_actions < NUM_ACTIONS:
            action = jnp.asarray(self._actions)[action]
        state, reward, done = self.advance(state, jnp.asarray(action, jnp.int32))
        # Compiled code cannot raise. NaN stops the run.
        return state, jnp.where(self.is_wrong(state), jnp.nan, reward), done

    @usual_jax()
    def observe(self, state: Any) -> Array:
        if isinstance(self._painter, assets.Atlas):
            return Brush(self.scene(state), self._painter, self._tables).picture()
        if self._painter is not None:
            return self._painter(self._tables, state)
        picture, rest = self.tiles(state)
        return jnp.concatenate([picture.ravel(), rest])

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

    def look_vector(self, look: Look, themes: Sequence[tuple[Array, int]] = ()) -> list[Any]:
        """For tiles: the background and each of the themes, one-hot. As in the picture, an option
        may hide them."""
        background = (np.arange(len(self.backgrounds)) == look.background) & self.use_backgrounds
        shown = self.keeps_themes or not self.restrict_themes
        return [background, *(np.arange(count) == theme * shown for theme, count in themes)]

    def player_place(self, state: Any) -> Array:
        x, y = self.player_tile(state)
        return y * self.mode.side + x

    def tables(self) -> Any:
        return self._tables

    def with_tables(self, tables: Any) -> "Game":
        twin = copy.copy(self)
        twin._tables = tables
        return twin

    def keeping_all(self) -> "Game":
        """The same game, whose states also hold all that is only drawn."""
        twin = copy.copy(self)
        twin.keeps_decor = True
        return twin

    @usual_jax()
    def in_pixels(self) -> "Game":
        twin = copy.copy(self)
        vars(twin).pop("_sharp", None)
        twin._show_pixels()
        return twin

    def picture_for_people(self, observation: np.ndarray) -> np.ndarray:
        if self._painter is not None:
            return observation
        planes = np.asarray(self.spec.split(observation[None])[0][0])
        return views.draw(planes, self.plane_colours.values(), self.drawn_player(observation))

    def drawn_player(self, observation: np.ndarray) -> tuple[float, float, float, float]:
        """Its left, top, width and height in the planes, in tiles."""
        return self.window // 2 + 0.2, self.window // 2 + 0.2, 0.6, 0.6

    def fingerprints(self, levels: np.ndarray) -> list[bytes] | None:
        if type(self).identity is Game.identity:
            return None
        found = []
        for start in range(0, len(levels), FINGERPRINTED_AT_ONCE):
            batch = levels[start : start + FINGERPRINTED_AT_ONCE]
            parts = self._identities(np.resize(batch, FINGERPRINTED_AT_ONCE).astype(np.int32))
            rows = np.column_stack([np.reshape(p, (len(p), -1)) for p in jax.tree.leaves(parts)])
            found += [
                hashlib.blake2b(r.tobytes(), digest_size=16).digest() for r in rows[: len(batch)]
            ]
        return found

    @functools.cached_property
    def _identities(self) -> Any:
        return jax.jit(jax.vmap(lambda level: self.identity(self.reset(level))))

    @functools.cached_property
    def _sharp(self) -> tuple[Any, sharp.Easel]:
        atlas, texels = self._atlas()
        return jax.jit(lambda state: sharp.sketch(self.scene(state), atlas)), sharp.Easel(texels)

    def _fixed_view(self) -> View | None:
        width, height = self.mode.size
        if self.center_agent and self.mode.view < max(width, height):
            return None
        return View(np.float32(width / 2), np.float32(height / 2), max(width, height))

    def _use(self, options: Mapping[str, Any]) -> None:
        """For the options that only some games have."""

    def _begin(self, level: Array) -> Any:
        return self.start(level)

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


@functools.cache  # Compiled code knows a mode by its identity.
def _with_one_theme(mode: Mode) -> Mode:
    return dataclasses.replace(mode, one_theme=True)


def action_set(game: str, name: str, distinct: Any) -> np.ndarray:
    """Procgen's action for each of the agent's."""
    sets = {"all": range(NUM_ACTIONS), "distinct": distinct}
    return np.array(sets[choose(f"for {game}, --env.actions", name, sets)], np.int32)
