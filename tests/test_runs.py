"""A run's folder, and that no run is lost."""

import errno
import json
import os
import shutil
import signal
import subprocess
import time

import jax
import numpy as np
import pytest
from helpers import FIXTURES, assert_trees_close, command, flags, tiny, untimed_rows
from PIL import Image

import iape
from iape.experiments import evaluate, train
from iape.runs import checkpoints, folder, logs
from iape.runs.files import read_csv, read_json, write_json
from iape.runs.report import write_report


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    path = tmp_path_factory.mktemp("finished")
    iape.train(tiny(), path)
    return path


@pytest.fixture
def run(finished, tmp_path):
    """A copy in another place."""
    return shutil.copytree(finished, tmp_path / "moved here")


def assert_same_run(one, other):
    assert_trees_close(checkpoints.newest(one).arrays, checkpoints.newest(other).arrays)
    assert untimed_rows(one) == untimed_rows(other)
    assert len((one / logs.METRICS).read_text().splitlines()) == len(untimed_rows(one))
    for name in ("episodes.csv", "policies.csv", "summary.json"):
        assert (one / name).read_bytes() == (other / name).read_bytes()


def edit_config(run, **changes):
    write_json(run / "config.json", {**read_json(run / "config.json"), **changes})


def test_the_folder_holds_what_the_format_promises(finished):
    config, summary = (read_json(finished / name) for name in ("config.json", "summary.json"))
    assert (config["format_version"], config["heads"], config["encoder"]) == (1, 2, "dense")
    assert config["versions"]["jax"] == jax.__version__
    rows = logs.read_rows(finished)
    assert [row["step"] for row in rows] == [128, 256, 384, 512, 640]
    logged = {"loss", "steps_per_second", "episode_return", "entropy", "clipped_share"}
    assert logged | {"first_ratio", "head_disagreement"} <= set(rows[0])
    assert sum(rows[0]["head_share"]) == pytest.approx(1)
    assert (rows[0]["episodes"], rows[0]["episode_length"]) == (16, 8)
    episodes = read_csv(finished / "episodes.csv")
    for split, levels in (("train", range(6)), ("test", range(2 * 10**9, 2 * 10**9 + 5))):
        own = [row for row in episodes if row["split"] == split]
        assert [int(row["level"]) for row in own] == list(levels)
        assert summary[split]["mean_return"] == pytest.approx(
            np.mean([float(r["return"]) for r in own])
        )
    assert checkpoints.steps(finished) == [640, 512]
    assert b"clipped_share" in next(finished.glob("tensorboard/*tfevents*")).read_bytes()
    assert Image.open(finished / "curve.png").width > 500


def test_the_same_command_again_changes_nothing_and_prints_the_figures(run, finished, capsys):
    train.main(flags(out=run))
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("Devices: ")
    assert [line.split()[0] for line in lines[-3:]] == ["train", "test", "gap"]
    assert logs.read_rows(run) == logs.read_rows(finished)


def test_evaluate_repeats_the_results_and_takes_more_episodes(run, finished):
    (run / "episodes.csv").unlink()
    evaluate.main([str(run)])
    assert_same_run(run, finished)
    evaluate.main([str(run), "--episodes", "3"])
    assert read_json(run / "summary.json")["test"]["episodes"] == 15
    with pytest.raises(iape.InputError, match="but the agent was trained on"):
        iape.evaluate(run, env="gym:CartPole-v1")


def test_unfinished_weights_are_never_used_silently(run, finished, capsys):
    iape.load_agent(run)
    assert "unfinished" not in capsys.readouterr().err
    shutil.rmtree(run / "checkpoints" / "640")
    iape.evaluate(run)
    assert "unfinished: its weights are from step 512 of 640" in capsys.readouterr().err
    assert read_json(run / "evaluations" / "bandit-step512" / "summary.json")["steps"] == 512
    assert (run / "summary.json").read_bytes() == (finished / "summary.json").read_bytes()


def test_raising_the_steps_extends_a_run(finished, tmp_path):
    iape.train(tiny(steps=256), tmp_path)
    iape.train(tiny(), tmp_path)
    assert_same_run(tmp_path, finished)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"seed": 1}, "--seed was 0 and is now 1"), ({"steps": 64}, "can only rise")],
)
def test_any_other_change_is_refused(run, finished, change, message):
    with pytest.raises(iape.InputError, match=message):
        iape.train(tiny(**change), run)
    assert_same_run(run, finished)


def test_signals_at_any_moment_change_nothing(tmp_path):
    steps, killed = 64 * 120, tmp_path / "killed"
    iape.train(tiny(steps=steps), tmp_path / "alone")
    for number, rows, delay in (
        (signal.SIGKILL, 4, 0.0),
        (signal.SIGTERM, 14, 0.0),
        (signal.SIGKILL, 27, 0.05),
    ):
        process = subprocess.Popen(
            command("train", *flags(steps=steps, out=killed)), stderr=subprocess.PIPE
        )
        while len(logs.read_rows(killed)) < rows:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.002)
        if number == signal.SIGTERM:
            with (
                pytest.raises(iape.InputError, match="in use by another process"),
                folder.locked(killed),
            ):
                pass
        time.sleep(delay)
        process.send_signal(number)
        errors = process.communicate()[1]
        assert not (killed / "summary.json").exists()
        if number == signal.SIGTERM:
            assert (process.returncode, b"run the same command" in errors) == (130, True)
            assert checkpoints.steps(killed)[0] == logs.read_rows(killed)[-1]["step"]
    with (killed / logs.METRICS).open("a") as file:
        file.write('{"step": 99')
    iape.train(tiny(steps=steps), killed)
    assert_same_run(killed, tmp_path / "alone")


def test_ctrl_c_saves_between_checkpoints(finished, tmp_path, monkeypatch):
    write = logs.Log.write
    with monkeypatch.context() as patch, pytest.raises(iape.RunError, match="at step 128"):
        patch.setattr(
            logs.Log, "write", lambda *a: (write(*a), os.kill(os.getpid(), signal.SIGINT))
        )
        iape.train(tiny(), tmp_path)
    iape.train(tiny(), tmp_path)
    assert_same_run(tmp_path, finished)


@pytest.mark.parametrize("damage", ["truncate", "flip", "empty"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(run, finished, damage, capsys):
    files = [path for path in (run / "checkpoints" / "640").rglob("*") if path.is_file()]
    for path in files if damage == "empty" else [p for p in files if p.parent.name == "d"]:
        data = bytearray(path.read_bytes())
        data[len(data) // 2 :: 97] = bytes(byte ^ 1 for byte in data[len(data) // 2 :: 97])
        path.write_bytes({"truncate": data[: len(data) // 2], "flip": data, "empty": b""}[damage])
    iape.train(tiny(), run)
    assert "step 640 is corrupt" in capsys.readouterr().err
    assert_same_run(run, finished)


@pytest.mark.parametrize(
    "target", ["orbax.checkpoint.PyTreeCheckpointHandler.finalize", "iape.runs.logs.Log.write"]
)
def test_a_full_disk_stops_the_run_and_keeps_the_checkpoints(run, monkeypatch, target):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(iape.RunError, match="No space left"):
        patch.setattr(target, full)
        iape.train(tiny(steps=768), run)
    assert checkpoints.newest(run).step == 640
    assert iape.train(tiny(steps=768), run)["steps"] == 768


def test_a_newer_format_is_refused(run):
    edit_config(run, format_version=2)
    for attempt in (iape.evaluate, iape.load_agent, lambda path: iape.train(tiny(), path)):
        with pytest.raises(iape.InputError, match="format_version 2, which is newer"):
            attempt(run)


def test_someone_elses_folder_runs_none_of_their_code(run, monkeypatch):
    (run / "theirs.py").write_text("raise SystemExit('their code ran')")
    monkeypatch.syspath_prepend(run)
    edit_config(run, loss=f"{run}/theirs.py:loss", loss_sha256="0" * 64)
    assert iape.evaluate(run)["steps"] == 640
    assert "theirs.py:loss" in write_report(run).read_text()
    edit_config(run, evaluation_policy="custom")
    with pytest.raises(iape.InputError, match="name it with --loss"):
        iape.evaluate(run)
    edit_config(run, evaluation_policy="consensus", env="gym:theirs:Game-v0")
    with pytest.raises(iape.InputError, match="name it with --env"):
        iape.evaluate(run)


def test_a_loaded_agent_acts_with_memory(finished):
    agent, key = iape.load_agent(finished), jax.random.PRNGKey(0)
    first, action = agent.act(agent.start(), [1, 0], key)
    second, _ = agent.act(first, [1, 0], key)
    assert (agent.steps, int(first.previous_action[0])) == (640, int(action))
    assert (first.memory.cell != second.memory.cell).any()
    with pytest.raises(iape.InputError, match="shape"):
        agent.act(first, [1, 0, 0], key)


def test_the_committed_run_of_format_1_evaluates_resumes_and_reports(tmp_path):
    run = shutil.copytree(FIXTURES / "run_v1", tmp_path / "run")
    saved = json.loads((run / "summary.json").read_text())
    rows, policies = logs.read_rows(run), read_csv(run / "policies.csv")
    assert iape.evaluate(run) == saved
    for now, then in zip(read_csv(run / "policies.csv"), policies, strict=True):
        assert float(now["p0"]) == pytest.approx(float(then["p0"]), abs=1e-4)
    settings = {**vars(iape.load_agent(run).settings), "steps": 768}
    assert iape.train(iape.Settings(**settings), run)["steps"] == 768
    assert logs.read_rows(run)[:-1] == rows
    assert "| iape" in write_report(run).read_text()
