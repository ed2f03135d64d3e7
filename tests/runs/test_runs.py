"""A run's folder, and that no run is lost."""

import errno
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import TINY, assert_same_run, assert_trees_close, command, edit_config, flags, tiny
from PIL import Image

import iape
from iape.experiments import evaluate, train
from iape.networks import Inputs
from iape.reporting.report import write_report
from iape.storage import checkpoints, logs
from iape.storage.files import read_csv, read_json
from iape.storage.locks import locked


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    path = tmp_path_factory.mktemp("finished")
    iape.train(tiny(), path)
    return path


@pytest.fixture
def run(finished, tmp_path):
    """A copy in another place."""
    return shutil.copytree(finished, tmp_path / "moved here")


def test_the_folder_holds_what_the_format_promises(finished):
    config, summary = (read_json(finished / name) for name in ("config.json", "summary.json"))
    assert (config["format_version"], config["heads"], config["encoder"]) == (4, 2, "dense")
    assert sorted(config["request"]) == sorted([*TINY, "method", "preset"])
    assert config["versions"]["jax"] == jax.__version__
    rows = logs.read_rows(finished)
    assert [row["step"] for row in rows] == [128, 256, 384, 512, 640]
    logged = {"loss", "steps_per_second", "episode_return", "entropy", "clipped_share"}
    assert logged | {"first_ratio", "head_disagreement", "approx_kl", "explained_variance"} <= set(
        rows[0]
    )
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
    assert (
        read_json(run / "evaluations/bandit-episodes=3-step640/summary.json")["test"]["episodes"]
        == 15
    )
    assert_same_run(run, finished)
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


@pytest.mark.full
def test_signals_at_any_moment_change_nothing(tmp_path):
    steps, killed = 64 * 120, tmp_path / "killed"
    iape.train(tiny(steps=steps), tmp_path / "alone")
    for number, rows, delay in (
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
                locked(killed),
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
    "target", ["orbax.checkpoint.PyTreeCheckpointHandler.finalize", "os.fsync"]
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
    edit_config(run, format_version=5)
    for attempt in (iape.evaluate, iape.load_agent, lambda path: iape.train(tiny(), path)):
        with pytest.raises(iape.InputError, match="format_version 5, which is newer"):
            attempt(run)


def test_someone_elses_folder_runs_none_of_their_code(run, monkeypatch):
    (run / "theirs.py").write_text("raise SystemExit('their code ran')")
    monkeypatch.syspath_prepend(run)

    def name_part(**part):
        edit_config(run, **part, request=read_json(run / "config.json")["request"] | part)

    name_part(loss=f"{run}/theirs.py:loss")
    assert iape.evaluate(run)["steps"] == 640
    assert "theirs.py:loss" in write_report(run).read_text()
    edit_config(run, evaluation_policy="custom")
    with pytest.raises(iape.InputError, match="name it with --loss"):
        iape.evaluate(run)
    edit_config(run, evaluation_policy="consensus")
    for kind, name in (
        ("env", "gym:theirs:Game-v0"),
        ("env", "theirs:Game"),
        ("encoder", "theirs:Net"),
    ):
        name_part(**{kind: name})
        with pytest.raises(iape.InputError, match=f"name it with --{kind}"):
            iape.evaluate(run)
        assert name in write_report(run).read_text()


def test_a_loaded_agent_acts_with_memory(finished):
    agent, key = iape.load_agent(finished), jax.random.PRNGKey(0)
    first, action = agent.act(agent.start(), [1, 0], key)
    second, _ = agent.act(first, [1, 0], key)
    assert (agent.steps, int(first.previous_action[0])) == (640, int(action))
    assert (first.memory.cell != second.memory.cell).any()
    with pytest.raises(iape.InputError, match="shape"):
        agent.act(first, [1, 0, 0], key)


@pytest.mark.parametrize("name", ["runs [old]", "50% of a*b? #1", "gs:x é"])
@pytest.mark.full
def test_any_legal_path_works(name, finished, tmp_path):
    iape.train(tiny(steps=256), tmp_path / name / "a")
    iape.train(tiny(), tmp_path / name / "a")
    assert_same_run(tmp_path / name / "a", finished)


def test_a_checkpoint_that_does_not_load_does_not_count(run, monkeypatch):
    copy = checkpoints._copy

    def lose_the_data(source, target, sync=False):
        copy(source, target, sync)
        if sync:
            shutil.rmtree(target / "ocdbt.process_0")

    monkeypatch.setattr(checkpoints, "_copy", lose_the_data)
    with pytest.raises(iape.RunError, match="at step 768 could not be written"):
        iape.train(tiny(steps=768), run)
    assert checkpoints.steps(run) == [640, 512]


@pytest.mark.parametrize("url", ["gs://bucket/run", Path("s3://bucket/run")])
def test_a_url_is_refused(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(iape.InputError, match="://bucket/run is a URL: mount the bucket"):
        iape.train(tiny(), url)
    assert not any(tmp_path.iterdir())


def stop_at(step):
    def callback(row):
        if row["step"] >= step:
            raise KeyError

    return callback


def test_a_mistyped_number_of_steps_loses_nothing(run, finished):
    with pytest.raises(KeyError):
        iape.train(tiny(steps="640k", checkpoint_every="1M"), run, callback=stop_at(768))
    assert (run / "summary.json").read_bytes() == (finished / "summary.json").read_bytes()
    assert "Left out" not in write_report(run).read_text()
    iape.train(tiny(), run)
    assert_same_run(run, finished)
    assert read_json(run / "config.json") == read_json(finished / "config.json")


def test_results_and_their_weights_stay_and_steps_can_fall_to_the_newest_checkpoint(run):
    with pytest.raises(KeyError):
        iape.train(tiny(steps="640k"), run, callback=stop_at(1280))
    assert checkpoints.steps(run) == [1280, 1024, 640]
    with pytest.raises(iape.InputError, match="its results are from step 640"):
        iape.train(tiny(), run)
    assert iape.train(tiny(steps=1280), run)["steps"] == 1280
    assert checkpoints.steps(run) == [1280, 1024]
    assert read_json(run / "config.json")["extensions"] == [
        {"at": 640, "steps_before": 640},
        {"at": 1280, "steps_before": 640_000},
    ]


def test_what_is_only_recorded_may_change(run, finished):
    summary = iape.train(
        tiny(checkpoint_every=64, log_every=64, episodes=2, validation_levels=3), run
    )
    assert (summary["test"]["episodes"], summary["validation"]["episodes"]) == (10, 6)
    assert logs.read_rows(run) == logs.read_rows(finished)
    assert read_json(run / "config.json")["checkpoint_every"] == 64


@pytest.mark.parametrize("name", ["episodes.csv", "policies.csv", "config.json", "curve.png"])
def test_the_same_command_repairs_what_is_missing(run, finished, name):
    (run / name).unlink()
    iape.train(tiny(), run)
    assert (run / name).read_bytes() == (finished / name).read_bytes()


def test_without_locks_a_dead_run_blocks_nothing(run, monkeypatch, capsys):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", unsupported)
    (run / ".lock").write_text("12345\nanother-host\n")
    assert iape.train(tiny(steps=768), run)["steps"] == 768
    assert write_report(run).exists()
    assert "has no locks" in capsys.readouterr().err


def test_the_callback_gets_each_row_and_the_bar_says_what_it_waits_for(tmp_path, capsys):
    rows = []
    summary = iape.train(tiny(validation_levels=3), tmp_path, callback=rows.append)
    assert rows == logs.read_rows(tmp_path)
    assert "validation_return" in rows[-1]
    assert rows[-1]["validation_return"] == summary["validation"]["mean_return"]
    levels = [
        row["level"] for row in read_csv(tmp_path / "episodes.csv") if row["split"] == "validation"
    ]
    assert levels == ["1900000000", "1900000001", "1900000002"]
    printed = capsys.readouterr().err
    assert "Compiling:" in printed
    assert "Evaluating:" in printed


def test_other_evaluations_leave_the_runs_own_results(run, finished, tmp_path):
    own = {row["level"]: row["return"] for row in read_csv(run / "episodes.csv")}
    evaluate.main([str(run), "--levels", "3", "77", "1", "--out", str(tmp_path / "chosen")])
    rows = read_csv(tmp_path / "chosen/episodes.csv")
    assert [row["level"] for row in rows] == ["3", "77", "1"]
    assert (rows[0]["return"], rows[2]["return"]) == (own["3"], own["1"])
    assert iape.evaluate(run, test_start="1k", test_levels=7)["test"]["episodes"] == 7
    assert iape.evaluate(run, env_options={"horizon": 3})["test"]["mean_length"] == 3
    iape.evaluate(run, greedy=True, episodes=4)
    returns = [
        row["return"]
        for row in read_csv(run / "evaluations/bandit-greedy-episodes=4-step640/episodes.csv")
    ]
    assert returns == np.repeat(returns[::4], 4).tolist()
    assert len(list(run.glob("evaluations/*"))) == 3
    assert_same_run(run, finished)
    for wrong, message in (
        ({"test_start": 3}, "overlap"),
        ({"mode": "hard"}, "does not apply"),
        ({"levels": [-1]}, "at least 0"),
    ):
        with pytest.raises(iape.InputError, match=message):
            iape.evaluate(run, **wrong)


@pytest.mark.full
def test_a_run_starts_from_anothers_weights_and_records_it(run, tmp_path):
    settings = tiny(init_from=run, train_start=50, test_start=3, loss="ppo", steps=64, seed=1)
    summary = iape.train(settings, tmp_path / "warm")
    source = checkpoints.newest(run).variables()
    assert "3 of the test levels were open to training" in summary["notes"][-1]
    record = read_json(tmp_path / "warm/config.json")["initial_weights"]
    assert (record["folder"], record["step"]) == (str(run), 640)
    shutil.rmtree(tmp_path / "warm/checkpoints/64")
    first = checkpoints.newest(tmp_path / "warm").variables()
    assert source.pop("reward_scaling")["count"] > 600
    assert_trees_close(first.pop("reward_scaling"), iape.scaling.first_moments())
    assert_trees_close(first, source)
    with pytest.raises(iape.InputError, match=r"do not fit: .* \(that run has --heads 2\)"):
        iape.train(tiny(init_from=run, heads=3), tmp_path / "unfit")
    assert not (tmp_path / "unfit").exists()
    shutil.rmtree(run)
    assert iape.train(settings, tmp_path / "warm") == summary


@pytest.mark.full
def test_leep_is_evaluated_with_the_link(tmp_path):
    settings = tiny(loss="leep", steps=256, learning_rate=0.1, bandit_horizon=1, shared_layer=False)
    iape.train(settings, tmp_path)
    agent = iape.load_agent(tmp_path)
    inputs = Inputs(np.float32([[1, 0]]), np.zeros(1, int), np.ones(1, bool))
    logits = agent.network.step(agent.variables, agent.start().memory, inputs)[1].logits[0]
    link, consensus = (
        np.exp(policy(logits)) for policy in (iape.ensemble.link, iape.ensemble.consensus)
    )
    assert np.abs(link - consensus).max() > 0.01
    for folder in (tmp_path, tmp_path / "again"):
        row = read_csv(folder / "policies.csv")[0]
        assert [float(row[f"p{action}"]) for action in range(4)] == pytest.approx(link, abs=1e-4)
        iape.evaluate(tmp_path, out=tmp_path / "again")


@pytest.mark.full
def test_levels_that_training_never_played_are_counted(tmp_path):
    notes = iape.train(tiny(train_levels=1000, steps=64, test_start="1900M"), tmp_path)["notes"]
    assert "training never played 992 of the 1000 levels" in notes[0]
    assert "meant for validation" in notes[1]
    assert "992 of the 1000" in write_report(tmp_path).read_text()


@pytest.mark.full
def test_a_warm_start_compares_what_things_are_and_not_how_they_are_spelled(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text("import iape\ndef game(): return iape.envs.make('bandit')")
    iape.train(tiny(env="mine.py:game", shared_layer=True, steps=64), "source")
    again = {"env": "./mine.py:game", "shared_layer": True, "steps": 64, "init_from": "source"}
    with pytest.raises(iape.InputError, match=r"for --own-scale 0\.2, and not 5"):
        iape.train(tiny(**again, own_scale=5), "unfit")
    summary = iape.train(tiny(**again, train_start=50, test_start=0), "warm")
    assert "5 of the test levels were open to training" in summary["notes"][-1]
    assert "yet its weights fit" not in capsys.readouterr().err
    edit_config(Path("source"), encoder="theirs.py:Net", fingerprints={})
    iape.train(tiny(**again), "other")
    assert "the encoder is not that of --init-from source" in capsys.readouterr().err


def test_results_are_never_mixed_with_those_of_another_request(run, tmp_path):
    iape.evaluate(run, heads=True, out=tmp_path / "out")
    iape.evaluate(run, levels=[1], out=tmp_path / "out")
    assert not (tmp_path / "out/heads.csv").exists()
    iape.evaluate(run, heads=True)
    iape.evaluate(run)
    assert (run / "heads.csv").exists()


def test_heads_do_not_play_the_validation_levels(run):
    iape.train(tiny(validation_levels=3, evaluate_heads=True), run)
    assert {row["split"] for row in read_csv(run / "heads.csv")} == {"train", "test"}


def test_an_evaluation_that_does_not_fit_in_memory_is_refused(run, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "2000")
    with pytest.raises(iape.InputError, match="GB of memory: evaluate fewer levels"):
        iape.evaluate(run, test_levels="5M")


@pytest.mark.full
def test_a_run_whose_weights_are_nearly_all_clipped_says_so(finished, tmp_path):
    assert "notes" not in read_json(finished / "summary.json")
    (note,) = iape.train(tiny(w_min=1, w_max=1), tmp_path)["notes"]
    assert "of the importance weights were clipped" in note
    assert iape.evaluate(tmp_path)["notes"] == [note]


def test_what_a_user_keeps_among_the_checkpoints_is_left_alone(run):
    for name in ("640-best", "0640", "notes.partial"):
        shutil.copytree(run / "checkpoints/640", run / "checkpoints" / name)
    (run / "checkpoints/768.zip").touch()
    iape.train(tiny(steps=1024), run)
    found = {path.name for path in (run / "checkpoints").iterdir()}
    assert found == {"768", "1024", "640-best", "0640", "notes.partial", "768.zip"}


def test_a_command_that_leaves_out_a_flag_discards_nothing_that_it_kept(run):
    kept = {"keep_checkpoints": 100, "episodes": 3, "validation_levels": 2}
    summary = iape.train(tiny(steps=1024, **kept), run)
    assert iape.train(tiny(steps=1024), run) == summary
    assert iape.train(tiny(steps=1280), run)["validation"]["episodes"] == 6
    assert checkpoints.steps(run) == [1280, 1024, 768, 640, 512]
    assert iape.train(tiny(steps=1280, episodes=1), run)["test"]["episodes"] == 5


def test_a_recording_that_cannot_be_written_leaves_the_earlier_one(run, monkeypatch):
    def fill_up(file, **_):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    (run / "steps.npz").write_bytes(b"earlier")
    monkeypatch.setattr(np, "savez_compressed", fill_up)
    with pytest.raises(iape.RunError, match="No space left"):
        iape.evaluate(run, record=run / "steps.npz")
    assert [path.read_bytes() for path in run.glob("*steps.npz*")] == [b"earlier"]


def test_a_limit_on_file_size_is_not_taken_for_damage(run, monkeypatch, capsys):
    def refuse(*_, **__):
        raise OSError(errno.EFBIG, "File too large")

    monkeypatch.setattr(Path, "mkdir", refuse)
    with pytest.raises(iape.RunError, match="File too large"):
        iape.load_agent(run)
    assert "corrupt" not in capsys.readouterr().err


def test_a_torn_config_names_its_spare(run):
    (run / "config.json").write_text("{")
    with pytest.raises(iape.InputError, match=r"copy its spare, \.config\.spare"):
        iape.train(tiny(), run)
    shutil.copy(run / ".config.spare", run / "config.json")
    assert iape.train(tiny(), run)["steps"] == 640


def test_an_edit_to_a_built_in_loss_is_refused_on_resuming_and_never_pooled(run, monkeypatch):
    def flipped(*given):
        return -usual.function(*given)[0]

    usual = iape.losses.BUILT_IN["iape"]
    monkeypatch.setitem(iape.losses.BUILT_IN, "iape", iape.losses.Loss(flipped))
    with pytest.raises(iape.InputError, match="the built-in --loss iape has been edited"):
        iape.train(tiny(steps=768), run)
    saved = read_json(run / "config.json")["fingerprints"]
    for seed, factor in ((1, 1 + 1e-5), (2, -1)):
        numbers = [[norm, factor * along] for norm, along in saved["loss"]["numbers"]]
        found = saved | {"loss": saved["loss"] | {"numbers": numbers}}
        edit_config(shutil.copytree(run, run.with_name(str(seed))), seed=seed, fingerprints=found)
    write_report(run.parent)
    rows = read_csv(run.parent / "report/table.csv")
    assert sorted(row["seeds"] for row in rows) == ["1", "2"]
