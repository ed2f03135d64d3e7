"""`agent.step`, recordings and the probe."""

import numpy as np
import pytest
from helpers import assert_trees_close, tiny
from probes import Countdown, OnHost

import iape
from iape.analysis.probe import probe_accuracies
from iape.experiments import evaluate
from iape.reporting.report import write_report
from iape.storage.files import read_csv


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("run")
    iape.train(tiny(), path)
    return path


def test_a_recording_holds_the_evaluated_episodes_and_what_the_agent_computed(run):
    steps, agent = iape.record(run, levels=[3, 1]), iape.load_agent(run)
    assert steps["levels"].tolist() == [3] * 8 + [1] * 8
    assert set(iape.record(run, levels="13")["levels"]) == {13}
    assert steps["done"].tolist() == ([False] * 7 + [True]) * 2
    returns = {row["level"]: float(row["return"]) for row in read_csv(run / "episodes.csv")}
    assert steps["rewards"].reshape(2, 8).sum(axis=1).tolist() == [returns["3"], returns["1"]]
    state, previous = agent.start(), None
    for row in range(8, 16):
        state, outputs = agent.step(state, steps["observations"][row], previous)
        assert_trees_close(
            outputs._asdict(), {name: steps[name][row] for name in outputs._asdict()}, 1e-5
        )
        previous = steps["actions"][row]
    assert [array.shape for array in outputs._asdict().values()] == [(2, 4), (2,), (8,), (8,)]
    for wrong, message in ((None, "needs the previous action"), (4, "out of range")):
        with pytest.raises(iape.InputError, match=message):
            agent.step(state, steps["observations"][0], wrong)


@pytest.mark.full
def test_the_host_is_recorded_as_the_device_is(tmp_path):
    iape.train(tiny(steps=64), tmp_path, env=Countdown())
    found = [
        iape.record(tmp_path, range(40), env=env, episodes=2)
        for env in (Countdown(), OnHost(Countdown()))
    ]
    assert found[0]["levels"].tolist() == [n for n in range(40) for _ in range(2 * (1 + n % 3))]
    assert_trees_close(*found, 1e-5)


def test_the_command_saves_a_recording_and_the_report_shows_the_probe(run, tmp_path, capsys):
    evaluate.main([str(run), "--record", str(tmp_path / "steps.npz"), "--probe"])
    assert np.load(tmp_path / "steps.npz")["beliefs"].shape == (11 * 8, 8)
    assert "20.0% by chance" in capsys.readouterr().out
    assert [row["split"] for row in read_csv(run / "probe.csv")] == ["train", "test"]
    assert "Level from belief, train" in write_report(run).read_text()


def test_the_probe_finds_a_level_that_is_there_and_is_not_fooled_by_an_episode():
    random = np.random.default_rng(0)
    levels, repeats, times = np.indices((50, 8, 4)).reshape(3, -1)
    of_levels, of_episodes = random.normal(size=(50, 20)), random.normal(size=(50, 8, 20))
    steps = {"levels": levels, "repeats": repeats, "times": times, "done": times == 3}
    steps["beliefs"] = of_levels[levels] + 0.1 * random.normal(size=(len(levels), 20))
    found = probe_accuracies(steps | {"features": of_episodes[levels, repeats]})
    assert (found["beliefs"], found["chance"]) == (1, 0.02)
    assert found["features"] < 0.07


def test_the_probe_scores_no_copy_of_an_episode_that_it_was_fitted_to():
    levels, repeats, times = np.indices((50, 8, 4)).reshape(3, -1)
    steps = {"levels": levels, "repeats": repeats, "times": times, "done": times == 3}
    noise = np.random.default_rng(0).normal(size=(50, 2, 20))
    steps["beliefs"] = steps["features"] = noise[levels, (repeats == 7) * 1]
    found = probe_accuracies(steps)
    assert found["episodes"] == 50 and found["beliefs"] < 0.1
    with pytest.raises(iape.InputError, match="episodes that differ"):
        probe_accuracies(steps | dict.fromkeys(("beliefs", "features"), noise[levels, 0]))
