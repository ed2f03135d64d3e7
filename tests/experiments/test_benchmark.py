"""That the benchmark compares like with like. Nothing here asserts a time."""

import math
import time
from concurrent.futures.process import BrokenProcessPool

import jax
import numpy as np
import optax
import pytest
from helpers import TINY, build, one_device, run_python, tiny

import iape
from iape.experiments import benchmark
from iape.experiments.benchmark import compare
from iape.experiments.speed import agreement, hlo
from iape.experiments.speed.suites import PEERS_AGENT, PLAIN_PPO, Ratio


def test_a_ratio_is_against_the_quicker_peer_and_never_against_a_skipped_one():
    results = {
        "iape": {"steps_per_second": 6, "peak_gb": 3},
        "quick": {"steps_per_second": 4, "peak_gb": 2},
        "slow": {"steps_per_second": 1, "peak_gb": 9},
        "absent": {"skipped": "no torch"},
    }
    ratio = Ratio("", "peak_gb", "iape", ("slow", "quick", "absent"), "<=", 1)
    found = compare(ratio, results)
    assert (found["ratio"], found["against"], found["met"]) == (1.5, "quick", False)
    assert compare(ratio._replace(to=("absent",)), results)["met"] is None


@pytest.mark.parametrize("preset", ["paper", "quick"])
def test_the_peers_network_has_as_many_weights_as_ours(preset):
    pytest.importorskip("torch", reason="needs the extra `peers`")
    from iape.experiments.peers.network import Network

    experiment = build(
        iape.make_settings(preset=preset, **(PEERS_AGENT if preset == "quick" else {}))
    )
    ours = jax.eval_shape(experiment.plan.network.initial_variables, jax.random.PRNGKey(0))
    theirs = Network(experiment.settings, experiment.env.spec, experiment.env.num_actions)
    second_lstm_bias = 4 * experiment.settings.memory_units
    count = sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(ours["params"]))
    assert sum(weights.numel() for weights in theirs.parameters()) == count + second_lstm_bias


def test_the_peers_targets_are_ours():
    torch = pytest.importorskip("torch", reason="needs the extra `peers`")
    from iape.experiments.peers.plain_torch import clipped_iw_returns

    rewards, log_ratios, values = np.random.default_rng(0).normal(size=(3, 9))
    inputs = rewards[1:], 0.9 * (np.arange(8) != 3), log_ratios[1:], values
    theirs = clipped_iw_returns(*(torch.tensor(part)[:, None] for part in inputs), tiny(n=3))
    ours = iape.returns.clipped_iw_returns(*inputs, n=3, w_min=0.5, w_max=2)
    np.testing.assert_allclose(theirs[:, 0], ours, rtol=1e-4)


@pytest.mark.full
def test_a_case_counts_compilations_and_has_none_after_its_first_chunk():
    script = f"""
from iape.experiments.speed import cases
timer = cases.Timer(cases.Case("env", {TINY}, 10), "cpu")
timer.steps_per_second()
print(timer.totals()["late_compiles"], timer.totals()["compile_seconds"] > 0)
"""
    assert run_python("-c", script).split() == ["0", "True"]


def test_rejax_has_as_many_weights_as_we_do_in_the_layer_that_counts():
    pytest.importorskip("rejax", reason="needs the extra `peers`")
    from iape.experiments.peers.rejax_ppo import Trainer

    experiment = build(iape.make_settings(**PLAIN_PPO))
    ours, peer = experiment.driver(one_device()).initial(0).progress.learner, Trainer(experiment)
    peer.advance(1)
    theirs = peer.state.actor_ts.params, peer.state.critic_ts.params
    assert optax.tree.size(theirs) / optax.tree.size(ours.variables) == pytest.approx(1, abs=0.01)
    assert peer.state.global_step == experiment.settings.rollout_steps
    assert peer.state.actor_ts.step * experiment.settings.iterations == experiment.settings.updates


@pytest.mark.full
def test_the_check_notices_another_episode():
    episodes, frames = agreement.recorded("maze", "easy")
    assert agreement.replay("maze", "easy", "pixels", episodes, frames).agrees
    episodes["length"][0] -= 1
    assert not agreement.replay("maze", "easy", "tiles", episodes, frames).agrees


@pytest.mark.full
def test_the_check_notices_coarser_products():
    loop, arguments = agreement.first_minibatch(tiny())
    exact, coarse = (
        agreement.one_update(own, *arguments, jax.devices()[0])
        for own in (loop, build(tiny(precision="bf16")).loop())
    )
    # With its sequences in another order, a minibatch only rounds differently.
    state, (memory, *steps) = arguments
    turned = jax.tree.map(lambda a: a[::-1], memory), *jax.tree.map(lambda a: a[:, ::-1], steps)
    rounded = agreement.one_update(loop, state, type(arguments[1])(*turned), jax.devices()[0])
    assert agreement.compare("", exact, rounded, "f32").agrees
    assert not agreement.compare("", exact, coarse, "f32").agrees


def test_kernels_are_counted_through_loops_and_branches():
    text = """
%turn (p: f32[]) -> f32[] {
  %p = f32[] parameter(0)
  ROOT %a = (f32[], f32[]) fusion(%p), kind=kLoop, calls=%inner
}

%open (p: f32[]) -> f32[] {
  %b = f32[] copy(%p)
  %c = f32[] while(%b), condition=%c, body=%turn
}

ENTRY %main (p: f32[]) -> f32[] {
  %d = f32[] while(%p), body=%open, backend_config={"known_trip_count":{"n":"5"}}
  %e = f32[] conditional(%d), branch_computations={%turn, %open}
}
"""
    assert hlo.count(text) == (5 * 2 + 2, 5 + 2)


def test_a_benchmark_that_is_stopped_does_not_wait_for_its_case():
    with pytest.raises(KeyboardInterrupt), benchmark._process() as process:
        case = process.submit(time.sleep, 60)
        raise KeyboardInterrupt
    assert isinstance(case.exception(), BrokenProcessPool)
