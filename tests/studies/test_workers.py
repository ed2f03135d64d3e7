import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from helpers import assert_same_run, command, flags, tiny

import iape
from iape.hardware import limits
from iape.storage import checkpoints, logs
from iape.storage.files import read_csv
from iape.studies.hardware import Hardware

STEPS = 64 * 600


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)


@pytest.mark.full
def test_workers_lose_nothing_when_they_are_stopped_or_killed(tmp_path):
    every = {"log_every": 128, "curve_every": STEPS, "checkpoint_every": STEPS // 2}
    given = flags(out=tmp_path / "study", seeds=2, workers=2, method="iape", steps=STEPS, **every)

    def start():
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        return subprocess.Popen(command("study", *given), text=True, **pipes)

    def cells():
        return sorted(tmp_path.glob("study/bandit-*"))

    def first_row():
        return any(logs.read_rows(cell) for cell in cells())

    with start() as study:
        wait_for(first_row, study)
        children = psutil.Process(study.pid).children()
        assert len(children) == 2
        study.send_signal(signal.SIGTERM)  # To the study alone.
        assert study.wait() == 130
    assert not any(child.is_running() for child in children)
    begun = [cell for cell in cells() if logs.read_rows(cell)]
    assert all(checkpoints.steps(cell)[0] == logs.read_rows(cell)[-1]["step"] for cell in begun)
    assert not list(tmp_path.glob("study/*/summary.json"))

    rows = len(logs.read_rows(begun[0]))
    with start() as study:
        wait_for(lambda: len(logs.read_rows(begun[0])) > rows, study)
        psutil.Process(study.pid).children()[cells().index(begun[0])].kill()
        assert "killed by signal 9, so it resumes" in study.communicate()[1]
    assert study.returncode == 0
    assert [row["seeds"] for row in read_csv(tmp_path / "study/report/table.csv")] == ["2"]
    seed = cells().index(begun[0])
    iape.train(tiny(steps=STEPS, seed=seed, evaluate_heads=True, **every), tmp_path / "alone")
    assert_same_run(begun[0], tmp_path / "alone")


def test_each_worker_has_its_own_cores_or_gpu(monkeypatch, tmp_path):
    def slots(platform, asked, fit=99):
        return [slot.gpu or slot.cores for slot in Hardware(platform, [0, 1], 1, asked).slots(fit)]

    monkeypatch.setattr(limits, "CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(limits, "OWN_GROUPS", tmp_path / "own")
    (tmp_path / "own").write_text("0::/\n")
    (tmp_path / "cpu.max").write_text("max 100000\n")
    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda _: [2, 3, 6, 7], raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5")
    assert slots("cpu", None) == [[2], [3], [6], [7]]
    assert slots("cpu", None, fit=2.9) == slots("cpu", 2) == [[2, 6], [3, 7]]
    assert slots("cpu", 5) == [[2], [3], [6], [7], [2]]
    assert slots("gpu", None) == ["4", "5"]
    assert slots("gpu", 3) == ["4", "5", "4"]
    assert slots("tpu", None) == [None]
    with pytest.raises(iape.InputError, match="one process holds a TPU"):
        slots("tpu", 2)
    (tmp_path / "cpu.max").write_text("250000 100000\n")
    assert slots("cpu", None) == [[2, 6], [3, 7]]


def test_a_worker_is_held_to_the_memory_of_its_one_gpu():
    shared, whole = (Hardware("gpu", [0, 1, 2, 3], 10, workers) for workers in (None, 1))
    assert (shared.room(tiny()), whole.room(tiny())) == (("gpu", 1, 10), ("gpu", 4, 40))
    assert shared.in_one_room(5) == 2


@pytest.mark.full
def test_only_a_process_that_computes_opens_an_accelerator(tmp_path):
    (tmp_path / "jax_plugins").mkdir()
    (tmp_path / "jax_plugins/card.py").write_text(f"""
import multiprocessing, pathlib
def initialize():
    from jax.extend.backend import register_backend_factory
    def start():
        pathlib.Path({str(tmp_path)!r}, multiprocessing.current_process().name).touch()
        raise RuntimeError("it is busy")
    register_backend_factory("card", start, priority=400, fail_quietly=False)
""")
    variables = {k: v for k, v in os.environ.items() if k != "JAX_PLATFORMS"}
    variables["PYTHONPATH"] = os.pathsep.join([str(tmp_path), *sys.path])

    def run(name, *more):
        arguments = command(name, *flags(steps=64), "--out", tmp_path / name, *more)
        return subprocess.run(arguments, env=variables, capture_output=True, text=True)

    assert run("train", "--platform", "cpu").returncode == 0
    assert not list(tmp_path.glob("*Process*"))
    assert "it is busy" in run("study", "--dry-run").stderr
    assert [path.name for path in tmp_path.glob("*Process*")] == ["SpawnProcess-1"]
