"""Many on-device games, each starting a new level as soon as its episode ends."""

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.environment import MAX_LEVEL, Environment, Levels, Outcome, check_actions, check_level
from iape.envs.stock import Stock, scan_from_stock
from iape.errors import InputError
from iape.jax_settings import usual_jax, usual_key
from iape.parts.source import describe
from iape.parts.typed import read_count

MAX_KEPT_BYTES = 256e6  # The most that the start states of a finite set may take.
LEAST_SEGMENT = 64  # Steps between the times when an accelerator waits for the host.
BUILT_AT_ONCE = 256
REFILLED_SHARE = 8  # A refill builds costly levels for one in this many games.


class BatchState(NamedTuple):
    """Every array has one row a game. A game's k-th level depends on its key and k alone."""

    states: Any
    levels: Array
    keys: Array
    episodes: Array
    visited: Array | None = None  # A bit for each place that the episode has been to.


class Reserve(NamedTuple):
    """Each game's next start state. It is only a cache: when it is filled changes no result."""

    states: Any
    levels: Array
    episodes: Array  # Which of the game's episodes it starts.


class Running(NamedTuple):
    """All that a batch carries from step to step."""

    games: BatchState
    reserve: Reserve
    returns: Array  # Of the episodes under way.
    stock: Stock | None = None


class Listed(NamedTuple):
    """The numbers of all the kept levels that each game could need in a rollout."""

    levels: Array  # [games, steps]
    episodes: Array  # [games]: the episode before the first of them.


class Tables(NamedTuple):
    own: Any  # The environment's.
    starts: Any


@dataclass(frozen=True, eq=False)
class DeviceBatch:
    """`probs`, where it is given, holds each level's chance of being drawn."""

    env: Environment
    size: int
    levels: Levels
    counts_places: bool = False
    stocks_up: bool = False  # For accelerators: a GPU asks the host whether a loop is to go on.
    shows_last: bool = False  # Whether to give `last_observations`, even with no truncation.
    starts: Any = None  # Every level's start state, if they are kept.
    numbers: np.ndarray | None = None  # Sorted. With these, `levels` are places among them.

    @usual_jax()
    def reset(self, key: Array) -> tuple[Running, Array]:
        """The state, and the first observations."""
        keys = jax.random.split(usual_key(key), self.size)
        episodes = jnp.zeros(self.size, jnp.int32)
        states, levels = self.start(keys, episodes, None)
        games = BatchState(states, levels, keys, episodes, self._places(states))
        # No two arrays are one, so that the state can be donated.
        running = jax.tree.map(jnp.copy, self.resume(games, jnp.zeros(self.size)))
        return running, jax.vmap(self.env.observe)(states)

    def resume(self, games: BatchState, returns: Array) -> Running:
        """With an empty reserve."""
        return Running(games, Reserve(games.states, games.levels, games.episodes), returns)

    def scan(
        self,
        body: Callable[..., Any],
        carry: Any,
        running: Running,
        steps: int,
        probs: Any = None,
    ) -> tuple[tuple[Any, Running], Any]:
        """As `lax.scan` of `body(step, (carry, running), time)`, which calls that step."""
        games, times = running.games, jnp.arange(steps)
        if probs is not None:  # What is in store was drawn with other chances.
            stock = jax.tree.map(jnp.zeros_like, running.stock)
            running = self.resume(games, running.returns)._replace(stock=stock)
        if self.segment(steps):
            return scan_from_stock(self, body, carry, running, times, probs)
        listed = None
        if self.stocks_up:
            draw = jax.vmap(jax.vmap(self.level_of, (None, 0, None)), (0, 0, None))
            levels = draw(games.keys, games.episodes[:, None] + 1 + times, probs)
            listed = Listed(levels, games.episodes)
        step = partial(self.step, probs=probs, stock=listed)
        return jax.lax.scan(partial(body, step), (carry, running), times)

    def segment(self, steps: int) -> int:
        """Its length, in a rollout of so many steps. 0 if there is no stock."""
        if not self.stocks_up or self.starts is not None:
            return 0
        return next((n for n in range(LEAST_SEGMENT, steps) if steps % n == 0), steps)

    def empty_stock(self, steps: int) -> Stock | None:
        if not (length := self.segment(steps)):
            return None
        shapes = jax.eval_shape(self.env.reset, np.int32(0))
        states = jax.tree.map(lambda s: jnp.zeros((self.size, length, *s.shape), s.dtype), shapes)
        counts = jnp.zeros(self.size, jnp.int32)
        return Stock(states, jnp.zeros((self.size, length), jnp.int32), counts, counts)

    @usual_jax()
    def step(
        self,
        running: Running,
        actions: Array,
        probs: Array | None = None,
        stock: Stock | Listed | None = None,
    ) -> tuple[Running, Outcome]:
        games, reserve, returns, _ = running
        actions = check_actions(actions, self.size, self.env.num_actions)
        moved, rewards, done = jax.vmap(self.env.step)(games.states, actions)
        if stock is None:
            # Under a vmap over seeds, a cond would run at every step, and a loop does not.
            reserve = jax.lax.while_loop(
                lambda reserve: jnp.any(done & (reserve.episodes == games.episodes)),
                lambda reserve: self._refill(games, reserve, done, probs),
                reserve,
            )
        following = reserve[:2] if stock is None else self._from_stock(games, stock)
        states, levels = select(done, following, (moved, games.levels))
        novel = visited = None
        if games.visited is not None:
            novel = jnp.any(self._places(moved) & ~games.visited, axis=1)
            visited = jnp.where(done[:, None], 0, games.visited) | self._places(states)
        games = BatchState(states, levels, games.keys, games.episodes + done, visited)
        rewards, seen = rewards.astype(float), jax.vmap(self.env.observe)(states)
        returns += rewards
        cut = jax.vmap(self.env.was_truncated)(moved)
        last = jax.vmap(self.env.observe)(moved) if self.shows_last or cut is not None else None
        cut = jnp.zeros_like(done) if cut is None else cut & done
        outcome = Outcome(rewards, done, cut, seen, levels, last, novel, returns)
        return Running(games, reserve, jnp.where(done, 0.0, returns), running.stock), outcome

    def make_tables(self, compiler_options: Any = None) -> Tables:
        """What jitted code should be passed, and not compile in. It builds the kept levels."""
        tables = self.env.tables()
        if not self.kept_bytes():
            return Tables(tables, None)

        def build(tables: Any, levels: Array) -> Any:
            return jax.vmap(self.env.with_tables(tables).reset)(levels)

        width = min(self.levels.size, BUILT_AT_ONCE)
        rows = np.resize(self._numbers(), (-(-self.levels.size // width), width))
        placed = jax.device_put(tables)
        built = list(map(partial(jax.jit(build, compiler_options=compiler_options), placed), rows))
        join = jax.jit(lambda built: jax.tree.map(lambda *parts: jnp.concatenate(parts), *built))
        return Tables(placed, join(built) if built[1:] else built[0])

    def table_shapes(self) -> Tables:
        levels = jax.ShapeDtypeStruct((self.levels.size,), np.int32)
        starts = jax.eval_shape(jax.vmap(self.env.reset), levels) if self.kept_bytes() else None
        return Tables(self.env.tables(), starts)

    def with_tables(self, tables: Any) -> "DeviceBatch":
        """Takes what `make_tables` returns, or the environment's own tables alone."""
        own, starts = tables if isinstance(tables, Tables) else (tables, None)
        return replace(self, env=self.env.with_tables(own), starts=starts)

    def kept_bytes(self) -> int:
        if not self.env.costly_levels:
            return 0
        total = self.levels.size * self._state_bytes()
        return total if total <= MAX_KEPT_BYTES else 0

    def stock_bytes(self, steps: int) -> int:
        return 0 if self.kept_bytes() else self.size * self.segment(steps) * self._state_bytes()

    def level_of(self, key: Array, episode: Array, probs: Array | None = None) -> Array:
        key = jax.random.fold_in(key, episode)
        if probs is not None:
            place = jax.random.choice(key, self.levels.size, p=probs)
        else:
            place = jax.random.randint(key, (), 0, self.levels.size)
        return (
            self.levels.start + place if self.numbers is None else jnp.asarray(self.numbers)[place]
        )

    def _numbers(self) -> np.ndarray:
        return self.levels.numbers() if self.numbers is None else self.numbers

    def _state_bytes(self) -> int:
        return size_in_bytes(jax.eval_shape(self.env.reset, np.int32(0)))

    def _from_stock(self, games: BatchState, stock: Stock | Listed) -> tuple[Any, Array]:
        take = jax.vmap(operator.getitem)
        if isinstance(stock, Listed):
            levels = take(stock.levels, games.episodes - stock.episodes)
            return self._states_of(levels), levels
        slots = (games.episodes + 1) % stock.levels.shape[1]
        return jax.tree.map(lambda ring: take(ring, slots), stock[:2])

    def _refill(self, games: BatchState, reserve: Reserve, done: Array, probs: Any) -> Reserve:
        # It must read `reserve`, or XLA hoists it out of the loop and runs it at every step.
        episodes = jnp.maximum(reserve.episodes, games.episodes + 1)
        if self.starts is not None or not self.env.costly_levels:
            return Reserve(*self.start(games.keys, episodes, probs), episodes)
        # First the games that are waiting, then others whose reserve is used up.
        urgency = (reserve.episodes == games.episodes) * (1.0 + done)
        _, rows = jax.lax.top_k(urgency, -(-self.size // REFILLED_SHARE))
        fresh = Reserve(*self.start(games.keys[rows], episodes[rows], probs), episodes[rows])
        return jax.tree.map(lambda old, new: old.at[rows].set(new), reserve, fresh)

    def start(self, keys: Array, episodes: Array, probs: Array | None) -> tuple[Any, Array]:
        levels = jax.vmap(self.level_of, (0, 0, None))(keys, episodes, probs)
        return self._states_of(levels), levels

    def _states_of(self, levels: Array) -> Any:
        if self.starts is None:
            return jax.vmap(self.env.reset)(levels)
        places = levels - self.levels.start
        places = places if self.numbers is None else jnp.searchsorted(self.numbers, levels)
        return jax.tree.map(lambda kept: jnp.asarray(kept)[places], self.starts)

    def _places(self, states: Any) -> Any:
        """Each player's place as one bit: [B, words]."""
        if not self.counts_places or self.env.num_places is None:
            return None
        word, bit = jnp.divmod(jax.vmap(self.env.player_place)(states).astype(jnp.uint32), 32)
        words = jnp.arange(-(-self.env.num_places // 32), dtype=jnp.uint32)
        return jnp.where(words == word[:, None], 1 << bit[:, None], 0)


@usual_jax()
def batch(env: Environment, size: int, levels: Iterable[int] | None = None) -> DeviceBatch:
    """`size` games that restart by themselves, on levels drawn from a list; by default from all.

    `reset(key)` gives `(state, observations)`, and `step(state, actions)` gives `(state, outcome)`.
    """
    if not isinstance(env, Environment):
        raise InputError(f"a batch needs an environment on the device, not {describe(env)}")
    drawn, numbers = _as_range(levels)
    made = DeviceBatch(env, read_count("the size of a batch", size), drawn, numbers=numbers)
    with jax.ensure_compile_time_eval():  # A training loop may call this under jit.
        return made.with_tables(jax.device_put(made.make_tables()))


def _as_range(levels: Any) -> tuple[Levels, np.ndarray | None]:
    """And the numbers, if they are not in a row."""
    if levels is None:
        return Levels(0, MAX_LEVEL + 1), None
    is_range = isinstance(levels, range) and levels.step == 1
    if not is_range and np.iterable(levels):
        levels = np.asarray(levels if hasattr(levels, "shape") else list(levels))
    if not (is_range or np.ndim(levels) == 1) or not len(levels):
        raise InputError("levels must be one or more numbers, such as range(200) or [3, 9, 20]")
    levels = levels if is_range else np.sort(levels)
    check_level(levels[0])
    check_level(levels[-1])
    if is_range or (np.diff(levels) == 1).all():
        return Levels(int(levels[0]), len(levels)), None
    return Levels(0, len(levels)), levels.astype(np.int32)


def select(mask: Array, chosen: Any, others: Any) -> Any:
    """Row by row, in every array of a tree: `chosen` where the mask is set, else `others`."""

    def pick(left: Array, right: Array) -> Array:
        return jnp.where(mask.reshape(-1, *[1] * (left.ndim - 1)), left, right)

    return jax.tree.map(pick, chosen, others)


def size_in_bytes(tree: Any) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
