"""The one contract, for every environment, and what is particular to the host's."""

import sys

import gymnasium
import jax
import numpy as np
import pytest
from helpers import build, one_device, run_python, tiny

import iape
from iape.environment import HostEnvironment, Levels
from iape.envs.batching import DeviceBatch
from iape.envs.host.procgen import TITLES
from iape.envs.player import DeviceAsHostBatch, DevicePlayer
from iape.storage.files import read_csv


@pytest.mark.parametrize(
    "name",
    [
        "bandit",
        "coinrun",
        "miner",
        "gym:CartPole-v1",
        "gym:FrozenLake-v1",
        "procgen:coinrun",
        "procgen:jumper",
    ],
)
@pytest.mark.full
def test_a_batch_plays_whole_episodes_of_its_levels_with_no_step_between(name, request):
    if name.startswith("procgen"):
        request.getfixturevalue("procgen")
    env, levels, random = iape.envs.make(name), Levels(20, 30), np.random.default_rng(0)
    if isinstance(env, HostEnvironment):
        batch, player = env.batch(4, levels, np.random.SeedSequence(0)), env.player()
    else:
        batch = DeviceAsHostBatch(DeviceBatch(env, 4, levels), jax.random.PRNGKey(0))
        player = DevicePlayer(env)
    observations, current = batch.reset()
    assert (observations.shape, observations.dtype) == ((4, *env.spec.shape), env.spec.dtype)
    choices = [*range(env.num_actions), *([7, 8] * 8 if env.num_actions == 15 else [])]
    actions = random.choice(choices, (1000 if name == "miner" else 400, 4)).astype(np.int32)
    outcomes = [batch.step(row) for row in actions]
    seen = set()
    for game in range(4):
        level = int(current[game])
        assert (player.reset(level) == observations[game]).all()
        for action, outcome in zip(actions[:, game], outcomes, strict=True):
            step = player.step(int(action))
            assert (step.reward, step.done, step.truncated) == tuple(
                part[game] for part in outcome[:3]
            )
            expected = step.observation
            if step.done:
                level = int(outcome.levels[game])
                expected = player.reset(level)
                seen.add(level)
            assert outcome.levels[game] == level
            assert (outcome.observations[game] == expected).all()
    assert len(seen) > 1
    assert seen <= set(range(20, 50))


@pytest.mark.full
def test_every_procgen_game_makes_a_few_updates(procgen):
    settings = tiny(env="procgen:coinrun", norm="layer", distinct_actions=False)
    driver = build(settings).driver(one_device())
    start, frames = driver.initial(0), set()
    for game in TITLES:
        driver._env = iape.envs.make(f"procgen:{game}")  # One compiled learner serves all.
        driver.load(start)
        assert np.isfinite(driver.advance(2)["loss"])
        before, after = (
            v["params"]["belief"]["recurrent"]
            for v in (start.progress.learner.variables, driver.variables())
        )
        assert (before != after).any()
        frames.add(np.asarray(driver.collect().final.inputs.observations).tobytes())
    assert len(frames) == 16


@pytest.mark.full
def test_the_papers_network_and_minibatch_fit_in_6_gb(procgen):
    script = """
import resource, sys, jax, iape
from iape.runs.build import build
from iape.hardware.sharding import Layout
settings = iape.make_settings(env="procgen:coinrun", preset="paper", num_envs=8)
assert (settings.minibatch, settings.rollout) == (8, 256)
driver = build(settings, {}).driver(Layout(jax.devices()[:1]))
driver.load(driver.initial(0))
loss = driver.advance(1)["loss"]
print(loss, resource.getrusage(0).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""
    loss, peak = map(float, run_python("-c", script, XLA_FLAGS="").split())
    assert np.isfinite(loss)
    assert peak < 6e9


def test_a_missing_envpool_or_qt_names_the_command(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "envpool", None)
    with pytest.raises(iape.InputError, match="pip install 'envpool"):
        iape.envs.make("procgen:maze")
    monkeypatch.delitem(sys.modules, "envpool")
    (tmp_path / "envpool.py").write_text("raise ImportError('libQt5Gui.so.5: cannot open')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(iape.InputError, match="apt-get install libqt5gui5"):
        iape.envs.make("procgen:maze")


def test_gymnasium_tells_truncation_from_termination():
    player = iape.envs.make("gym:MountainCar-v0").player()
    player.reset(0)
    assert [player.step(1)[2:4] for _ in range(200)][-2:] == [(False, False), (True, True)]
    player = iape.envs.make("gym:CartPole-v1").player()
    assert np.allclose(player.reset(5), gymnasium.make("CartPole-v1").reset(seed=5)[0])
    assert next(step for step in iter(lambda: player.step(1), None) if step.done).truncated is False


@pytest.mark.full
def test_a_gymnasium_run_trains_resumes_and_evaluates(tmp_path):
    iape.train(tiny(env="gym:CartPole-v1", steps=128), tmp_path)
    summary = iape.train(tiny(env="gym:CartPole-v1", steps=256), tmp_path)
    rows = read_csv(tmp_path / "episodes.csv")
    assert (summary["steps"], summary["test"]["success_rate"], len(rows)) == (256, None, 11)
    assert all(float(row["return"]) == int(row["length"]) > 5 for row in rows)


@pytest.mark.parametrize("name", ["bandit", "maze"])
def test_an_action_that_has_a_value_must_be_in_range(name):
    env = iape.envs.make(name, **({"actions": "distinct"} if name == "maze" else {}))
    state = jax.jit(env.reset)(0)
    for action in (7, 99, -1, 0.5, np.zeros(2, int), jax.numpy.int32(7)):
        with pytest.raises(iape.InputError, match="is out of range"):
            env.step(state, action)


def test_gymnasium_takes_a_jax_integer():
    game = gymnasium.make("iape/Maze-v0")
    game.reset(options={"level": 0})
    assert game.step(jax.numpy.int32(4))[1:3] == (0, False)
