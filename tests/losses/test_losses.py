import itertools
import re
import runpy
from functools import partial

import flax.linen as nn
import jax
import numpy as np
import pytest
from helpers import ROOT, assert_trees_close, build, code_in, tiny

import iape
from iape.losses import BUILT_IN, LossSettings, Outputs, Trajectory
from iape.losses.registry import RESERVED_METRICS
from iape.networks import Inputs
from iape.training.learn import objective
from iape.training.minibatches import Minibatch


def trajectory(steps, batch, **given):
    real, whole, flags = (np.zeros((steps, batch), kind) for kind in (np.float32, np.int32, bool))
    blank = Trajectory(whole, real, flags, flags, whole, whole, real + np.log(0.5), real)
    return blank._replace(
        **{name: np.reshape(value, (steps, batch)) for name, value in given.items()}
    )


def evaluate(name, outputs, steps, **settings):
    loss, settings = BUILT_IN[name], LossSettings(**settings)

    def total(outputs):
        prepared = loss.prepare and loss.prepare(steps, outputs.values[-1, :, 0], settings)
        return loss.function(outputs, steps._replace(prepared=prepared), settings)

    (value, metrics), gradients = jax.jit(jax.value_and_grad(total, has_aux=True))(outputs)
    return value, metrics, gradients


@pytest.mark.parametrize(("name", "weight", "ratio"), [("iape", 2.0, 4.0), ("vtrace", 1.0, 1.0)])
def test_one_step_worked_by_hand(name, weight, ratio):
    # Head 1 owns the step and gives its action 0.8, against the actor's 0.2.
    logits = np.log([[0.5, 0.5], [0.8, 0.2]])[None, None]
    values = np.array([[[9.0, 1.0]], [[9.0, 2.0]]])
    steps = trajectory(1, 1, rewards=[3.0], heads=[1], behaviour_log_probs=np.log([0.2]))
    value, metrics, gradients = evaluate(name, Outputs(logits, values), steps, gamma=0.5)
    target, advantage = weight * (3 + 0.5 * 2), ratio * (3 + 0.5 * 2 - 1)
    assert value == pytest.approx(0.5 * (1 - target) ** 2 - advantage * np.log(0.8), 1e-5)
    assert metrics["clipped_share"] == 1
    # No gradient flows through the target or the advantage.
    assert_trees_close(gradients.values[:, 0], np.array([[0, 1 - target], [0, 0]]), 1e-5)
    assert_trees_close(gradients.logits[0, 0], advantage * np.array([[0, 0], [-0.2, 0.2]]), 1e-5)


def test_ppo_clips_and_leep_adds_the_kl_of_the_head_to_the_link():
    # The advantages normalise to 1 and -1, and both ratios are 1.6.
    logits = np.broadcast_to(np.log([[0.8, 0.2], [0.2, 0.8]]), (1, 2, 2, 2))
    outputs = Outputs(logits, np.zeros((2, 2, 2)))
    steps = trajectory(1, 2, rewards=[3.0, 1.0])
    ppo, metrics, _ = evaluate("ppo", outputs, steps)
    assert metrics["policy_loss"] == pytest.approx(-(1.2 - 1.6) / 2, 1e-4)
    assert metrics["value_error"] == pytest.approx((9 + 1) / 2)
    leep, _, gradients = evaluate("leep", outputs, steps, leep_weight=2.0)
    assert leep - ppo == pytest.approx(2 * (0.8 * np.log(1.6) + 0.2 * np.log(0.4)), 1e-4)
    assert not gradients.logits[:, :, 1].any()


def test_an_episodes_last_step_is_trained_on_and_takes_no_later_value():
    outputs = Outputs(np.zeros((2, 1, 1, 2)), np.array([0.0, 4.0, 100.0]).reshape(3, 1, 1))
    ended = trajectory(2, 1, rewards=[1.0, 2.0], done=[False, True])
    gradients = evaluate("iape", outputs, ended, gamma=0.5)[2]
    assert_trees_close(gradients.values.ravel(), np.array([0 - 2, 4 - 2, 0]) / 2, 1e-6)
    assert gradients.logits[1].any()


def test_a_clipped_value_counts_at_its_worse():
    # Both values were 0, and their targets are 1. One went too far towards it, one away from it.
    outputs = Outputs(np.zeros((1, 2, 1, 2)), np.array([[[0.9], [-0.5]], [[0.0], [0.0]]]))
    steps = trajectory(1, 2, rewards=[1.0, 1.0], done=[True, True])
    _, metrics, gradients = evaluate("ppo", outputs, steps, value_clip=0.2)
    assert metrics["value_error"] == pytest.approx((0.8**2 + 1.5**2) / 2)
    assert gradients.values[0, :, 0].tolist() == [0, -0.75]


@pytest.mark.parametrize("name", ["iape", "vtrace"])
def test_normalised_advantages_do_not_depend_on_the_rewards_scale(name):
    outputs = Outputs(np.log(np.full((1, 2, 1, 2), 0.5)), np.zeros((2, 2, 1)))
    for rewards in ([3.0, 1.0], [700.0, 100.0]):
        gradients = evaluate(
            name, outputs, trajectory(1, 2, rewards=rewards), advantages="normalised"
        )[2]
        assert_trees_close(gradients.logits[0, :, 0, 0], np.array([-1, 1]) / 4 / 2**0.5, 1e-5)


@pytest.mark.parametrize("name", ["iape", "vtrace", "ppo", "leep"])
def test_without_reward_the_critics_noise_makes_small_steps(name):
    outputs = Outputs(np.zeros((1, 2, 1, 2)), np.array([[[1e-4], [-1e-4]], [[0.0], [0.0]]]))
    steps = trajectory(1, 2, behaviour_values=[1e-4, -1e-4])
    gradients = evaluate(name, outputs, steps, advantages="normalised", advantage_floor=0.1)[2]
    assert_trees_close(gradients.logits[0, :, 0, 0], np.array([1e-3, -1e-3]) / 4, 1e-7)


@pytest.mark.parametrize("name", ["iape", "vtrace"])
def test_an_action_that_the_head_would_never_take_has_no_advantage(name):
    logits = np.array([[0.0, 0.0], [0.0, 0.0], [-30.0, 0.0]])[None, :, None]
    outputs, steps = Outputs(logits, np.zeros((2, 3, 1))), trajectory(1, 3, rewards=[3.0, 1.0, 0])
    gradients = evaluate(name, outputs, steps, advantages="normalised")[2]
    assert np.abs(gradients.logits[0, 2]).max() < 1e-9
    assert gradients.logits[0, 0, 0, 0] == pytest.approx(-(3 - 4 / 3) / (7 / 3) ** 0.5 / 6, 1e-4)


def test_a_head_learns_from_its_own_levels_alone_and_the_belief_from_all():
    experiment, key = build(tiny(heads=3)), jax.random.PRNGKey(0)
    network = experiment.plan.network
    variables = jax.jit(network.initial_variables)(key)
    total = partial(objective, experiment.plan, experiment.rates)
    gradient = jax.jit(jax.grad(total, argnums=2, has_aux=True))
    observations = np.random.default_rng(0).normal(size=(5, 2, 2)).astype(np.float32)
    inputs = Inputs(observations, np.zeros((5, 2), int), np.zeros((5, 2), bool))
    for head in range(3):
        steps = trajectory(4, 2, rewards=np.arange(8.0), heads=np.full(8, head))
        batch = Minibatch(network.blank_memory(2), inputs, steps)
        found, (_, metrics) = gradient(batch, key, variables)
        assert np.isfinite(metrics["loss"])  # Though two heads have no samples.
        for part in ("policy", "value"):
            moved = np.asarray(found["params"][part]["own"]["kernel"]).any(axis=(1, 2))
            assert moved.tolist() == [other == head for other in range(3)]
        assert np.asarray(found["params"]["belief"]["recurrent"]).any()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def losses(a, b, c): ...", "did you mean losses"),
        ("def loss(outputs): ...", "signature"),
        ("loss = 3", "signature"),
        ("def loss(o, t, s): return o.values, {}", "must return a real scalar"),
        ("def loss(o, t, s): pass", "must return a real scalar"),
        ("def loss(o, t, s): return o.values.sum(), {'v': o.values}", "'v' must be a scalar"),
        ("def loss(o, t, s): return o.values.sum(), {'step': 1.0}", "cannot name a metric 'step'"),
        ("def loss(o, t, s): return o.nothing", "AttributeError"),
        ("def loss(:", "SyntaxError"),
    ],
)
def test_a_broken_loss_is_reported_before_anything_is_written(tmp_path, source, message):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(iape.InputError, match=message):
        iape.train(tiny(loss=f"{tmp_path}/mine.py:loss"), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_loss_is_found_in_a_file_or_a_module_and_hashed(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    by_file, by_module = (
        build(tiny(loss=name)) for name in (f"{ROOT}/examples/my_loss.py:loss", "my_loss:loss")
    )
    assert by_file.parts["loss"][3:] == by_module.parts["loss"][3:]
    assert len(by_file.parts["loss"].file_sha256) == 64
    assert len((ROOT / "examples/my_loss.py").read_text().splitlines()) < 30


def test_the_manuals_way_to_add_a_term_keeps_ppos_hooks():
    names = {}
    exec(code_in("losses.md", "with_small_beliefs"), names)
    assert build(tiny(), loss=names["loss"]).settings.passes == 3
    with pytest.raises(iape.InputError, match=r"keep them by naming dataclasses\.replace"):
        build(tiny(), loss=names["with_small_beliefs"])


@pytest.mark.parametrize("control_variate", [False, True])
def test_without_its_term_the_example_is_the_built_in_loss(control_variate):
    random = np.random.default_rng(0)
    outputs = Outputs(random.normal(size=(4, 3, 2, 2)), random.normal(size=(5, 3, 2)))
    steps = trajectory(4, 3, rewards=random.normal(size=12), heads=np.tile([0, 1, 1], 4))
    settings = LossSettings(advantages="normalised", control_variate=control_variate)
    example = runpy.run_path(ROOT / "examples/my_loss.py")["loss"]

    def gradient(loss, **options):
        return jax.jit(jax.grad(lambda own: loss(own, steps, settings, **options)[0]))(outputs)

    built_in = gradient(BUILT_IN["iape"].function)
    assert_trees_close(gradient(example, pull=0.0), built_in, 1e-6)
    assert np.abs(gradient(example).logits - built_in.logits).max() > 1e-4


@pytest.mark.parametrize("name", ["iape", "vtrace"])
def test_a_copy_of_the_built_in_loss_uses_only_documented_names(name):
    source = (ROOT / f"src/iape/losses/{name}.py").read_text()
    imported = ", ".join(re.findall(r"^from iape\.\S+ import (.*)", source, re.MULTILINE))
    manual = (ROOT / "docs/api.md").read_text()
    for used in {*imported.split(", "), *re.findall(r"returns\.(\w+)", source)}:
        assert f"`{used}`" in manual


@pytest.mark.full
def test_a_loss_can_name_a_metric_after_none_of_the_logs_own_columns(tmp_path):
    class Critic(nn.Module):
        @nn.compact
        def __call__(self, observations):
            return nn.Dense(1)(observations)

    loss = iape.losses.Loss(lambda outputs, *_: outputs.logits.mean(), critic=Critic())
    rows = []
    settings = tiny(bonus="e3b", steps=64, validation_levels=2)
    iape.train(settings, tmp_path, loss=loss, callback=rows.append)
    assert rows[-1].keys() == RESERVED_METRICS


def test_the_built_in_losses_have_fingerprints_of_their_own():
    found = [build(tiny(loss=name)).fingerprint("loss") for name in BUILT_IN]
    for one, other in itertools.combinations(found, 2):
        assert one.differs_from(other._replace(told=one.told))
