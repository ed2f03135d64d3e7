import dataclasses
import itertools
import json

import jax
import numpy as np
import pytest
from helpers import ROOT, tiny

import iape
from iape import theory
from iape.envs import POMDP, Instances, bandit
from iape.experiments import theory as command
from iape.storage.files import read_csv
from iape.studies.bandit import run_bandit_study
from iape.theory import History, bound, checks, transitions
from iape.theory.learner import policy_table
from iape.theory.trees import Trees


class Biased(Instances):
    def draws(self, key):
        return super().draws(key) ** 0.8


class Markov(Instances):
    """Keyed on level, time, state and action alone, so that two histories can share an outcome."""

    def step(self, state, action):
        child, reward, done = super().step(state, action)
        return child._replace(key=state.key), reward, done

    def child_key(self, node, action):
        return jax.random.fold_in(node.key, 1 + action + 10 * node.state + 100 * node.time)


def two_instances():
    """Of a two-armed bandit with two plays. Both pay 1 for arm 1 at first, and differ after it."""
    rewards = [
        np.zeros((2, 1), int),
        np.array([[0, 1], [1, 1]]),
        np.array([[0, 0, 1, 0], [1, 0, 0, 1]]),
    ]
    zeros = [0 * layer for layer in rewards]
    return Trees(bandit(2, 2), zeros, rewards, zeros)


def test_the_posterior_and_the_sets_transition_by_hand():
    trees = two_instances()
    assert theory.posterior(trees, History([0], [1], [0, 0])).tolist() == [0, 1]
    assert theory.posterior(trees, History([1], [1], [0, 0], [0, 0])).tolist() == [0.5, 0.5]
    assert theory.set_transition(trees, History([0], [1], [0, 0]), 0).tolist() == [[0], [1]]
    assert theory.set_transition(trees, History([1], [1], [0, 0]), 0).tolist() == [[0.5], [0.5]]
    with pytest.raises(iape.InputError, match="fits no instance"):
        theory.posterior(trees, History([1], [0], [0, 0]))


def test_the_best_policies_by_hand():
    trees = two_instances()
    on_set, on_model = theory.set_reach(trees), theory.model_reach(trees.model)
    fitted = theory.best_policy(on_set, 0.5)
    assert fitted[0].tolist() == [[0, 1]]
    # After: arm 0 paid 0 (a tie), arm 0 paid 1, arm 1 paid 0 (fits neither), arm 1 paid 1 (a tie).
    assert fitted[1].tolist() == [[0.5, 0.5], [1, 0], [0.5, 0.5], [0.5, 0.5]]
    assert theory.value(on_set, fitted, 0.5) == pytest.approx(1 + 0.5 * 0.5)
    assert theory.value(on_model, fitted, 0.5) == pytest.approx(0.4 + 0.5 * 0.5)
    assert theory.value(on_model, theory.best_policy(on_model, 0.5), 0.5) == pytest.approx(0.9)


def test_the_modality_lasts_the_whole_episode():
    # The observation is the modality, so two in a row always agree.
    model = POMDP([1], [[[[1]]]], [0], [0.5, 0.5], [[[1, 0]], [[0, 1]]], 1)
    assert theory.model_reach(model).layers[1].tolist() == [0.5, 0, 0, 0.5]
    assert transitions.path_probabilities(model, (0,)).tolist() == [0.5, 0, 0, 0.5]


def test_the_mutual_information_of_one_instance_by_hand():
    first = bound.bounds(Instances, bandit(2, 1))[0]
    chances = np.array([0.6 * 0.6, 0.4 * 0.4, 2 * 0.6 * 0.4])  # Arm 0 alone pays, arm 1, or a tie.
    assert first.information == pytest.approx(-chances @ np.log(chances))
    assert first.exact_gap == pytest.approx((1 - 0.4 * 0.6) - chances @ [0.6, 0.4, 0.5])
    assert first.vacuous


@pytest.mark.parametrize("sampler", [Biased, Markov])
def test_a_wrong_sampler_has_the_right_claims_rejected(sampler):
    claims, _ = checks.check_pomdp(bandit(2, 3), 0.9, sampler, strict=True)
    rejected = {claim.name for claim in claims if not claim.holds}
    biased = {"Lemma 1", "Corollary 1", "Lemma 2", "Independence"}
    assert rejected == (biased if sampler is Biased else {"Independence"})


def test_every_claim_holds_on_the_bandit_and_on_a_pomdp_from_a_file(tmp_path):
    assert command.main(["--pomdp", str(ROOT / "examples/pomdp.json"), "--out", str(tmp_path)]) == 0
    rows = read_csv(tmp_path / "claims.csv")
    assert {row["holds"] for row in rows} == {"True"}
    assert {"Lemma 1", "Lemma 2", "Lemma 3", "Lemma 4", "Eq. 27", "Eq. 30"} < {
        row["name"] for row in rows
    }
    assert {path.stem for path in tmp_path.glob("*.png")} == {"figure4", "many-arms", "bound"}


def test_a_failed_claim_gives_a_failing_status(tmp_path, monkeypatch, capsys):
    for name in ("many_arms", "bounds"):
        monkeypatch.setattr(command.figures, name, lambda _: None)
    monkeypatch.setattr(command, "save", lambda *_: None)
    claim = bound.about_mean("Lemma 2", "One is two", np.ones(9), "=", 2)
    assert command.show_claims(checks.Findings({"Sums": [claim]}, None, None), tmp_path) == 1
    assert "FAILS" in capsys.readouterr().out


def test_the_policy_table_is_what_the_agent_does_in_the_environment():
    loop = iape.make_loop(tiny(bandit_actions=2, bandit_horizon=3))
    env, network = loop.batch.env, loop.plan.network
    shapes = jax.eval_shape(network.initial_variables, jax.random.PRNGKey(0))
    random = np.random.default_rng(0)
    variables = jax.tree.map(lambda leaf: random.uniform(0, 1, leaf.shape).astype("f"), shapes)
    table = jax.jit(lambda variables: policy_table(env.model, network, variables))(variables)
    step, think = jax.jit(env.step), jax.jit(network.step)
    for actions in itertools.product(range(2), repeat=3):
        state, history, memory, previous = env.reset(4), 0, network.blank_memory(1), 0
        for time, action in enumerate(actions):
            inputs = iape.networks.Inputs(
                env.observe(state)[None], np.array([previous]), np.array([not time])
            )
            memory, outputs = think(variables, memory, inputs)
            policy = np.exp(iape.ensemble.consensus(outputs.logits))[0]
            np.testing.assert_allclose(table[time][history], policy, rtol=1e-4)
            state, reward, done = step(state, action)
            assert (env.observe(state)[-1], done) == (reward, time == 2)
            history, previous = (history * 2 + action) * 2 + int(reward), action


@pytest.mark.full
def test_the_trap_springs_on_the_real_learner(monkeypatch):
    monkeypatch.setattr("iape.studies.bandit.COMPARED", ("base",))
    small = {"bandit_horizon": 3, "memory_units": 16, "learning_rate": 1e-2, "gamma": 0.9}
    rows = run_bandit_study([1], 6, steps=60_000, **small)
    learned, for_set, for_model = np.array([[r["train"], r["test"]] for r in rows]).reshape(3, 6, 2)
    assert (learned[:, 0] <= for_set[:, 0] + 1e-5).all()
    assert learned[:, 0].mean() > for_model[:, 0].mean() + 0.3
    assert learned[:, 1].mean() < for_model[:, 1].mean() - 0.2


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: bandit(p_best=0.3, p_other=0.4), "p_other 0.4 is above p_best"),
        (lambda: dataclasses.replace(checks.ROOMS, start=[0.5, 0.6]), "start sum to 1.1"),
        (lambda: dataclasses.replace(checks.ROOMS, start=[1, 0, 0]), "transitions has the shape"),
        (lambda: theory.model_reach(bandit(horizon=10**9)), "too large"),
        (lambda: theory.unroll(Instances(bandit(horizon=20)), [0]), "too large"),
        (lambda: theory.constant_policy(bandit(2), [0.5, 0.6]), "sum to 1"),
    ],
)
def test_bad_models_are_refused(attempt, message):
    with pytest.raises(iape.InputError, match=message):
        attempt()


def test_a_pomdp_file_with_a_wrong_key_is_refused(tmp_path):
    (tmp_path / "mine.json").write_text(json.dumps({"strat": [1]}))
    with pytest.raises(iape.InputError, match="must have the keys"):
        command.main(["--pomdp", str(tmp_path / "mine.json")])
