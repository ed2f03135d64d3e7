"""The command for a borrowed accelerator."""

import multiprocessing
import time

import pretended_jobs
import pytest

import iape
from iape.experiments import accelerator
from iape.experiments.speed import jobs
from iape.experiments.speed.turns import Job, Turns
from iape.storage.files import read_json


def run(monkeypatch, out, **given):
    made = {name: Job(getattr(pretended_jobs, work), 1) for name, work in given.items()}
    monkeypatch.setattr(accelerator, "make_jobs", lambda _: made)
    accelerator.main(["--out", str(out), "--minutes", "10"])
    return read_json(out / "results.json")


def test_no_fault_stops_the_other_jobs_and_a_second_command_does_only_the_rest(
    tmp_path, monkeypatch
):
    faulty = {"a": "differing", "b": "raising", "c": "crashing"}
    with pytest.raises(iape.RunError, match=r"b failed: MemoryError: too large; c .* 7; a differs"):
        run(monkeypatch, tmp_path, **faulty, d="timed")
    first = read_json(tmp_path / "results.json")
    assert first["b"]["prepared"] and first["d"]["done"]
    second = run(monkeypatch, tmp_path, b="timed", c="timed", d="raising")
    assert (second["a"], second["d"]) == (first["a"], first["d"])
    earlier, later = sorted((second["b"], second["c"]), key=lambda found: found["held"])
    assert earlier["held"][1] <= later["held"][0]
    assert earlier["seconds"] < 300 and later["seconds"] < 600
    assert [path.name for path in tmp_path.iterdir()] == ["results.json"]


def test_when_the_time_is_up_what_has_come_is_kept_and_no_process_is_left():
    saved, endless = [], Job(pretended_jobs.endless, 1)
    turns = Turns(
        {"a": endless, "b": endless}, time.monotonic() + 5, lambda *got: saved.append(got)
    )
    turns.run(alive=1, preparing=1)
    assert saved == [("a", {"prepared": True})]
    assert not multiprocessing.active_children()


@pytest.mark.full
def test_a_run_takes_the_steps_that_fit_and_is_then_evaluated(monkeypatch):
    monkeypatch.setattr(jobs.cases, "compile_times", list)  # It would turn the suite's cache off.
    work = jobs.train("cpu", {"env": "bandit", "method": "base", "optimizer": "adam"})
    next(work)
    trained, returns = work.send(0), work.send(0)
    assert (trained["steps"], trained["is_whole"]) == (64, False)
    assert 0 < returns["test_return"] < 8
