"""What every game is to the rest of the package: its options, and what it answers for itself."""

import functools
import hashlib
import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.environment import MAX_LEVEL, Facts, check_action, check_level
from iape.errors import InputError, choose
from iape.games.engine import views
from iape.games.engine.drawn import Drawn
from iape.games.engine.mode import Mode, with_one_theme
from iape.games.engine.scene import Look
from iape.jax_settings import usual_jax
from iape.observations import ObservationSpec
from iape.parts.typed import read_count

NUM_ACTIONS = 15
PUSH_NAMES: tuple[str, ...] = ("down-left", "left", "up-left", "down", "wait", "up")
PUSH_NAMES += ("down-right", "right", "up-right")
MIN_WINDOW = 3
LEVELS = MAX_LEVEL + 1
FINGERPRINTED_AT_ONCE = 256


class Game(Drawn):
    """docs/games.md gives the options. `images` is a folder of Procgen's assets."""

    modes: ClassVar[Mapping[str, Mode]]
    observations: ClassVar[tuple[str, ...]] = ("tiles", "pixels")
    distinct_actions: ClassVar[tuple[int, ...]]
    buttons: ClassVar[tuple[str, ...]] = ()  # The names of the actions after the nine pushes.
    plane_colours: ClassVar[Mapping[str, tuple[int, int, int]]]
    option_defaults: ClassVar[Mapping[str, Any]] = {}  # Those that only some games have.
    themes_change_play: ClassVar[bool] = False
    keeps_themes: ClassVar[bool] = False  # Those that tiles show, even where they are restricted.
    may_be_uncentred: ClassVar[bool] = False
    # How that preset sees and plays the game, unless the agent sees pixels.
    quick: ClassVar[Mapping[str, Any]] = {"distinct_actions": True}
    setting_names: ClassVar[dict[str, str]] = {
        name: name for name in ("mode", "observation", "look", "paint_vel_info")
    }
    costly_levels = True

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
            self.mode = with_one_theme(self.mode)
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
    def with_look(self, state: Any, other: Any) -> Any:
        """A start state, with all that is only drawn taken from another."""

    @abstractmethod
    def player_tile(self, state: Any) -> tuple[Array, Array]:
        """Its x and y."""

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
        if self.observation == "pixels":
            return self._painted(state)
        picture, rest = self.tiles(state)
        return jnp.concatenate([picture.ravel(), rest])

    def look_vector(self, look: Look, themes: Sequence[tuple[Array, int]] = ()) -> list[Any]:
        """For tiles: the background and each of the themes, one-hot. As in the picture, an option
        may hide them."""
        background = (np.arange(len(self.backgrounds)) == look.background) & self.use_backgrounds
        shown = self.keeps_themes or not self.restrict_themes
        return [background, *(np.arange(count) == theme * shown for theme, count in themes)]

    def player_place(self, state: Any) -> Array:
        x, y = self.player_tile(state)
        return y * self.mode.side + x

    def picture_for_people(self, observation: np.ndarray) -> np.ndarray:
        if self.observation == "pixels":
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

    def _use(self, options: Mapping[str, Any]) -> None:
        """For the options that only some games have."""

    def _begin(self, level: Array) -> Any:
        return self.start(level)


def action_set(game: str, name: str, distinct: Any) -> np.ndarray:
    """Procgen's action for each of the agent's."""
    sets = {"all": range(NUM_ACTIONS), "distinct": distinct}
    return np.array(sets[choose(f"for {game}, --env.actions", name, sets)], np.int32)
