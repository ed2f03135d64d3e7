"""What earlier releases wrote and computed still holds."""

import importlib.util
import json
import shutil

import gymnasium
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from helpers import FIXTURES, ROOT, build, edit_config, one_device, tier, tiny

import iape
from iape.config import presets
from iape.experiments import study, train
from iape.reporting.groups import make_groups
from iape.reporting.records import read_records
from iape.reporting.report import write_report
from iape.storage import checkpoints, logs
from iape.storage.files import read_csv, read_json, write_json

RECORDED = json.loads((FIXTURES / "weights.json").read_text())
SIZES = {"steps": 128, "num_envs": 4, "rollout": 8, "train_levels": 4, "test_levels": 4}
SIZES |= {"encoder_units": 4, "memory_units": 4, "method": "base"}
COINRUN = {**SIZES, "encoder_units": 2, "max_episode_steps": 50}
# What each version's run was given, besides `tiny`.
COMMANDS = {1: {}, 2: {"scale_observations": True, "scale_rewards": True, "skip": True}}
COMMANDS[2] |= {"optimizer": "muon", "sampler": "plr", "sampler_options": {"rho": 0.5}}
COMMANDS[2] |= {"validation_levels": 3}
COMMANDS[3] = COMMANDS[2] | {
    "memory": "gru",
    "bonus": "e3b",
    "bonus_weight": 0.4,
    "bonus_options": {"size": 2, "units": 2},
}
COMMANDS[4] = {"bonus": "count", "bonus_options": {"bits": 64}, "scale_observations": True}


@pytest.fixture
def old(tmp_path, monkeypatch):
    """The user's module, with the folders of format 1 as the working directory."""
    monkeypatch.chdir(shutil.copytree(FIXTURES / "folders_v1", tmp_path / "old"))
    gymnasium.registry.pop("OldScreen-v0", None)
    spec = importlib.util.spec_from_file_location("old_parts", tmp_path / "old/old_parts.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def assert_acts_as_it_did(run, **named):
    summary, policies = read_json(run / "summary.json"), read_csv(run / "policies.csv")
    found = iape.evaluate(run, **named)
    assert {name: found[name] for name in summary} == summary
    for now, then in zip(read_csv(run / "policies.csv"), policies, strict=True):
        assert float(now["p0"]) == pytest.approx(float(then["p0"]), abs=1e-5)


@pytest.mark.parametrize("version", COMMANDS)
@pytest.mark.full
def test_the_committed_run_evaluates_resumes_and_reports(version, tmp_path):
    run = shutil.copytree(FIXTURES / f"run_v{version}", tmp_path / "run")
    rows = logs.read_rows(run)
    assert read_json(run / "config.json")["format_version"] == version
    assert_acts_as_it_did(run)
    settings = {**vars(iape.load_agent(run).settings), "steps": 768}
    assert iape.train(iape.Settings(**settings), run)["steps"] == 768
    assert logs.read_rows(run)[:-1] == rows
    assert "| iape" in write_report(run).read_text()


@pytest.mark.parametrize("version", [1, 2, 3])
def test_an_old_command_trains_its_run_on_and_records_where_the_learner_changed(version, tmp_path):
    run = shutil.copytree(FIXTURES / f"run_v{version}", tmp_path / "run")
    expected, rows = checkpoints.newest(run).arrays, logs.read_rows(run)
    shutil.rmtree(run / "checkpoints/640")
    (run / "summary.json").unlink()
    iape.train(tiny(**COMMANDS[version]), run)
    assert checkpoints.newest(run).arrays.keys() == expected.keys()
    # The next rollout is played by the saved weights, and only later ones by today's learner.
    assert logs.read_rows(run)[-1]["entropy"] == pytest.approx(rows[-1]["entropy"], 0.02)
    config = read_json(run / "config.json")
    assert (config["control_variate"], config["learner_since"]) == (False, {"3": 512})


def test_a_run_that_changed_its_learner_gets_its_own_row(tmp_path):
    for seed, since in enumerate([{}, {"3": 640}, {"3": 512}]):
        run = shutil.copytree(FIXTURES / "run_v3", tmp_path / str(seed))
        edit_config(run, seed=seed, learner_since=since)
    (groups,) = make_groups(read_records(tmp_path)[0])[0].values()
    assert [list(group.records) for group in groups] == [[0, 1], [2]]
    assert "learner=3 from 512" in groups[1].label


def test_statistics_without_a_range_count_no_entry_as_constant():
    moments = checkpoints.newest(FIXTURES / "run_v2").variables()["observation_scaling"]["entries"]
    assert (moments["low"] < -1e38).all() and (moments["high"] > 1e38).all()


PARTS = {"env": "my_env.py:Doors", "encoder": "my_encoder.py:Wide"}
FOLDERS_V3 = {
    "parts": {**PARTS, "encoder_options": {"width": 4}, "loss": "my_loss.py:loss"},
    "sprites": {"env": "bigfish"},
    "novelty": {"env": "maze", "env_options": {"window": 3}, "method": "novelty", "cutout": True},
}
FOLDERS_V3["novelty"] |= {"bonus": "count", "bonus_options": {"bits": 64}}


@pytest.mark.full
@pytest.mark.parametrize("name", FOLDERS_V3)
def test_a_folder_of_format_3_acts_as_it_did_and_trains_on(name, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES / "folders_v3", tmp_path / "old"))
    assert_acts_as_it_did(tmp_path / "old" / name, **(PARTS if name == "parts" else {}))
    sizes = {**COINRUN, "method": "iape", "heads": 2, "memory_units": 2, "steps": 160}
    assert iape.train(iape.make_settings(**sizes | FOLDERS_V3[name]), name)["steps"] == 160


@pytest.mark.full
def test_an_old_command_finds_its_default_folder_and_keeps_its_preset(old, tmp_path):
    (run,) = (tmp_path / "old/runs").iterdir()
    assert iape.make_settings(**COINRUN).optimizer == "muon"
    assert_acts_as_it_did(run)
    train.main([f"--{name}={value}" for name, value in {**COINRUN, "steps": 160}.items()])
    assert list(run.parent.iterdir()) == [run]
    config = read_json(run / "config.json")
    assert (config["steps"], config["optimizer"], config["observation"]) == (160, "adam", "tiles")
    with pytest.raises(iape.InputError, match="--optimizer was adam and is now muon"):
        iape.train(iape.make_settings(**COINRUN, optimizer="muon"), run)


@pytest.mark.full
def test_a_preset_can_be_retuned_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    iape.train(tiny(steps=64))
    monkeypatch.setitem(presets.PRESETS["quick"], "learning_rate", 0.5)
    iape.train(tiny(steps=128))
    (run,) = (tmp_path / "runs").iterdir()
    assert read_json(run / "config.json")["learning_rate"] == 3e-3
    with pytest.raises(iape.InputError, match=r"--learning-rate was 0\.003 and is now 0\.5"):
        iape.train(tiny(steps=128, learning_rate=0.5), run)


def test_an_old_study_starts_its_other_cells_with_the_old_preset(old, tmp_path, monkeypatch):
    (run,) = (tmp_path / "old/runs").iterdir()
    out = run.rename(run.with_name("coinrun-base-train_levels=4-seed0")).parent
    write_json(
        out / "study.json", {"format_version": 1, "cells": {p.name: None for p in out.iterdir()}}
    )
    started = []
    monkeypatch.setattr(
        study.study.Worker, "_finish", lambda _, cell: started.append(cell.settings())
    )
    study.main(
        [
            *(f"--{k}={v}" for k, v in COINRUN.items()),
            "--seeds=2",
            "--evaluate-heads=false",
            f"--out={out}",
        ]
    )
    assert [(s.seed, s.optimizer, s.observation) for s in started] == [(1, "adam", "tiles")]


@pytest.mark.full
def test_a_users_loss_resumes_by_its_name(old, tmp_path):
    longer = {**SIZES, "env": "bandit", "steps": 160}
    for _ in range(2):
        assert (
            iape.train(iape.make_settings(**longer), "python_loss", loss=old.pushing(2.0))["steps"]
            == 160
        )
    with pytest.raises(iape.InputError, match=r"--loss\.power was 2 and is now 4"):
        iape.train(
            iape.make_settings(**longer, loss="old_parts.py:loss", loss_options={"power": 4}),
            "file_loss",
        )
    with pytest.raises(iape.InputError, match="has changed"):
        iape.train(iape.make_settings(**longer), "python_loss", loss=old.pushing(3.0))
    assert (
        iape.train(iape.make_settings(**longer, loss="old_parts.py:loss"), "file_loss")["steps"]
        == 160
    )


@pytest.mark.full
def test_uint8_keeps_its_old_scale_and_its_old_reading(old, tmp_path):
    run = tmp_path / "old/uint8"
    assert_acts_as_it_did(run)
    assert iape.envs.make("gym:OldScreen-v0").spec.picture == (8, 8, 2)
    iape.train(iape.make_settings(**{**SIZES, "steps": 160}, env="gym:OldScreen-v0"), run)
    agent = iape.load_agent(run)
    assert (agent.steps, agent.network.spec.picture, set(agent.variables)) == (
        160,
        None,
        {"params"},
    )


def test_checkpoints_that_were_written_under_brackets_load_after_all(old, tmp_path):
    assert_acts_as_it_did(tmp_path / "old/brackets")


def weights_after_three_iterations(case):
    settings = iape.make_settings(**case["settings"]).with_preset(case["preset_values"])
    driver = build(settings).driver(one_device())
    driver.load(driver.initial(0))
    driver.advance(3)
    arrays = sorted(flatten_dict(driver.variables()).items())
    weights = np.concatenate(
        [np.ravel(array) for path, array in arrays if path[-1] not in ("low", "high")]
    )
    return weights[:: -(-len(weights) // 60)]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(n, marks=tier(n.endswith("iape"), n.startswith("learner3") or "-plr" in n))
        for n in RECORDED
    ],
)
def test_the_weights_after_a_few_updates_are_as_recorded(name, monkeypatch):
    monkeypatch.chdir(ROOT)
    found = weights_after_three_iterations(RECORDED[name])
    np.testing.assert_allclose(found, RECORDED[name]["weights"], atol=2e-5)
