"""What one update does to the weights, and what the learner is given."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import assert_trees_close, build, tiny
from probes import Countdown

import iape
from iape.losses import Trajectory
from iape.networks import Inputs
from iape.training import learn
from iape.training.minibatches import Minibatch
from iape.training.optimizers import make_optimizer

KEY = jax.random.PRNGKey(0)


def flat_loss(outputs, trajectory, settings):
    return 0 * (outputs.logits.sum() + outputs.values.sum())


def one_update(objects=(), **changes):
    """The weights before and after an update on a loss whose gradient is 0, and its metrics."""
    experiment = build(tiny(**changes), loss=flat_loss, **dict(objects))
    plan, rates = experiment.plan, experiment.rates
    real, whole, flags = (jnp.zeros((8, 4), kind) for kind in (float, int, bool))
    steps = Trajectory(whole, real, flags, flags, whole, whole, real, real)
    batch = Minibatch(plan.network.blank_memory(4), plan.network.blank_inputs(9, 4), steps)

    @jax.jit
    def update():
        before = learn.first_state(plan, rates, KEY)
        objective = partial(learn.gradients_on, plan, rates, batch, KEY)
        params, optimizer = before.variables["params"], make_optimizer(plan, rates, 1)
        after, _, metrics = learn.update(plan, rates, objective, optimizer, [*params], *before[:2])
        return params, after["params"], metrics

    return update()


@pytest.mark.parametrize("l2", [2e-5, 6e-5])
def test_with_muon_weights_decay_in_proportion_to_l2_and_their_rate(l2):
    before, after, metrics = one_update(
        optimizer="muon", slow_heads=False, head_slowdown=0, l2=l2, muon_rate=0.5, learning_rate=0.1
    )
    assert metrics["gradient_norm"] == metrics["loss"] == 0
    for part, layer, rate in (("belief", "input", 0.5), ("policy", "own", 0.1)):
        kernels = (np.asarray(weights[part][layer]["kernel"]) for weights in (after, before))
        assert np.divide(*kernels) == pytest.approx(1 - rate * 500 * l2, abs=1e-6)


@pytest.mark.parametrize(
    ("settings", "policy", "value"),
    [
        ({"heads": 4}, 1 / 4, 1 / 2),
        ({"heads": 4, "head_slowdown": 0}, 1 / 2, 1),
        ({"heads": 4, "slow_heads": False}, 1 / 2, 1 / 2),
        ({"heads": 4, "shared_layer": True}, 1, 1),
        ({"heads": 1}, 1, 1),
    ],
)
def test_independent_heads_take_smaller_steps_than_the_rest(settings, policy, value):
    experiment = build(tiny(optimizer="adam", learning_rate=0.1, l2=0, **settings))
    optimizer = make_optimizer(experiment.plan, experiment.rates, 1)
    ones = dict.fromkeys(("policy", "value", "belief"), jnp.ones(()))
    steps, _ = optimizer.update(ones, optimizer.init(ones), ones)
    expected = {"policy": -0.1 * policy, "value": -0.1 * value, "belief": -0.1}
    assert jax.tree.map(float, steps) == pytest.approx(expected, 1e-4)


def test_otherwise_the_penalty_is_that_of_equation_33():
    before, _, metrics = one_update(l2=0.5, preset="paper")
    squares = sum(np.sum(np.square(leaf)) for leaf in jax.tree.leaves(before))
    assert metrics["loss"] == pytest.approx(0.5 * squares, 1e-4)


def test_the_penaltys_gradient_joins_after_the_clip():
    experiment = build(tiny(preset="paper", l2=0.5))
    optimizer = make_optimizer(experiment.plan, experiment.rates, 1)
    weights, gradient = {"w": jnp.array([0.0, 3.0])}, {"w": jnp.array([10.0, 0.0])}
    state = optimizer.update(gradient, optimizer.init(weights), weights)[1]
    assert optax.tree.get(state, "mu")["w"].tolist() == pytest.approx([0.1 * 0.25, 0.1 * 3])


class PartlyFrozen(nn.Module):
    @nn.compact
    def __call__(self, observations):
        frozen = jax.lax.stop_gradient(nn.Dense(4, name="frozen")(observations))
        return nn.Dense(4, name="trained")(frozen)


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_weights_that_no_gradient_can_reach_stay_as_they_are(optimizer):
    before, after, _ = one_update({"encoder": PartlyFrozen()}, optimizer=optimizer, l2=1e-3)
    assert_trees_close(after["encoder"]["frozen"], before["encoder"]["frozen"])
    sizes = (np.linalg.norm(own["encoder"]["trained"]["kernel"]) for own in (after, before))
    assert np.divide(*sizes) < 0.999


def test_the_size_of_the_weights_is_logged():
    loop = build(tiny()).loop()
    state, metrics = jax.jit(lambda: loop.iterate(loop.init(KEY)))()
    params = state.progress.learner.variables["params"]
    for name, weights in (("weight_norm", params), ("encoder_norm", params["encoder"])):
        entries = np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(weights)])
        assert metrics[name] == pytest.approx(np.linalg.norm(entries), 1e-5)


class Unchanged(nn.Module):
    def __call__(self, observations):
        return observations


def test_an_entry_that_was_constant_in_training_is_not_blown_up():
    settings = tiny(scale_observations=True)
    network = build(settings, env=Countdown(), encoder=Unchanged()).plan.network
    trained_on = jnp.tile(jnp.array([[[3.0, -0.01], [3.0, 0.01]]]), (500, 1, 1))
    variables = network.having_seen(network.initial_variables(KEY), trained_on)
    inputs = Inputs(jnp.array([[4.0, 0.01]]), jnp.zeros(1, int), jnp.ones(1, bool))
    features = network.step(variables, network.blank_memory(1), inputs)[1].features
    assert features[0].tolist() == pytest.approx([0, 1], abs=0.01)


@pytest.mark.parametrize(("preset", "discount"), [("procgen", 0.99), ("paper", 0.999)])
def test_the_standard_protocol_scales_rewards_by_a_return_discounted_at_099(preset, discount):
    always_paid = {"bandit_p_best": 1, "bandit_p_other": 1, "bandit_horizon": 100}
    loop = build(tiny(preset=preset, gamma=0.999, scale_rewards=True, **always_paid)).loop()
    sums = jax.jit(lambda: loop.iterate(loop.init(KEY))[0].actor.discounted)()
    assert np.asarray(sums) == pytest.approx(sum(discount**step for step in range(8)), 1e-5)


def test_independent_heads_start_equal_and_each_decays_by_its_share():
    rates = {"heads": 4, "learning_rate": 0.01, "optimizer": "muon", "l2": 2e-3}
    before, after, _ = one_update(**rates)
    first, *others = kernels = np.asarray(before["policy"]["own"]["kernel"])
    assert (first == others).all()
    assert after["policy"]["own"]["kernel"] / kernels == pytest.approx(1 - 0.01 / 4)
    first, *others = one_update(**rates, preset="paper")[0]["policy"]["own"]["kernel"]
    assert (first != np.array(others)).all()


def first_heads(**changes):
    network = build(
        tiny(heads=10, train_levels=10, memory_units=256, skip=False, **changes)
    ).plan.network
    params = jax.jit(network.initial_variables)(KEY)["params"]
    return [np.asarray(params[part]["own"]["kernel"]) * 256**0.5 for part in ("policy", "value")]


def test_quicks_heads_start_at_full_size():
    assert [kernel.std() for kernel in first_heads()] == pytest.approx([1, 1], 0.15)


def test_the_standard_protocol_starts_from_weights_like_openais():
    network = build(iape.make_settings(preset="procgen")).plan.network
    params = jax.device_get(jax.jit(network.initial_variables)(KEY)["params"])
    for part, gain in (("policy", 0.01), ("value", 1)):
        columns = params[part]["own"]["kernel"][0] / gain
        np.testing.assert_allclose(columns.T @ columns, np.eye(columns.shape[1]), atol=1e-5)
    for kernel in (x for x in jax.tree.leaves(params["encoder"]) if x.ndim > 1):
        fans = np.prod(kernel.shape[:-2]) * sum(kernel.shape[-2:])
        assert np.abs(kernel).max() == pytest.approx((6 / fans) ** 0.5, 0.02)


def test_the_papers_heads_start_uniform_within_one_over_the_root_of_their_inputs():
    for kernel in first_heads(preset="paper"):
        assert 0.99 < np.abs(kernel).max() <= 1
        assert kernel.std(axis=0, ddof=1).mean() == pytest.approx(3**-0.5, 0.05)
