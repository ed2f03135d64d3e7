"""What every game is to the rest of the package: its options, and what it answers for itself."""

import copy
import functools
import hashlib
import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.environment import Environment, Facts, check_action, check_level
from iape.errors import InputError, choose
from iape.games.engine import images as assets
from iape.games.engine import views
from iape.games.engine.painting import PIXELS
from iape.jax_settings import usual_jax
from iape.observations import ObservationSpec

NUM_ACTIONS = 15
PIXEL_SPEC = ObservationSpec((PIXELS, PIXELS, 3), "uint8", (PIXELS, PIXELS, 3))
PUSH_NAMES: tuple[str, ...] = ("down-left", "left", "up-left", "down", "wait", "up")
PUSH_NAMES += ("down-right", "right", "up-right")
MIN_WINDOW = 3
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

    @property
    def size(self) -> tuple[int, int]:
        return self.side, self.height or self.side


class Game(Environment):
    """`look=False` hides the level's look from tiles. `images` is a folder of Procgen's assets."""

    modes: ClassVar[Mapping[str, Mode]]
    observations: ClassVar[tuple[str, ...]] = ("tiles", "pixels")
    distinct_actions: ClassVar[tuple[int, ...]]
    buttons: ClassVar[tuple[str, ...]] = ()  # The names of the actions after the nine pushes.
    plane_colours: ClassVar[Mapping[str, tuple[int, int, int]]]
    option_defaults: ClassVar[Mapping[str, Any]]  # The window, if it has one.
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
        window: int | None = None,
        actions: str = "all",
    ) -> None:
        name, usual_window = type(self).__name__.lower(), self.option_defaults.get("window")
        self.mode_name = choose(f"for {name}, --mode", mode, self.modes)
        self.mode = self.modes[self.mode_name]
        self.observation = choose(f"for {name}, --observation", observation, self.observations)
        self.look, self.paint_vel_info = look, paint_vel_info
        self.window: Any = usual_window if window is None else window
        self._actions = action_set(name, actions, self.distinct_actions)
        self.num_actions, self.num_places = len(self._actions), math.prod(self.mode.size)
        self._images, self._painter, self._backgrounds = images, None, None
        widest = 2 * self.mode.side - 1
        if usual_window and self.window not in range(MIN_WINDOW, widest + 1, 2):
            raise InputError(
                f"--env.window {window} must be an odd number from {MIN_WINDOW} to {widest} "
                f"for {name} in {self.mode_name} mode"
            )
        if self.observation != "pixels":
            if paint_vel_info:
                raise InputError(
                    "--paint-vel-info needs --observation pixels; tiles hold the velocity"
                )
            picture, rest = jax.eval_shape(lambda: self.tiles(self.reset(jnp.int32(0))))
            self.spec = ObservationSpec((picture.size + rest.size,), "uint8", picture.shape)
        elif not look or self.window != usual_window:
            given = f"--env.window {window}" if look else "--no-look"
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
    def load_painter(self, folder: Path) -> tuple[Any, Any]:
        """What `pixels` needs: the small tables, and the backgrounds, which are passed to jit."""

    @abstractmethod
    def pixels(self, painter: Any, backgrounds: Any, state: Any) -> Array:
        """Procgen's picture."""

    @abstractmethod
    def player_tile(self, state: Any) -> tuple[Array, Array]:
        """Its x and y."""

    def layout(self, state: Any) -> Any:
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
    def reset(self, level: Any) -> Any:
        check_level(level)
        return self.start(jnp.asarray(level, jnp.int32))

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
        if self._painter is not None:
            return self.pixels(self._painter, self._backgrounds, state)
        picture, rest = self.tiles(state)
        return jnp.concatenate([picture.ravel(), rest])

    def player_place(self, state: Any) -> Array:
        x, y = self.player_tile(state)
        return y * self.mode.side + x

    def tables(self) -> Any:
        return self._backgrounds

    def with_tables(self, tables: Any) -> "Game":
        twin = copy.copy(self)
        twin._backgrounds = tables
        return twin

    def in_pixels(self) -> "Game":
        twin = copy.copy(self)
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
        if type(self).layout is Game.layout:
            return None
        found = []
        for start in range(0, len(levels), FINGERPRINTED_AT_ONCE):
            batch = levels[start : start + FINGERPRINTED_AT_ONCE]
            parts = self._layouts(np.resize(batch, FINGERPRINTED_AT_ONCE).astype(np.int32))
            rows = np.column_stack([np.reshape(p, (len(p), -1)) for p in jax.tree.leaves(parts)])
            found += [
                hashlib.blake2b(r.tobytes(), digest_size=16).digest() for r in rows[: len(batch)]
            ]
        return found

    @functools.cached_property
    def _layouts(self) -> Any:
        return jax.jit(jax.vmap(lambda level: self.layout(self.reset(level))))

    def _show_pixels(self) -> None:
        self._painter, self._backgrounds = self.load_painter(assets.find_folder(self._images))
        self.observation, self.spec = "pixels", PIXEL_SPEC


def action_set(game: str, name: str, distinct: Any) -> np.ndarray:
    """Procgen's action for each of the agent's."""
    sets = {"all": range(NUM_ACTIONS), "distinct": distinct}
    return np.array(sets[choose(f"for {game}, --env.actions", name, sets)], np.int32)
