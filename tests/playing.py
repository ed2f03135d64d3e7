"""Replays recordings of the real engine."""

import functools

import jax
import numpy as np
import pytest
from helpers import recordings

import iape
from iape.games import GAMES

WIDTH = 20


def recorded(name, kind, mode):
    return dict(np.load(recordings(name) / f"{kind}_{mode}.npz"))


def batches(arrays):
    """WIDTH rows at a time. The last are repeated to fill up."""
    count = len(arrays["level"])
    for start in range(0, count, WIDTH):
        rows = np.resize(np.arange(start, min(start + WIDTH, count)), WIDTH)
        yield {key: array[rows] for key, array in arrays.items()}


def each_mode_of(names, quick=True):
    """Only easy mode can be in the `quick` tier."""
    cases = [
        pytest.param(name, mode, marks=() if quick and mode == "easy" else pytest.mark.full)
        for name in names
        for mode in GAMES[name].modes
    ]
    return pytest.mark.parametrize(("name", "mode"), cases)


@functools.cache
class Compiled:
    """Compiled once, at one width."""

    def __init__(self, name, mode):
        self.env = env = iape.envs.make(name, mode=mode, observation="pixels")
        # Hard mode steps as it does for users, with the fused multiply-adds that take time to find.
        options = {"xla_backend_optimization_level": 2} if mode == "hard" else None
        self._reset = jax.jit(jax.vmap(env.reset))
        self.step = jax.jit(jax.vmap(env.step), compiler_options=options)
        self._observe = jax.jit(lambda own, states: jax.vmap(env.with_tables(own).observe)(states))

    def reset(self, levels):
        return self._reset(np.resize(levels, WIDTH).astype(np.int32))

    def observe(self, states):
        return self._observe(self.env.tables(), states)
