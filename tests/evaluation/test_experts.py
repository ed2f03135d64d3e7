"""The experts, and what can be made from any agent: films, recordings and datasets."""

import errno

import imageio_ffmpeg
import jax
import minari
import numpy as np
import pytest
from PIL import Image

import iape
from iape.analysis.measurements import normalised
from iape.evaluation import datasets
from iape.experiments import dataset, evaluate
from iape.games import GAMES
from iape.reporting.report import write_report
from iape.storage import experts
from iape.storage.files import read_csv

RETURNS = {row["game"]: row for row in read_csv(experts.FOLDER / "returns.csv")}
SMALL = {"train_levels": 4, "test_levels": 6, "max_episode_steps": 50}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))


def shards(folder):
    found = list(datasets.read_shards(folder))
    return {name: np.concatenate([shard[name] for shard in found]) for name in found[0]}


def test_every_game_has_a_small_expert_and_together_they_are_good():
    assert sum(path.stat().st_size for path in experts.FOLDER.iterdir()) < 4e6
    scores = []
    for name, game in GAMES.items():
        settings = experts.find_run("", f"expert:{name}").config().settings
        assert (settings.env, settings.mode, settings.unbounded) == (name, "easy", True)
        scores.append(
            normalised(float(RETURNS[name]["test_return"]), game.facts("easy").score_range)
        )
    assert np.mean(scores) >= 0.8
    with pytest.raises(iape.InputError, match="did you mean maze"):
        iape.load_agent("expert:mase")


@pytest.mark.parametrize("name", ["maze", pytest.param("starpilot", marks=pytest.mark.full)])
def test_an_expert_gets_its_listed_return(name, tmp_path):
    found = iape.evaluate(f"Expert:{name}", test_levels=64)["test"]["mean_return"]
    assert found == pytest.approx(float(RETURNS[name]["test_return"]), rel=0.15)
    assert list(tmp_path.glob(f"runs/expert-{name}/evaluations/*/summary.json"))


@pytest.mark.full
def test_a_run_starts_from_an_expert_and_its_gap_is_split(tmp_path):
    given = {"env": "maze", "method": "base", "steps": 2048, "learning_rate": 1e-9, **SMALL}
    summary = iape.train(iape.make_settings(init_from="expert:maze", **given), "run")
    assert summary["train"]["mean_return"] > 7
    looks = iape.evaluate("run", looks=True)["looks"]
    assert [(row["split"], row["episodes"]) for row in looks] == [
        ("new_looks", 4),
        ("new_layouts", 6),
    ]
    shifted = iape.evaluate("run", env_options={"look_shift": 2_000_000_000})["train"]
    assert looks[0]["mean_return"] == shifted["mean_return"]
    assert "Gap from new looks" in write_report(tmp_path / "run").read_text()


@pytest.mark.full
def test_a_film_shows_the_game_beside_the_tiles_in_either_format():
    steps = len(iape.record("expert:maze", [7])["actions"])
    evaluate.main(["expert:maze", "--level", "7", "--gif", "a.gif", "--size", "128"])
    assert Image.open("a.gif").size == (256, 128)
    iape.save_gif("expert:maze", 7, "a.MP4", pixels=True, greedy=True, size=128)
    about, *frames = imageio_ffmpeg.read_frames("a.MP4")
    assert about["size"] == (128, 128) and 0 < len(frames) < 10 * steps
    env = iape.envs.make("maze")
    first = np.frombuffer(frames[0], np.uint8).reshape(128, 128, 3)
    assert np.abs(first.astype(int) - env.render(env.reset(7), 128)).mean() < 8


@pytest.mark.full
def test_a_dataset_has_whole_episodes_resumes_and_outlasts_a_full_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets, "SHARD_STEPS", 100)
    line = ["expert:maze", "--steps", "400", "--random-share", "0.5", "--num-levels", "5", "--out"]
    dataset.main([*line, "whole", "--minari", "test/maze-v0"])
    whole, save = shards(tmp_path / "whole"), np.save

    def fill_the_disk(file, array):
        if len(list(tmp_path.glob("cut/shard*"))) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        save(file, array)

    with monkeypatch.context() as patch, pytest.raises(iape.RunError, match="No space left"):
        patch.setattr(np, "save", fill_the_disk)
        dataset.main([*line, "cut"])
    assert len(list(datasets.read_shards(tmp_path / "cut"))) == 2
    dataset.main([*line, "cut"])
    np.testing.assert_equal(shards(tmp_path / "cut"), whole)
    with pytest.raises(iape.InputError, match="with another seed"):
        dataset.main([*line, "cut", "--seed", "1"])

    env, episodes = (
        iape.envs.make("maze", observation="pixels"),
        minari.load_dataset("test/maze-v0"),
    )
    assert episodes.total_steps == len(whole["done"]) >= 400 and whole["done"][-1]
    step, observe = jax.jit(env.step), jax.jit(env.observe)
    for number, episode in enumerate(episodes):
        states = [env.reset(number % 5)]
        for action, paid in zip(episode.actions, episode.rewards, strict=True):
            state, reward, _ = step(states[-1], action)
            states.append(state)
            assert reward == paid
        assert np.array_equal(episode.observations, [*map(observe, states)])


@pytest.mark.full
def test_a_recording_can_have_the_real_frames_and_random_play_needs_no_agent(tmp_path):
    steps, env = (
        iape.record("expert:maze", [3, 8], pixels=True),
        iape.envs.make("maze", observation="pixels"),
    )
    assert steps["pixels"].shape == (len(steps["actions"]), 64, 64, 3)
    assert np.array_equal(steps["pixels"][steps["times"] == 0][1], env.observe(env.reset(8)))
    dataset.main(["random", "--env", "maze", "--steps", "600", "--out", "random"])
    found = shards(tmp_path / "random")
    assert set(found["actions"]) == set(range(15)) and "logits" not in found
    assert found["last_observations"].shape == (found["done"].sum(), 64, 64, 3)
