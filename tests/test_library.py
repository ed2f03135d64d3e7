"""The games as a library, for other people's trainers."""

import jax
import numpy as np
import pytest
from helpers import ROOT, run_python
from probes import Countdown

import iape

KEY = jax.random.key(0)


def test_a_batch_restarts_by_itself_within_its_levels_and_totals_each_episode():
    class Paying(Countdown):
        costly_levels = True

        def step(self, state, action):
            state, _, done = super().step(state, action)
            return state, jax.numpy.float32(2), done

    @jax.jit
    def play(key):
        games = iape.envs.batch(Paying(), 6, levels=range(10, 14))
        state, first = games.reset(key)
        return first, jax.lax.scan(games.step, state, np.zeros((20, 6), int))[1]

    first, outcome = jax.device_get(play(KEY))
    levels, times = np.concatenate([first[None], outcome.observations[:-1]]).transpose(2, 0, 1)
    assert set(levels.ravel()) == {10, 11, 12, 13}
    assert (outcome.levels == outcome.observations[..., 0]).all()
    assert (outcome.done == (times == levels % 3)).all()
    assert (outcome.episode_returns == 2 * (times + 1)).all()
    assert not outcome.truncated.any()


def test_a_batch_refuses_what_it_cannot_play():
    for levels in (range(0), range(0, 9, 2), [1, 5], 200, range(-1, 4), range(2**31)):
        with pytest.raises(iape.InputError, match="level"):
            iape.envs.batch(Countdown(), 2, levels)
    with pytest.raises(iape.InputError, match="on the device"):
        iape.envs.batch(iape.envs.make("gym:CartPole-v1"), 2)
    games = iape.envs.batch(Countdown(), 2, [4, 3])
    for actions, message in (([0, 2], "out of range"), ([0], r"shape \[2\]")):
        with pytest.raises(iape.InputError, match=message):
            games.step(games.reset(KEY)[0], actions)


@pytest.mark.full
def test_the_example_of_a_trainer_learns():
    first, *_, last = run_python(ROOT / "examples/own_trainer.py", 400).splitlines()
    assert float(last.split()[-1]) > max(7, float(first.split()[-1]))
