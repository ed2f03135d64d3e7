import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np

import iape
from iape.runs import logs
from iape.training.sharding import Layout

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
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
    "norm": "batch",
    "anneal": False,
    "log_every": 128,
    "curve_every": 256,
    "checkpoint_every": 256,
}


def tiny(**changes):
    return iape.make_settings(**{**TINY, **changes})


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
