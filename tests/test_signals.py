"""A signal stops the work, whatever becomes of its KeyboardInterrupt."""

import signal
from contextlib import suppress

import pytest
from helpers import tiny

import iape
from iape import signals
from iape.config import cli
from iape.hardware import machine
from iape.storage import checkpoints, logs
from iape.studies.hardware import Slot
from iape.studies.workers import run_side_by_side
from iape.training.drivers import DeviceDriver


def swallow(number=signal.SIGTERM):
    with suppress(KeyboardInterrupt):
        signal.raise_signal(number)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_swallowed_while_compiling_stops_the_run(number, tmp_path, monkeypatch):
    load = DeviceDriver.load
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(DeviceDriver, "load", lambda *a: (swallow(number), load(*a)))
        iape.train(tiny(), tmp_path)
    assert not logs.read_rows(tmp_path)
    assert iape.train(tiny(), tmp_path)["steps"] == 640


def test_a_signal_swallowed_by_a_command_opens_no_run(tmp_path):
    with pytest.raises(SystemExit) as ended:
        cli.run(lambda: (swallow(), iape.train(tiny(), tmp_path)))
    assert (ended.value.code, list(tmp_path.iterdir())) == (130, [])


def test_a_signal_swallowed_by_a_study_starts_no_worker():
    slots = [Slot(None, None)]
    with pytest.raises(iape.RunError, match="run the same command"), signals.acting_at_once():
        swallow()
        run_side_by_side({"job": []}, slots, {})


def test_a_signal_swallowed_at_the_end_is_raised_there():
    with pytest.raises(KeyboardInterrupt), signals.acting_at_once():
        swallow()


def test_an_error_that_a_signal_causes_is_not_taken_for_a_failure(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "use_compile_cache", lambda: (swallow(), 1 / 0))
    with pytest.raises(KeyboardInterrupt):
        iape.train(tiny(), tmp_path)


def test_a_signal_waits_for_the_first_checkpoint(tmp_path, monkeypatch):
    save = checkpoints.save
    monkeypatch.setattr(
        checkpoints, "save", lambda *a, **k: (signal.raise_signal(signal.SIGTERM), save(*a, **k))
    )
    with pytest.raises(KeyboardInterrupt):
        iape.train(tiny(), tmp_path)
    assert (checkpoints.steps(tmp_path), logs.read_rows(tmp_path)) == ([0], [])
