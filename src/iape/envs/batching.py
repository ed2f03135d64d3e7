"""Many on-device games, each starting a new level as soon as its episode ends."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from iape.envs.interface import Environment, Levels, Outcome


class Games(NamedTuple):
    """Every array has one row a game. A game's k-th level depends on its key and k alone."""

    states: Any
    levels: Array
    keys: Array
    episodes: Array


class Reserve(NamedTuple):
    """Each game's next start state. It is only a cache: when it is filled changes no result."""

    states: Any
    levels: Array
    episodes: Array  # Which of the game's episodes it starts.


@dataclass(frozen=True)
class DeviceBatch:
    env: Environment
    size: int
    levels: Levels

    def reset(self, key: Array) -> Games:
        keys = jax.random.split(key, self.size)
        episodes = jnp.zeros(self.size, jnp.int32)
        return Games(*self._start(keys, episodes), keys, episodes)

    def observe(self, games: Games) -> Array:
        return jax.vmap(self.env.observe)(games.states)

    def empty_reserve(self, games: Games) -> Reserve:
        return Reserve(games.states, games.levels, games.episodes)

    def step(
        self, games: Games, reserve: Reserve, actions: Array
    ) -> tuple[Games, Reserve, Outcome]:
        states, rewards, done = jax.vmap(self.env.step)(games.states, actions)

        def refill(reserve: Reserve) -> Reserve:
            # It must read `reserve`, or XLA hoists it out of the loop and runs it at every step.
            episodes = jnp.maximum(reserve.episodes, games.episodes + 1)
            return Reserve(*self._start(games.keys, episodes), episodes)

        # A loop that runs at most once. Under a vmap over seeds, a cond would run at every step.
        reserve = jax.lax.while_loop(
            lambda reserve: jnp.any(done & (reserve.episodes == games.episodes)), refill, reserve
        )
        states, levels = select(done, (reserve.states, reserve.levels), (states, games.levels))
        games = Games(states, levels, games.keys, games.episodes + done)
        outcome = Outcome(rewards, done, jnp.zeros_like(done), self.observe(games), levels)
        return games, reserve, outcome

    def with_tables(self, tables: Any) -> "DeviceBatch":
        return replace(self, env=self.env.with_tables(tables))

    def level_of(self, key: Array, episode: Array) -> Array:
        key = jax.random.fold_in(key, episode)
        return self.levels.start + jax.random.randint(key, (), 0, self.levels.size)

    def _start(self, keys: Array, episodes: Array) -> tuple[Any, Array]:
        levels = jax.vmap(self.level_of)(keys, episodes)
        return jax.vmap(self.env.reset)(levels), levels


def select(mask: Array, chosen: Any, others: Any) -> Any:
    """Row by row, in every array of a tree: `chosen` where the mask is set, else `others`."""

    def pick(left: Array, right: Array) -> Array:
        return jnp.where(mask.reshape(-1, *[1] * (left.ndim - 1)), left, right)

    return jax.tree.map(pick, chosen, others)
