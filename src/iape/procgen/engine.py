"""A vector of games that each go from level to level as one of Procgen's engines does."""

import functools
from collections.abc import Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.environment import MAX_LEVEL
from iape.errors import RunError
from iape.jax_settings import usual_jax
from iape.procgen.options import GameOptions, Options, make_game

WAIT, GIVE_UP = 4, -1
SEQUENCE_STRIDE = 997


class Slot(NamedTuple):
    """All that one game is. It also stands for rows of them."""

    state: Any
    level: Any
    upcoming: Any  # The level that its generator gives next. It has been drawn already.
    is_sequential: Any
    # Of the last step.
    reward: Any
    first: Any
    previous_level: Any
    won: Any


class Seen(NamedTuple):
    frames: Any
    reward: Any
    first: Any
    level: Any
    previous_level: Any
    won: Any


class Saved(NamedTuple):
    options: Options
    generator: np.random.RandomState
    slot: Slot


class Engine:
    """Games of the same options form a group, which is one set of rows on the device."""

    def __init__(self, games: Sequence[Saved], images: Any) -> None:
        self.options = [game.options for game in games]
        self._generators, self._images = [game.generator for game in games], images
        self._members = {
            own: np.flatnonzero([options.game == own for options in self.options])
            for own in dict.fromkeys(options.game for options in self.options)
        }
        self._games = tuple(make_game(own, images) for own in self._members)
        self._tables = [_on_device(game) for game in self._games]
        self._order = np.argsort(np.concatenate([*self._members.values()]))
        self._upcoming = np.array([game.slot.upcoming for game in games], np.int32)
        self._slots = [
            jax.tree.map(lambda *rows: np.stack(rows), *(games[n].slot for n in members.tolist()))
            for members in self._members.values()
        ]
        self._call(np.full(len(games), WAIT, np.int32), is_step=False)

    @staticmethod
    @usual_jax()
    def new(options: Sequence[Options], seed: int, images: Any) -> "Engine":
        seeds = _outputs(np.random.RandomState(seed % 2**32), len(options))
        games, no = [], np.bool_(False)
        for own, generator in zip(options, map(np.random.RandomState, seeds), strict=True):
            level, upcoming = _draw(own, generator), _draw(own, generator)
            state = jax.device_get(_begin(make_game(own.game, images), level))
            rest = np.bool_(own.use_sequential_levels), np.float32(0), ~no, np.int32(0), no
            games.append(Saved(own, generator, Slot(state, level, upcoming, *rest)))
        return Engine(games, images)

    def step(self, actions: np.ndarray) -> None:
        self._call(actions, is_step=True)
        for index in np.flatnonzero(self.seen.first):
            self._upcoming[index] = _draw(self.options[index], self._generators[index])
        if (broken := np.isnan(self.seen.reward)).any():
            level = self.seen.previous_level[broken][0]
            raise RunError(f"on level {level}, the episode has passed a bound of this port's")

    def saved(self) -> list[Saved]:
        groups = zip(jax.device_get(self._slots), self._members.values(), strict=True)
        rows = [jax.tree.map(itemgetter(n), own) for own, all_ in groups for n in range(len(all_))]
        slots = (
            rows[n]._replace(upcoming=up) for n, up in zip(self._order, self._upcoming, strict=True)
        )
        return [*map(Saved, self.options, self._generators, slots)]

    def large_pictures(self) -> list[np.ndarray]:
        return [make_game(o.game, self._images).render(slot.state) for o, _, slot in self.saved()]

    @usual_jax()
    def _call(self, actions: np.ndarray, is_step: bool) -> None:
        given = [np.stack([actions[own], self._upcoming[own]]) for own in self._members.values()]
        self._slots, seen = _advance(self._games, self._tables, self._slots, given, is_step)
        parts = [Seen(*map(np.asarray, own)) for own in seen]
        joined = (np.concatenate(own)[self._order] for own in zip(*parts, strict=True))
        self.seen = Seen(*joined) if parts[1:] else parts[0]


def blank_slot(options: GameOptions, images: Any) -> Slot:
    """The shapes and types of a slot of that game."""
    with usual_jax():
        state = jax.eval_shape(functools.partial(_begin, make_game(options, images)), np.int32(0))
    whole, flag, real = (jax.ShapeDtypeStruct((), kind) for kind in (np.int32, bool, np.float32))
    return Slot(state, whole, whole, flag, real, flag, whole, flag)


def _outputs(generator: np.random.RandomState, count: int) -> np.ndarray:
    """NumPy's first generator is Procgen's Twister, and is seeded as it is."""
    return generator.randint(2**32, size=count, dtype=np.uint32)


def _draw(options: Options, generator: np.random.RandomState) -> np.int32:
    output, count = int(_outputs(generator, 1)[0]), options.num_levels
    return np.int32(options.start_level + output % count if count else output % (MAX_LEVEL + 1))


@functools.lru_cache(maxsize=16)
def _on_device(game: Any) -> Any:
    return jax.device_put(game.tables())


@functools.partial(jax.jit, static_argnums=0)
def _begin(game: Any, level: Array) -> Any:
    return game.carried_over(game.start(level), None)


@functools.partial(jax.jit, static_argnums=0, donate_argnums=2)
def _advance(games: tuple[Any, ...], tables: Any, groups: Any, given: Any, is_step: Array) -> Any:
    """Without `is_step` it only draws, so that one program serves for both."""
    groups, seen = list(groups), []
    for index, (game, own, (actions, upcoming)) in enumerate(
        zip(games, tables, given, strict=True)
    ):
        step = functools.partial(_step, game, actions, upcoming)
        groups[index] = slots = jax.lax.cond(is_step, step, lambda slots: slots, groups[index])
        frames = jax.vmap(game.with_tables(own).observe)(slots.state)
        seen.append(Seen(frames, slots.reward, slots.first, slots.level, *slots[-2:]))
    return groups, seen


def _step(game: Any, actions: Array, upcoming: Array, slots: Slot) -> Slot:
    gives_up = actions == GIVE_UP
    states, rewards, ended = jax.vmap(game.step)(slots.state, jnp.where(gives_up, WAIT, actions))
    won, ended = jax.vmap(game.succeeded)(states, rewards), ended | gives_up
    goes_on = won & slots.is_sequential
    levels = jnp.where(goes_on, slots.level + SEQUENCE_STRIDE, upcoming)

    def restart(carry: tuple[Any, Array]) -> tuple[Any, Array]:
        """One at a time, since a level costs far more than a step, and few games need one."""
        states, waiting = carry
        row = waiting.argmax()
        fresh = game.carried_over(game.start(levels[row]), jax.tree.map(itemgetter(row), states))
        states = jax.tree.map(lambda rows, own: rows.at[row].set(own), states, fresh)
        return states, waiting.at[row].set(False)

    states, _ = jax.lax.while_loop(lambda carry: carry[1].any(), restart, (states, ended))
    levels, first = jnp.where(ended, levels, slots.level), ended & ~goes_on
    return Slot(states, levels, upcoming, slots.is_sequential, rewards, first, slots.level, won)
