"""The games as a library, for other people's trainers."""

import pickle
import runpy
from functools import partial

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from helpers import ROOT, assert_trees_close, build, next_rollout, run_python, tiny
from probes import Countdown

import iape
from iape.storage.files import read_csv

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
    for levels in (range(0), [], [1.5], [-1, 5], 200, range(-1, 4), range(2**31)):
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
    first, *_, last = run_python(ROOT / "examples/own_trainer.py", 1500).splitlines()
    assert float(last.split()[-1]) > max(7, float(first.split()[-1]))


@pytest.mark.parametrize("mode", AutoresetMode)
def test_the_native_vector_plays_as_gymnasiums_own(mode):
    given = {"num_envs": 2, "start_level": 7, "num_levels": 20, "max_episode_steps": 40}
    given |= {"actions": "distinct"}
    ours = gymnasium.make_vec("iape/Maze-v0", autoreset_mode=mode, **given)
    theirs = gymnasium.make_vec(
        "iape/Maze-v0", vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode}, **given
    )
    assert not isinstance(ours, gymnasium.vector.SyncVectorEnv)
    np.testing.assert_equal(ours.reset(seed=3), theirs.reset(seed=3))
    levels, endings = set(), np.zeros(2)
    for actions in np.random.default_rng(0).integers(4, size=(400, 2)):
        *_, done, cut, info = found = ours.step(actions)
        np.testing.assert_equal(found[:4], (expected := theirs.step(actions))[:4])
        last = (list(own.pop("final_obs", [])) for own in (info, expected[4]))
        np.testing.assert_equal(*last)
        np.testing.assert_equal(info, expected[4])
        levels, endings = levels | set(info["level"]), endings + np.sum([done, cut], axis=1)
        if mode is AutoresetMode.DISABLED and (done | cut).any():
            np.testing.assert_equal(
                *(v.reset(options={"reset_mask": done | cut}) for v in (ours, theirs))
            )
    assert len(levels) > 9 and levels <= set(range(7, 27))
    assert endings.all()


@pytest.mark.full
def test_a_forked_vector_is_refused_and_never_hangs():
    script = """
import gymnasium, iape
games = gymnasium.make_vec("iape/Maze-v0", vectorization_mode="async", observation="pixels",
                           vector_kwargs={"context": "fork"})
try:
    games.reset(seed=0)
except iape.InputError as error:
    print(error)
"""
    assert "forked after it started" in run_python("-c", script)


def test_a_gymnax_level_is_its_key():
    import gymnax

    env, (theirs, params) = iape.envs.make("gymnax:CartPole-v1"), gymnax.make("CartPole-v1")
    seen, inner = theirs.reset(jax.random.PRNGKey(7), params)
    assert_trees_close(env.observe(env.reset(7)), seen, 1e-6)
    after = jax.jit(env.step)(env.reset(7), 1)[0]
    assert_trees_close(env.observe(after), theirs.step(KEY, inner, 1, params)[0], 1e-6)
    for name, message in (("Pendulum-v1", "not discrete"), ("CartPol", "did you mean CartPole-v1")):
        with pytest.raises(iape.InputError, match=message):
            iape.envs.make(f"gymnax:{name}")


@pytest.mark.full
def test_a_truncation_on_the_device_is_paid_its_last_value_and_is_reported(tmp_path):
    settings = tiny(env="gymnax:CartPole-v1", env_options={"max_steps_in_episode": "3"}, steps=64)
    loop = build(settings).loop()
    steps = jax.jit(lambda: next_rollout(loop, loop.init(jax.random.PRNGKey(0))))().steps
    assert steps.trajectory.truncated[:, 0].tolist() == [False, False, True] * 2 + [False] * 2
    assert ((steps.cut_values != 0) == steps.trajectory.truncated).all()
    assert iape.train(settings, tmp_path)["test"]["truncated"] == 5
    assert {row["return"] for row in read_csv(tmp_path / "episodes.csv")} == {"3.0"}


@pytest.mark.full
def test_the_example_for_stable_baselines3_runs_on_200_levels():
    pytest.importorskip("stable_baselines3", reason="needs the extra `peers`")
    model = runpy.run_path(ROOT / "examples/sb3_ppo.py")["train"](2048)
    levels = [info["level"] for info in model.get_env().step(np.zeros(32, int))[3]]
    assert model.num_timesteps == 2048
    assert len(set(levels)) > 8 and max(levels) < 200


def test_a_vector_takes_gymnasiums_limits_seeds_and_calls():
    games = gymnasium.make_vec("iape/Maze-v0", 3, max_episode_steps=-1, render_mode="rgb_array")
    for seed in (np.uint64(2**63 + 5), 2**64 + 5):
        assert len(set(games.reset(seed=seed)[1]["level"])) == 3
    assert not games.step(np.full(3, 4))[3].any()
    assert games.get_attr("action_space") == (games.single_action_space,) * 3
    np.testing.assert_equal(games.call("render"), games.render())


@pytest.mark.parametrize("count", [None, 2])
def test_a_pickled_game_goes_on_with_its_episode_and_its_levels(count):
    make = partial(gymnasium.make_vec, num_envs=count) if count else gymnasium.make
    env, action = make("iape/Maze-v0", mode="hard"), np.full(count or (), 7)[()]
    env.reset(seed=0)
    env.step(action - 2)
    twin = pickle.loads(pickle.dumps(env))
    np.testing.assert_equal(twin.step(action), env.step(action))
    np.testing.assert_equal(twin.reset(), env.reset())


@pytest.mark.parametrize("count", [None, 2])
def test_an_episode_that_passes_a_bound_raises(count, monkeypatch):
    monkeypatch.setattr(type(iape.envs.make("maze")), "is_wrong", lambda *_: True)
    make = partial(gymnasium.make_vec, num_envs=count) if count else gymnasium.make
    env = make("iape/Maze-v0")
    env.reset(options={"level": 5})
    with pytest.raises(iape.RunError, match="on level 5"):
        env.step(np.full(count or (), 7)[()])
