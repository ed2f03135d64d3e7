import signal
import subprocess
import time

import jax
import numpy as np
import pytest
from helpers import assert_same_run, build, command, flags, tiny
from probes import Countdown

import iape
from iape.environment import Levels
from iape.envs.batching import DeviceBatch
from iape.envs.samplers import LevelReplay, Visits
from iape.storage import logs


def played(*games):
    """Each game is a list of (level, first, done, advantage)."""
    columns = np.array(games, float).transpose(2, 1, 0)
    return Visits(columns[0].astype(int), columns[1] > 0, columns[2] > 0, columns[3])


def test_plrs_probabilities_worked_by_hand():
    sampler, one_head = LevelReplay(beta=0.5, rho=0.25), np.zeros(3, int)
    state = sampler.update(
        sampler.init(3, 2),
        played(
            [(0, 1, 0, 1), (0, 0, 1, -3), (1, 1, 0, 9)],
            [(2, 1, 1, 7), (2, 1, 1, -1), (0, 1, 0, 0)],
        ),
    )
    assert state.scores.tolist() == [0, 9, 1]  # The episodes on levels 0 and 1 are under way.

    state = sampler.update(state, played([(1, 0, 1, -1)], [(0, 0, 0, 4)]))
    assert state.scores.tolist() == [2, 5, 1]
    # The ranks are 2, 1 and 3. Episodes began on levels 0, 2, 2, 1, 0, so they have waited 0, 1, 2.
    expected = 0.75 * np.array([9, 36, 4]) / 49 + 0.25 * np.array([0, 1, 2]) / 3
    assert np.asarray(sampler.probs(state, one_head, 1)) == pytest.approx(expected)

    # With two heads, levels 0 and 2 are ranked on their own, and share two thirds of the draws.
    within = 0.75 * np.array([4, 1]) / 5 + 0.25 * np.array([0, 1])
    expected = [2 / 3 * within[0], 1 / 3, 2 / 3 * within[1]]
    assert np.asarray(sampler.probs(state, np.array([0, 1, 0]), 2)) == pytest.approx(expected)


def test_a_level_is_seen_before_its_episode_ends():
    sampler = build(tiny(sampler="plr")).plan.sampler
    state = sampler.update(sampler.init(3, 2), played([(0, 1, 0, 1)], [(1, 1, 1, 1)]))
    assert sampler.probs(state, np.zeros(3, int), 1).tolist() == [0, 0, 1]


def test_the_device_and_the_host_draw_with_the_chances():
    probs, levels = np.float32([0, 0.75, 0, 0.25]), Levels(10, 4)
    batch = DeviceBatch(Countdown(), 1, levels)
    on_device = jax.vmap(lambda k: batch.level_of(jax.random.PRNGKey(0), k, probs))(np.arange(900))
    host = iape.envs.make("gym:Blackjack-v1").batch(1, levels, np.random.SeedSequence(0))
    host.reset()
    on_host = [host.step(np.zeros(1, int), probs).levels[0] for _ in range(900)]
    for drawn in (on_device, on_host):
        assert np.bincount(np.array(drawn) - 10) / 900 == pytest.approx(probs, abs=0.04)


@pytest.mark.full
def test_training_with_plr_plays_the_unscored_levels_first():
    loop = build(tiny(sampler="plr", train_levels=24)).loop()
    state = jax.jit(lambda key: loop.chunk(loop.init(key), 8)[0])(jax.random.PRNGKey(0))
    assert state.progress.sampler.scored.all()  # 64 uniform draws would miss one, most of the time.


@pytest.mark.full
def test_a_killed_run_with_plr_resumes_bit_for_bit(tmp_path):
    given, killed = {"steps": 64 * 60, "sampler": "plr", "loss": "ppo"}, tmp_path / "killed"
    iape.train(tiny(**given), tmp_path / "alone")
    process = subprocess.Popen(command("train", *flags(**given, out=killed)))
    while len(logs.read_rows(killed)) < 7:
        assert process.poll() is None
        time.sleep(0.002)
    process.kill()
    assert (process.wait(), (killed / "summary.json").exists()) == (-signal.SIGKILL, False)
    iape.train(tiny(**given), killed)
    assert_same_run(killed, tmp_path / "alone")


def test_envpool_is_refused_with_the_reason(procgen):
    with pytest.raises(iape.InputError, match="EnvPool cannot be told a level"):
        build(tiny(env="procgen:maze", sampler="plr"))


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("init = None", "fails on a rollout"),
        ("def update(self, state, played): return state.scores", "fails on a rollout"),
        ("def probs(self, state, heads, count): return state.sums", "one for each level"),
    ],
)
def test_a_broken_sampler_is_refused_before_anything_is_written(method, message, tmp_path):
    source = f"from iape.envs.samplers import LevelReplay\nclass Mine(LevelReplay):\n    {method}"
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(iape.InputError, match=message):
        iape.train(tiny(sampler=f"{tmp_path}/mine.py:Mine"), tmp_path / "run")
    assert not (tmp_path / "run").exists()
