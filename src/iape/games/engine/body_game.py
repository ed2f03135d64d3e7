"""A game of bodies. It gives its level, its rules, what its player sees, and its picture."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine import bodies, mersenne, views
from iape.games.engine.bodies import Bodies
from iape.games.engine.camera import View
from iape.games.engine.game import Game
from iape.games.engine.mode import Mode
from iape.games.engine.rng import Rng, modulo
from iape.games.engine.scene import Layer, Look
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
    sight: ClassVar[Sight]
    has_places: ClassVar[bool] = False
    offset_shows: ClassVar[bool] = True

    def _use(self, options: Mapping[str, Any]) -> None:
        self.num_places = self.num_places if self.has_places else None

    @staticmethod
    @abstractmethod
    def build(rng: Rng, player: Bodies, mode: Any) -> Level:
        """From the fifth output on. The player is where the first four put it."""

    @staticmethod
    @abstractmethod
    def play(state: State, action: Array, rng: Rng, mode: Any) -> Turn:
        """The time has grown already, and the rng is past the step's number."""

    @abstractmethod
    def seen(self, state: State) -> tuple[Sequence[Seen | Tiles], Sequence[Any]]:
        """What is in each of `plane_colours`, and the player's own state, from 0 to 1."""

    @abstractmethod
    def paint(self, state: State, view: View) -> Sequence[Layer]:
        """The state has its decor."""

    def themes(self, state: State) -> Sequence[tuple[Array, int]]:
        """The rest of the look that every picture shows: each choice, and how many there are."""
        return []

    def top_speeds(self) -> tuple[float, float] | None:
        """What the painted velocity is a share of, across and up."""
        return RUNNING_SPEED, RUNNING_SPEED

    def with_themes(self, state: State, other: State) -> State:
        """With those of the other's themes that change no box."""
        return state

    def view(self, state: State) -> View:
        mode = self.mode
        if mode.view < mode.side:
            return View(state.player.x, state.player.y, mode.view)
        return View(np.float32(mode.side / 2), np.float32(mode.side / 2), mode.view)

    def start(self, level: Array) -> State:
        state = _start(type(self), self.mode, level)
        return state if self.keeps_decor else state._replace(decor=None)

    def advance(self, state: State, action: Array) -> tuple[State, Array, Array]:
        return _advance(type(self), self.mode, state, action)

    def is_wrong(self, state: State) -> Array:
        return state.overflowed | (state.outputs > self.mode.outputs)

    def succeeded(self, state: State, total_reward: Any) -> Array:
        return state.won

    def tiles(self, state: State) -> tuple[Array, Array]:
        sources, own = self.seen(state)
        planes = self.sight.planes(sources, state.player, self.view(state), state.time)
        look = self.look_vector(state.look, self.themes(state))
        look += [state.look.offset * self.use_backgrounds] if self.offset_shows else []
        return planes, views.as_vector([*own, *(look if self.look else [])])

    def drawn_player(self, observation: np.ndarray) -> tuple[float, float, float, float]:
        column, row = self.sight.centre()
        return column + 0.2, row + 0.2, 0.6, 0.6

    def layers(self, state: State, view: View) -> Sequence[Layer]:
        if state.decor is None:  # On tiles, what is only drawn has not been kept.
            blank = jax.eval_shape(partial(_start, type(self), self.mode), jnp.int32(0)).decor
            state = state._replace(decor=jax.tree.map(jnp.zeros_like, blank))
        return self.paint(state, view)

    def backdrop(self, state: State) -> Look:
        return state.look

    def with_look(self, state: State, other: State) -> State:
        return self.with_themes(state._replace(look=other.look), other)

    def velocity(self, state: State) -> tuple[Array, Array] | None:
        top = self.top_speeds()
        return top and (state.player.vx / top[0], state.player.vy / top[1])

    def player_tile(self, state: State) -> tuple[Array, Array]:
        x, y = (
            jnp.clip(place.astype(jnp.int32), 0, length - 1)
            for place, length in zip(state.player[:2], self.mode.size, strict=True)
        )
        return x, y


def step_number(rng: Rng) -> Array:
    return modulo(rng.outputs[0], STEP_NUMBERS)


@partial(jax.jit, static_argnums=(0, 1))
def _start(game: type[BodyGame], mode: Mode, level: Array) -> State:
    words = mersenne.first_words(level, mode.outputs)
    rng = Rng(mersenne.temper(words[mersenne.WORDS :]))
    offset, background = rng.fraction(), rng.pick(len(game.backgrounds))
    x, y = (rng.fraction() * (length - 2 * PLAYER_HALF) + PLAYER_HALF for length in mode.size)
    built = game.build(rng, bodies.make(x, y, PLAYER_HALF, vx=0, vy=0), mode)
    twister = mersenne.running_on(words, rng.cursor) if mode.step_outputs else None
    no = jnp.bool_(False)
    return State(*built, Look(background, offset), twister, jnp.int32(0), no, rng.cursor, no)


@partial(jax.jit, static_argnums=(0, 1))
def _advance(
    game: type[BodyGame], mode: Mode, state: State, action: Array
) -> tuple[State, Array, Array]:
    state, twister = state._replace(time=state.time + 1), state.twister
    words = twister.upcoming(mode.step_outputs) if twister else jnp.zeros(1, jnp.uint32)
    rng = Rng(mersenne.temper(words), 1)
    turn = game.play(state, action, rng, mode)
    state = state._replace(
        player=turn.player,
        world=turn.world,
        decor=turn.decor,
        twister=twister.after(words, rng.cursor) if twister else None,
        won=turn.won,
        overflowed=state.overflowed | turn.overflowed,
    )
    gone = ~turn.player.within(mode.size).alive
    done = turn.won | turn.lost | gone | (state.time >= mode.time_limit)
    return state, turn.reward.astype(jnp.float32), done
