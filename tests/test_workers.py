import signal
import subprocess
import time
from types import SimpleNamespace

import psutil
import pytest
from helpers import assert_same_run, command, flags, tiny

import iape
from iape.storage import checkpoints, logs
from iape.storage.files import read_csv
from iape.studies import workers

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


def test_each_worker_has_its_own_cores_or_gpu(monkeypatch):
    def slots(platform, asked, fit=99):
        devices = [SimpleNamespace(platform=platform, id=index) for index in range(2)]
        monkeypatch.setattr(workers.machine, "find_devices", lambda _: devices)
        return [slot.gpu or slot.cores for slot in workers.make_slots(asked, "auto", fit)]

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
