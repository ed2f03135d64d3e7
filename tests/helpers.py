import os
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import jax
import numpy as np
import pytest

import iape
from iape.config.parts import load_parts
from iape.hardware.sharding import Layout
from iape.runs import build as builder
from iape.storage import checkpoints, logs
from iape.storage.files import read_json, write_json
from iape.training import collect, learn
from iape.training.step import learn_from

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
EXCERPTS = ROOT / "experiments" / "speed" / "recordings"
# One small run that many tests share, so that it is compiled once. A rollout is 64 steps.
TINY = {
    "env": "bandit",
    "steps": 640,
    "heads": 2,
    "num_envs": 8,
    "rollout": 8,
    "minibatch": 4,
    "train_levels": 6,
    "test_levels": 5,
    "encoder_units": 8,
    "memory_units": 8,
    "encoder_layers": 1,
    "optimizer": "adam",
    "norm": "batch",
    "anneal": False,
    "log_every": 128,
    "curve_every": 256,
    "checkpoint_every": 256,
}


def tiny(**changes):
    return iape.make_settings(**{**TINY, **changes})


def build(settings, **objects):
    return builder.build(*load_parts(settings, **objects))


def flags(**changes):
    given = {**TINY, **changes}
    return [f"--{name}={value}" for name, value in given.items() if value is not None]


def command(name, *arguments):
    return [sys.executable, "-m", f"iape.experiments.{name}", *map(str, arguments)]


def run_python(*arguments, **variables):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
        timeout=500,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def one_device():
    return Layout(jax.devices()[:1])


def untimed_rows(folder):
    return [{**row, "steps_per_second": None} for row in logs.read_rows(folder)]


def assert_trees_close(actual, expected, tolerance=0.0):
    def check(path, left, right):
        left, right = np.asarray(left, float), np.asarray(right, float)
        np.testing.assert_allclose(left, right, tolerance, tolerance, False, err_msg=str(path))

    jax.tree.map_with_path(check, actual, expected)


def pixel_tolerance():
    # Later builds draw with their own rasteriser in place of Qt's, about 2.7 of 255 away.
    return 0.1 if version("envpool") == "1.2.5" else 8


def assert_same_run(one, other):
    assert_trees_close(checkpoints.newest(one).arrays, checkpoints.newest(other).arrays)
    assert untimed_rows(one) == untimed_rows(other)
    assert len((one / logs.METRICS).read_text().splitlines()) == len(untimed_rows(one))
    for name in ("episodes.csv", "policies.csv", "summary.json"):
        assert (one / name).read_bytes() == (other / name).read_bytes()


def edit_config(run, **changes):
    write_json(run / "config.json", {**read_json(run / "config.json"), **changes})


def recordings(game):
    """IAPE_RECORDINGS is a folder with one for each game, or that of CoinRun alone."""
    root = Path(os.environ.get("IAPE_RECORDINGS", EXCERPTS))
    if (root / game).is_dir():
        return root / game
    return root if game == "coinrun" else EXCERPTS / game


def code_in(page, word):
    """The block of Python in a page of the manual that has that word."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    return next(block for block in blocks if word in block)


def next_rollout(loop, state):
    progress, actor, games = state
    running, variables = loop.batch.resume(games, actor.returns), progress.learner.variables
    arguments = variables, actor, loop.batch, running, progress.keys()[0]
    return collect.rollout(loop.plan, loop.rates, *arguments)[0]


def what_the_loss_is_paid(experiment, progress, rollout):
    """The rewards [T, B] that `learn_from` hands to the epochs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            learn,
            "run_epochs",
            lambda *given: (given[2], {"paid": given[3].steps.trajectory.rewards}),
        )
        return jax.jit(lambda *a: learn_from(experiment.plan, experiment.rates, *a)[2]["paid"])(
            progress, rollout
        )


def tier(is_short=False, is_in_ci=True):
    """The marks of one case of a test that has many."""
    return [] if is_short else [pytest.mark.full, *[pytest.mark.exhaustive] * (not is_in_ci)]
