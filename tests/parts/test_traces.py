"""An edit is seen by what it computes, where the walk through the code misses it."""

import os
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import edit_config, flags, run_python, tiny

import iape
from iape.parts.traces import has_changed, trace_of
from iape.reporting.groups import make_groups
from iape.reporting.records import read_records
from iape.storage.files import read_json

# Each part reads a file, which no walk through its code can follow.
PARTS = """
import pathlib, flax.linen as nn, jax
from probes import Recall

def read(kind):
    return float(pathlib.Path(kind).read_text())

class Env(Recall):
    def step(self, state, action):
        state, reward, done = super().step(state, action)
        return state, reward * read("env"), done

class Encoder(nn.Module):
    @nn.compact
    def __call__(self, observations):
        return nn.relu(nn.Dense(4)(observations)) * read("encoder")

def loss(outputs, trajectory, settings):
    values = outputs.values if read("loss") == 1 else jax.lax.stop_gradient(outputs.values)
    return values.mean()
"""
NAMED = {"env": "mine.py:Env", "encoder": "mine.py:Encoder", "loss": "mine.py:loss"}


@pytest.mark.full
def test_an_edit_that_only_shows_when_traced_is_refused_and_never_pooled(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(PARTS)
    for kind in NAMED:
        Path(kind).write_text("1")
    settings = tiny(**NAMED, steps=64)
    run_python(
        "-m",
        "iape.experiments.train",
        *flags(**NAMED, steps=64, out="runs/a"),
        PYTHONPATH=os.pathsep.join(sys.path),
    )
    summary = iape.train(settings, "runs/a")
    for kind in NAMED:
        Path(kind).write_text("2")
        with pytest.raises(iape.InputError, match=f"--{kind} .* has changed"):
            iape.train(settings, "runs/a")
        Path(kind).write_text("1")

    Path("encoder").write_text("2")
    with pytest.raises(iape.InputError, match="not the source"):
        iape.load_agent("runs/a", encoder=NAMED["encoder"])
    iape.train(tiny(**NAMED, steps=64, seed=1), "runs/b")
    (groups,) = make_groups(read_records(Path("runs"))[0])[0].values()
    assert len(groups) == 2

    traces = read_json(Path("runs/a/config.json"))["traces"]
    edit_config(
        Path("runs/a"), traces={k: t | {"context": "an older JAX"} for k, t in traces.items()}
    )
    assert iape.train(settings, "runs/a") == summary


def test_one_entry_of_a_large_constant_within_a_jitted_helper_counts():
    def traced(value):
        table = np.r_[np.zeros(5000), value, np.zeros(5000)]
        return trace_of(lambda x: jax.jit(lambda y: y * table)(x), (jnp.float32(0),), None)

    assert traced(1) == traced(1) != traced(2)


def test_code_that_never_traces_alike_is_not_called_changed():
    random = np.random.default_rng(0)

    def trace():
        return trace_of(lambda x: x * random.random(), (jnp.float32(0),), None)

    assert not has_changed(trace(), trace)
