"""The gradient that a CPU takes a row at a time is that of the whole minibatch."""

from functools import partial

import jax
import numpy as np
import pytest
from helpers import assert_trees_close, build

import iape
from iape.parts.fingerprints import made_up
from iape.training import by_rows, learn
from iape.training.minibatches import Minibatch

KEY = jax.random.PRNGKey(0)
SMALL = {"preset": "procgen", "env": "maze", "observation": "tiles", "encoder": "impala"}
SMALL |= {"num_envs": 3, "minibatch": 3, "rollout": 4, "encoder_units": 8}


def coupled(outputs, trajectory, settings):
    return outputs.logits.std() + outputs.values.mean() ** 2 + outputs.features.max()


def without_values(outputs, trajectory, settings):
    return (outputs.logits**2).mean()


@pytest.mark.parametrize(
    ("function", "sweeps"),
    [
        (None, 1),
        pytest.param(coupled, 2, marks=pytest.mark.full),
        pytest.param(without_values, 1, marks=pytest.mark.full),
    ],
)
def test_it_is_the_whole_gradient_and_only_a_coupled_loss_takes_two_sweeps(
    function, sweeps, monkeypatch
):
    objects = {"loss": iape.losses.Loss(function, stepwise=True)} if function else {}
    experiment = build(iape.make_settings(**SMALL), **objects)
    plan, rates = experiment.plan, experiment.rates
    _, steps, seen = made_up(plan.loss.minibatch_shapes())
    steps = steps._replace(
        actions=steps.actions % 15,
        heads=0 * steps.heads,
        behaviour_log_probs=np.full((4, 3), -2.7, np.float32),
        prepared=steps.rewards,
    )
    batch = Minibatch(None, plan.network.blank_inputs(5, 3)._replace(observations=seen), steps)
    variables = jax.jit(plan.network.initial_variables)(KEY)
    compared, are_close = [], by_rows._are_close
    monkeypatch.setattr(
        by_rows,
        "_are_close",
        lambda *both: (jax.debug.callback(lambda: compared.append(1)), are_close(*both))[1],
    )
    at_once = partial(learn.differentiate, partial(learn.objective, plan, rates, batch, KEY))
    found, expected = (
        jax.jit(way)(variables, variables["params"])
        for way in (partial(learn.gradients_on, plan, rates, batch, KEY), at_once)
    )
    jax.effects_barrier()
    assert len(compared) == sweeps * len(iape.losses.Outputs._fields)
    assert np.abs(expected[0]["encoder"]["stage0"]["kernel"]).max() > 1e-6
    assert_trees_close(found, expected, 1e-5)
    for own, true in zip(*map(jax.tree.leaves, (found[0], expected[0])), strict=True):
        assert np.abs(own - true).max() <= 1e-3 * np.abs(true).max()


@pytest.mark.parametrize(
    "change", [{"norm": "batch"}, {"shuffle_steps": False}, {"encoder": "dense"}]
)
def test_other_runs_take_the_minibatch_at_once(change):
    assert not by_rows.suits(build(iape.make_settings(**SMALL | change)).plan)
