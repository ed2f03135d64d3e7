"""Gymnasium tasks as people really have them."""

import itertools
import os
import signal

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import spaces
from helpers import assert_trees_close, build, flags, one_device, tiny, what_the_loss_is_paid

import iape
from iape.config import cli
from iape.envs.host.spaces import Reader
from iape.experiments import train
from iape.networks import Inputs
from iape.reporting.report import write_report
from iape.storage import checkpoints
from iape.storage.files import read_json

NUMBERS = itertools.count()
LEARNING = {"method": "base", "steps": 20480, "num_envs": 16, "rollout": 16, "train_levels": 32}
LEARNING |= {"test_levels": 64, "curve_every": "1M"}


class Lamps(gymnasium.Env):
    """Each step lights one of four lamps, and pays for naming its parity."""

    action_space, observation_space = spaces.Discrete(2), spaces.Box(0, 1, (4,), np.float32)
    length, pay = 5, 1.0

    def show(self):
        self.lamp = int(self.np_random.integers(4))
        return (np.arange(4) == self.lamp).astype(self.observation_space.dtype)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.time = seed, 0
        return self.show(), {}

    def step(self, action):
        self.time += 1
        reward = self.pay * (action == self.lamp % 2)
        return self.changed(self.show(), reward, self.time == self.length, False, {})

    def changed(self, *step):
        return step


def task(**changes):
    name = f"Task{next(NUMBERS)}-v0"
    gymnasium.register(name, type("Task", (Lamps,), changes), disable_env_checker=True)
    return f"gym:{name}"


@pytest.mark.full
def test_flags_held_as_uint8_and_rewards_of_1000_are_learnt_and_reported_as_they_are(tmp_path):
    env = task(pay=1000.0, observation_space=spaces.Box(0, 255, (4,), np.uint8))
    summary = iape.train(iape.make_settings(env=env, **LEARNING), tmp_path)
    assert 4500 < summary["test"]["mean_return"] <= 5000
    variables = checkpoints.newest(tmp_path).variables()
    lamps = [np.random.default_rng(level).integers(4, size=5) for level in range(32)]
    means = variables["observation_scaling"]["entries"]["mean"]
    assert means == pytest.approx(np.bincount(np.ravel(lamps)) / 160, abs=0.02)
    assert variables["reward_scaling"]["variance"] > 500**2
    assert iape.evaluate(tmp_path) == summary


@pytest.mark.full
def test_a_reward_that_comes_with_a_truncation_is_learnt(tmp_path):
    def changed(self, observation, reward, done, *_):
        return observation * (not done), reward * done, False, done, {}

    settings = iape.make_settings(env=task(length=3, changed=changed), **LEARNING)
    assert iape.train(settings, tmp_path)["test"]["mean_return"] >= 0.9


def test_a_truncated_step_pays_its_reward_and_the_owners_value_of_the_last_observation():
    def changed(self, observation, _, done, *__):
        return np.full(4, 7.0) if done else observation, 2.0, done and self.level < 2, done, {}

    settings = tiny(
        env=task(length=1, changed=changed), gamma=0.5, scale_rewards=False, reward_scale=1
    )
    experiment = build(settings)
    driver = experiment.driver(one_device())
    driver.load(driver.initial(0))
    variables, rollout = driver.variables(), driver.collect()
    steps, paid = (
        jax.device_get(rollout.steps),
        what_the_loss_is_paid(experiment, driver.snapshot().progress, rollout),
    )
    trajectory = jax.tree.map(lambda x: x[0], steps.trajectory._replace(rewards=paid))
    whole_episodes = Inputs(
        np.stack([steps.inputs.observations[0], np.full((8, 4), 7, np.float32)]),
        np.stack([trajectory.actions] * 2),
        np.array([[True] * 8, [False] * 8]),
    )
    values = experiment.plan.network.apply(variables, rollout.memory, whole_episodes)[1].values[1]
    cut = trajectory.levels >= 2
    assert (0 < cut.sum() < 8, set(trajectory.heads[cut])) == (True, {0, 1})
    assert_trees_close(
        trajectory.rewards, 2 + 0.5 * cut * values[np.arange(8), trajectory.heads], 1e-6
    )


def test_rewards_are_scaled_as_in_procgens_baseline():
    rewards = np.random.default_rng(0).exponential(size=(6, 3)) * [[1], [1], [50], [1], [1], [1]]
    sums = np.array(list(itertools.accumulate(rewards, lambda total, row: 0.9 * total + row)))
    expected = [rewards[t] / sums[: t + 1].std() for t in range(6)]
    moments, found = iape.scaling.scaled_rewards(iape.scaling.first_moments(), rewards, sums)
    assert_trees_close(found, np.minimum(expected, 10), 2e-3)
    assert moments["mean"] == pytest.approx(sums.mean(), 1e-4)


@pytest.mark.parametrize(
    ("shape", "axes", "picture"),
    [
        ((36, 40, 3), "hwc", (36, 40, 3)),
        ((3, 36, 40), "chw", (36, 40, 3)),
        ((8, 36, 36), "chw", (36, 36, 8)),
        ((4, 36, 40, 3), "fhwc", (36, 40, 12)),
        ((4, 3, 36, 40), "fchw", (36, 40, 12)),
        ((7, 7, 3), "hwc", (7, 7, 3)),
        ((10, 10, 16), "hwc", (10, 10, 16)),
        ((4, 6), "", None),
    ],
)
def test_pictures_are_read_the_right_way_round(shape, axes, picture):
    spec = Reader("", spaces.Box(0, 255, shape, np.uint8)).spec
    assert (spec.shape, spec.picture) == (shape, picture)
    if picture:
        frames = np.random.default_rng(0).integers(256, size=(1, *shape), dtype=np.uint8)
        order = "hwfc" if "f" in axes else "hwc"
        assert (
            spec.split(frames)[0][0] == np.einsum(f"{axes}->{order}", frames[0]).reshape(picture)
        ).all()
        assert (spec.join(*spec.split(frames)) == frames).all()


def test_a_dict_becomes_one_vector_with_its_picture_first():
    inner = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Box(-9, 9, (2,))])
    view = spaces.Box(0, 255, (7, 7, 1), np.uint8)
    read = Reader("", spaces.Dict(a=inner, note=spaces.Text(5), view=view))
    seen = read(
        {"a": (1, np.float32([4, -5])), "note": "hi", "view": np.full((7, 7, 1), 51, np.uint8)}
    )
    assert (read.spec.picture, seen.dtype) == ((7, 7, 1), np.float32)
    assert seen == pytest.approx([0.2] * 49 + [0, 0, 1, 4, -5])
    assert "observation['note'] is text, and is left out" in read.words
    with pytest.raises(iape.InputError, match="no fixed size"):
        Reader("", spaces.Sequence(spaces.Discrete(2)))


@pytest.mark.full
def test_minigrid_trains_with_no_wrapper_and_says_how_it_was_read(tmp_path, capsys):
    with pytest.raises(iape.InputError, match="gym:minigrid:MiniGrid-Nowhere-v0"):
        iape.envs.make("gym:MiniGrid-Nowhere-v0")
    with pytest.raises(iape.InputError, match="did you mean minigrid:MiniGrid-LavaGapS5-v0"):
        iape.envs.make("gym:minigrid:MiniGrid-LavaGap5-v0")
    iape.train(tiny(env="gym:minigrid:MiniGrid-LavaGapS5-v0", steps=64, sampler="plr"), tmp_path)
    printed = capsys.readouterr().out
    assert "observation['image'] as a 7 x 7 picture" in printed
    assert "observation['mission'] is text, and is left out. Encoder: small" in printed


@pytest.mark.full
def test_options_reach_the_environment_in_their_own_types(tmp_path):
    line = [*flags(env="gym:FrozenLake-v1", steps=64, out=tmp_path), "--env.map-name", "8x8"]
    train.main([*line, "--env.is_slippery", "no"])
    config = read_json(tmp_path / "config.json")
    assert config["env_options"] == {"is_slippery": False, "map_name": "8x8"}
    assert config["observation_spec"]["shape"] == [64]
    train.main([*line, "--env.is_slippery=False"])
    assert iape.evaluate(tmp_path) == read_json(tmp_path / "summary.json")


@pytest.mark.parametrize("place", [0, 1])
@pytest.mark.parametrize("held_out", [False, True])
def test_nothing_that_is_not_finite_becomes_a_result(place, held_out, tmp_path):
    def changed(self, *step):
        step = list(step)
        if (self.level > 10**9) == held_out:
            step[place] = step[place] + [np.inf, np.nan][place]
        return step

    with pytest.raises(iape.RunError, match="not finite"):
        iape.train(tiny(env=task(changed=changed), steps=64), tmp_path)
    assert not (tmp_path / "summary.json").exists()
    assert "NaN" not in (tmp_path / "metrics.jsonl").read_text()


def leaking(self, observation, *rest):
    self.total = getattr(self, "total", 0) + 1
    return observation + self.total, *rest


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({}, None),
        (
            {"changed": lambda _, o, r, *rest: (o, np.random.rand(), *rest)},
            "two different episodes",
        ),
        ({"changed": leaking}, "two different episodes"),
        ({"show": lambda self: setattr(self, "lamp", 0) or np.ones(4)}, "the very same episode"),
    ],
)
def test_a_task_whose_seed_is_no_level_is_warned_of(changes, warning, tmp_path, capsys):
    summary = iape.train(tiny(env=task(**changes), steps=64), tmp_path)
    told = capsys.readouterr().err.partition("Compiling")[0], str(summary.get("notes"))
    assert [warning in text if warning else "seed" not in text for text in told] == [True, True]


def test_cut_instant_and_unflagged_episodes_are_counted_and_said(tmp_path):
    def changed(self, observation, reward, *_):
        done = self.time == [1, 2, 99][self.level % 3]
        return observation, reward, done, False, {"is_success": True} if done else {}

    summary = iape.train(tiny(env=task(changed=changed), steps=64, max_episode_steps=9), tmp_path)
    assert summary["train"]["success_rate"] == pytest.approx(4 / 6)
    report = write_report(tmp_path).read_text()
    for note in (
        "2 of the 6 train episodes were cut off at --max-episode-steps 9",
        "2 of the 6 train episodes ended on their first step",
        "4 of the 11 episodes had no is",
    ):
        assert note in str(summary["notes"])
        assert report.count(note) == 1


def test_an_error_in_the_task_keeps_its_traceback(tmp_path):
    def changed(self, *step):
        return step if self.level < 10**9 else open(tmp_path / "no such map")

    with pytest.raises(FileNotFoundError, match="no such map"):
        iape.train(tiny(env=task(changed=changed), steps=64), tmp_path)


@pytest.mark.parametrize("in_the_final_evaluation", [False, True])
def test_sigterm_ends_an_evaluation_and_a_second_one_ends_a_hanging_task(
    in_the_final_evaluation, tmp_path
):
    def changed(self, *step):
        if in_the_final_evaluation and self.level == 2 * 10**9 + 4:
            os.kill(os.getpid(), signal.SIGTERM)
        if not in_the_final_evaluation and (tmp_path / "metrics.jsonl").exists():
            for _ in range(2):
                os.kill(os.getpid(), signal.SIGTERM)
            raise AssertionError("it would hang here")
        return step

    line = flags(env=task(changed=changed), steps=64, curve_levels=1, out=tmp_path)
    with pytest.raises(SystemExit) as stop:
        cli.run(lambda: train.main(line))
    assert (stop.value.code, checkpoints.steps(tmp_path)[0]) == (130, 64 * in_the_final_evaluation)
