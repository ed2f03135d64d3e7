"""A game of bodies. It gives its level, its rules, what its player sees, and its picture."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.errors import InputError
from iape.games.engine import bodies, mersenne, views
from iape.games.engine.bodies import Bodies
from iape.games.engine.brush import Brush, Look, velocity_squares
from iape.games.engine.camera import View
from iape.games.engine.dice import Dice, modulo
from iape.games.engine.game import Game, Mode
from iape.games.engine.images import load_atlas
from iape.games.engine.painting import to_rgb
from iape.games.engine.sight import Seen, Sight
from iape.games.engine.walking import RUNNING_SPEED, Tiles

PLAYER_HALF = np.float32(0.4)
STEP_NUMBERS = 1_000_000
FIRE = 9
COMPLETION_REWARD = 10.0


class State(NamedTuple):
    player: Bodies
    world: Any  # The game's own.
    decor: Any  # What is only drawn. None unless the agent sees pixels.
    look: Look
    twister: mersenne.Twister | None
    time: Array
    won: Array
    outputs: Array  # How many the level took.
    overflowed: Array


class Level(NamedTuple):
    player: Bodies
    world: Any
    decor: Any = None


class Turn(NamedTuple):
    """What a step came to. A win ends the episode too."""

    player: Bodies
    world: Any
    reward: Array
    lost: Any
    won: Array
    decor: Any = None
    overflowed: Any = False  # Whether a body that affects play found no slot.


class BodyGame(Game):
    backgrounds: ClassVar[Sequence[str]]
    sprites: ClassVar[Mapping[str, Sequence[str]]]  # By role.
    sight: ClassVar[Sight]
    option_defaults: ClassVar[Mapping[str, Any]] = {}
    has_places: ClassVar[bool] = False
    offset_shows: ClassVar[bool] = True
    jump_speed: float | None = None  # A game that has none paints no velocity.

    def __init__(
        self,
        mode: str = "easy",
        observation: str = "tiles",
        look: bool = True,
        paint_vel_info: bool = False,
        images: str | Path | None = None,
        actions: str = "all",
    ) -> None:
        super().__init__(mode, observation, look, paint_vel_info, images, None, actions)
        if paint_vel_info and self.jump_speed is None:
            name = type(self).__name__.lower()
            raise InputError(
                f"{name} has no --paint-vel-info on the device: procgen:{name} takes it"
            )
        if not self.has_places:
            self.num_places = None

    @staticmethod
    @abstractmethod
    def build(dice: Dice, player: Bodies, mode: Any) -> Level:
        """From the fifth output on. The player is where the first four put it."""

    @staticmethod
    @abstractmethod
    def play(state: State, action: Array, dice: Dice, mode: Any) -> Turn:
        """The time has grown already, and the dice are past the step's number."""

    @abstractmethod
    def seen(self, state: State) -> tuple[Sequence[Seen | Tiles], Sequence[Any]]:
        """What is in each of `plane_colours`, and the player's own state, from 0 to 1."""

    @abstractmethod
    def paint(self, state: State, brush: Brush) -> Array: ...

    def themes(self, state: State) -> Sequence[tuple[Array, int]]:
        """The rest of the look that every picture shows: each choice, and how many there are."""
        return []

    def view(self, state: State) -> View:
        mode = self.mode
        if mode.view < mode.side:
            return View(state.player.x, state.player.y, mode.view)
        return View(np.float32(mode.side / 2), np.float32(mode.side / 2), mode.view)

    def start(self, level: Array) -> State:
        state = _start(type(self), self.mode, level)
        return state if self.observation == "pixels" else state._replace(decor=None)

    def advance(self, state: State, action: Array) -> tuple[State, Array, Array]:
        return _advance(type(self), self.mode, state, action)

    def is_wrong(self, state: State) -> Array:
        return state.overflowed | (state.outputs > self.mode.outputs)

    def succeeded(self, state: State, total_reward: Any) -> Array:
        return state.won

    def tiles(self, state: State) -> tuple[Array, Array]:
        sources, own = self.seen(state)
        planes = self.sight.planes(sources, state.player, self.view(state), state.time)
        choices = [(state.look.background, len(self.backgrounds)), *self.themes(state)]
        look = [np.arange(count) == choice for choice, count in choices]
        look += [state.look.offset] if self.offset_shows else []
        return planes, views.as_vector([*own, *(look if self.look else [])])

    def drawn_player(self, observation: np.ndarray) -> tuple[float, float, float, float]:
        column, row = self.sight.centre()
        return column + 0.2, row + 0.2, 0.6, 0.6

    def load_painter(self, folder: Path) -> tuple[Any, Any]:
        backgrounds = load_atlas(folder, (("background", tuple(self.backgrounds)),))
        sprites = load_atlas(folder, tuple((r, tuple(names)) for r, names in self.sprites.items()))
        atlases, texels = zip(backgrounds, sprites, strict=True)
        return atlases, texels

    def pixels(self, painter: Any, backgrounds: Any, state: State) -> Array:
        brush = Brush(self.view(state), self.mode.size, state.look, painter, backgrounds)
        canvas, player = self.paint(state, brush), state.player
        if self.paint_vel_info:
            shares = player.vx / RUNNING_SPEED, player.vy / self.jump_speed
            canvas = velocity_squares(canvas, shares)
        return to_rgb(canvas)

    def player_tile(self, state: State) -> tuple[Array, Array]:
        x, y = (
            jnp.clip(place.astype(jnp.int32), 0, length - 1)
            for place, length in zip(state.player[:2], self.mode.size, strict=True)
        )
        return x, y


def step_number(dice: Dice) -> Array:
    return modulo(dice.outputs[0], STEP_NUMBERS)


@partial(jax.jit, static_argnums=(0, 1))
def _start(game: type[BodyGame], mode: Mode, level: Array) -> State:
    words = mersenne.first_words(level, mode.outputs)
    dice = Dice(mersenne.temper(words[mersenne.WORDS :]))
    offset, background = dice.fraction(), dice.pick(len(game.backgrounds))
    x, y = (dice.fraction() * (length - 2 * PLAYER_HALF) + PLAYER_HALF for length in mode.size)
    built = game.build(dice, bodies.make(x, y, PLAYER_HALF, vx=0, vy=0), mode)
    twister = mersenne.running_on(words, dice.cursor) if mode.step_outputs else None
    no = jnp.bool_(False)
    return State(*built, Look(background, offset), twister, jnp.int32(0), no, dice.cursor, no)


@partial(jax.jit, static_argnums=(0, 1))
def _advance(
    game: type[BodyGame], mode: Mode, state: State, action: Array
) -> tuple[State, Array, Array]:
    state, twister = state._replace(time=state.time + 1), state.twister
    words = twister.upcoming(mode.step_outputs) if twister else jnp.zeros(1, jnp.uint32)
    dice = Dice(mersenne.temper(words), 1)
    turn = game.play(state, action, dice, mode)
    state = state._replace(
        player=turn.player,
        world=turn.world,
        decor=turn.decor,
        twister=twister.after(words, dice.cursor) if twister else None,
        won=turn.won,
        overflowed=state.overflowed | turn.overflowed,
    )
    gone = ~turn.player.within(mode.size).alive
    done = turn.won | turn.lost | gone | (state.time >= mode.time_limit)
    return state, turn.reward.astype(jnp.float32), done
