"""What a game's blind policy gets on given levels. Those of the default test levels are stored."""

import functools
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.environment import Levels
from iape.games import GAMES
from iape.jax_settings import usual_jax

STORED = Path(__file__).with_name("blind_returns.npz")
STORED_LEVELS = Levels(2_000_000_000, 500)
EPISODES = 8  # On each level.
WIDTH, SEGMENT = 200, 50


def blind_return(game: str | None, mode: str, levels: Any) -> float | None:
    """The mean, or None for a game that is not ours. Levels that are not stored are played."""
    if game not in GAMES or mode not in GAMES[game].modes:
        return None
    return _mean_return(game, mode, tuple(np.asarray(levels).tolist()))


@functools.lru_cache(maxsize=256)
def _mean_return(game: str, mode: str, levels: tuple[int, ...]) -> float:
    places = np.array(levels) - STORED_LEVELS.start
    known = (places >= 0) & (places < STORED_LEVELS.size)
    with np.load(STORED) as stored:
        returns = [stored[f"{game}_{mode}"][places[known]]]
    returns += [] if known.all() else [play(game, mode, np.array(levels)[~known])]
    return float(np.concatenate(returns).mean(dtype=np.float64))


@usual_jax()
def play(game: str, mode: str, levels: np.ndarray) -> np.ndarray:
    """Each level's mean return. An episode's actions depend on its level and its repeat alone."""
    env = GAMES[game](mode)
    logits = jnp.log(env.blind_policy)

    def go_on(state: Any, level: Array, repeat: Array, start: Array) -> Any:
        def step(carry: Any, time: Array) -> Any:
            state, paid, ended = carry
            key = functools.reduce(jax.random.fold_in, (level, repeat, time), jax.random.PRNGKey(0))
            state, reward, done = env.step(state, jax.random.categorical(key, logits))
            return (state, paid + jnp.where(ended, 0, reward), ended | done), None

        return jax.lax.scan(step, (state, 0.0, False), start + np.arange(SEGMENT))[0]

    reset, segment = jax.jit(jax.vmap(env.reset)), jax.jit(jax.vmap(go_on, (0, 0, 0, None)))
    repeats = EPISODES if len(env.mode.blind_policy) > 1 else 1
    returns = np.zeros((len(levels), repeats), np.float32)
    for block in np.array_split(np.arange(len(levels)), -(-len(levels) // (5 * WIDTH))):
        rows, repeat = (part.ravel() for part in np.meshgrid(block, np.arange(repeats)))
        states = _in_batches(reset, levels[block].astype(np.int32))
        states, time = jax.tree.map(lambda part, own=rows - block[0]: part[own], states), 0
        while len(rows):  # Only the episodes that go on are played further.
            given = states, levels[rows].astype(np.int32), repeat.astype(np.int32)
            states, paid, ended = _in_batches(lambda part, t=time: segment(*part, t), given)
            returns[rows, repeat] += paid
            states, rows, repeat = jax.tree.map(
                lambda part, e=ended: part[~e], (states, rows, repeat)
            )
            time += SEGMENT
    return returns.mean(axis=1)


def _in_batches(function: Any, rows: Any) -> Any:
    """Of one width, so that it is compiled once."""
    count = len(jax.tree.leaves(rows)[0])
    batches = np.resize(np.arange(count), (-(-count // WIDTH), WIDTH))
    results = [function(jax.tree.map(lambda part, b=batch: part[b], rows)) for batch in batches]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


def store(*games: str) -> None:
    """Plays the default test levels again, after a change to those games or to their policies."""
    table = dict(np.load(STORED))
    for game in games:
        for mode in GAMES[game].modes:
            table[f"{game}_{mode}"] = play(game, mode, STORED_LEVELS.numbers())
    np.savez_compressed(STORED, **table)
