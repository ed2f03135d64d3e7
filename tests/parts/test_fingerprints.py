"""An edit is seen by what it computes."""

import functools
import os
import shutil
import sys
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import ROOT, build, edit_config, flags, run_python, tiny

import iape
from iape.config.sameness import has_changed
from iape.losses import Loss
from iape.reporting.groups import make_groups
from iape.reporting.records import read_records
from iape.storage.files import read_json

# Each part reads a file, so its own code never changes.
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

    saved = read_json(Path("runs/a/config.json"))["fingerprints"]
    older = {kind: found | {"compiler": "an older JAX"} for kind, found in saved.items()}
    edit_config(Path("runs/a"), fingerprints=older)
    with pytest.raises(iape.InputError, match=r"--encoder .* has changed"):
        iape.train(settings, "runs/a")
    Path("encoder").write_text("1")
    assert iape.train(settings, "runs/a") == summary


def capturing(value):
    return lambda outputs, *_: (outputs.values * value()).mean()


def scaled(outputs, trajectory, settings, *, table=np.ones(2)):  # noqa: B008
    return (outputs.values * table).mean()


class Weighted:
    def __init__(self, weight):
        self.weight = weight

    def __call__(self, outputs, trajectory, settings):
        return self.weight * outputs.values.mean()


def with_module(outputs, trajectory, settings, module):
    return module(outputs.beliefs).mean()


FACTORIES = {
    "a closure": lambda v: capturing(lambda: v),
    "a jitted helper": lambda v: capturing(jax.jit(lambda: v)),
    "a key": lambda v: capturing(lambda: jax.random.uniform(jax.random.key(v))),
    "a library's closure": lambda v: capturing(lambda: optax.linear_schedule(v, 0, 10)(1)),
    "a partial": lambda v: functools.partial(scaled, table=np.full(2, v)),
    "an object": Weighted,
    "a hook": lambda v: Loss(scaled, act=[iape.ensemble.owner, iape.ensemble.link][v - 1]),
    "a module": lambda v: Loss(with_module, module=nn.Dense(v)),
}


def fingerprint(loss):
    return build(tiny(), loss=loss).fingerprint("loss")


@pytest.mark.parametrize(
    "kind", [pytest.param(k, marks=[pytest.mark.full] * (k != "a closure")) for k in FACTORIES]
)
def test_all_that_a_part_captures_is_seen_under_any_jax(kind):
    one, other, again = (fingerprint(FACTORIES[kind](value)) for value in (1, 2, 1))
    for saved in (one, one._replace(compiler="another")):
        assert saved.differs_from(other) and not saved.differs_from(again)


@pytest.mark.full
def test_a_default_a_last_digit_and_a_branch_that_no_probe_takes_are_seen():
    def rare(value):
        table = np.r_[np.zeros(5000), value, np.zeros(5000)]
        return lambda o, t, s: (o.values[:-1, :, 0] * jnp.asarray(table)[t.levels]).mean()

    def with_default(value):
        return lambda outputs, trajectory, settings, weight=(value, {}): weight[0] * 1.0

    for factory in (rare, with_default, FACTORIES["a closure"]):
        assert fingerprint(factory(1.0)).differs_from(fingerprint(factory(1.00001)))


@pytest.mark.full
def test_code_that_never_computes_the_same_is_not_called_changed():
    take = functools.partial(fingerprint, capturing(np.random.default_rng(0).random))
    assert not has_changed(take(), take(), take)


EDITS = {
    "--loss iape": ("losses/iape.py", "-advantages *", "+advantages *"),
    "--env maze": ("games/engine/game.py", "jnp.nan, reward)", "jnp.nan, reward - 1)"),
    "--encoder dense": ("networks/encoders.py", "nn.relu(features)", "nn.gelu(features)"),
    "--memory lstm": ("networks/belief.py", "jnp.tanh(", "jnp.sin("),
}


@pytest.mark.full
def test_an_edit_to_a_built_in_part_is_refused(tmp_path):
    package = shutil.copytree(ROOT / "src/iape", tmp_path / "copy/iape")
    settings = {"env": "maze", "steps": 64, "max_episode_steps": 4}
    iape.train(tiny(**settings), tmp_path / "run")
    for name, old, new in EDITS.values():
        (package / name).write_text((package / name).read_text().replace(old, new))
    script = f"""import iape, helpers
try: iape.train(helpers.tiny(**{settings}), "{tmp_path}/run")
except iape.InputError as error: print(error)"""
    printed = run_python("-c", script, PYTHONPATH=f"{package.parent}:{ROOT / 'tests'}")
    assert all(f"the built-in {label} has been edited" in printed for label in EDITS)
