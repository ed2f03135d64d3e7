import itertools
import json
from functools import partial

import jax
import numpy as np
import pytest
import rlax
from helpers import FIXTURES

from iape import returns

CASES = json.loads((FIXTURES / "return_cases.json").read_text())
FORMS = returns.clipped_iw_returns, returns.control_variate_returns
close = partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-4)


def double_loop(rewards, done, log_ratios, values, gamma, n, w_min, w_max):
    targets = []
    for start in range(len(rewards)):
        total, product = 0.0, 1.0
        for time in range(start, min(start + n, len(rewards))):
            product *= np.exp(log_ratios[time])
            weight = min(max(product, w_min), w_max)
            total += gamma ** (time - start) * weight * rewards[time]
            if done[time]:
                break
        else:
            total += gamma ** (time + 1 - start) * weight * values[time + 1]
        targets.append(total)
    return targets


def sequence(seed, length=9):
    random = np.random.default_rng(seed)
    rewards, log_ratios, values = random.normal(size=(3, length + 1)).astype(np.float32)
    return rewards[1:], random.random(length) < 0.2, 0.7 * log_ratios[1:], values


@pytest.mark.parametrize("case", CASES)
def test_the_authors_cases(case):
    rewards, done, log_ratios, values = (
        np.array(case[name], np.float32) for name in ("rewards", "done", "log_ratios", "values")
    )
    inputs = rewards, case["gamma"] * (1 - done), log_ratios, values
    bounds = {name: case[name] for name in ("n", "w_min", "w_max")}
    targets = jax.jit(partial(returns.clipped_iw_returns, **bounds))(*inputs)
    close(targets, case["targets"])
    close(jax.jit(returns.iw_advantages)(*inputs, targets), case["advantages"])


@pytest.mark.parametrize("n", [1, 4, 9, 256])
def test_targets_equal_a_double_loop_with_an_ending_at_every_position(n):
    targets = jax.jit(partial(returns.clipped_iw_returns, n=n, w_min=0.5, w_max=2.0))
    for seed in range(40):
        rewards, done, log_ratios, values = sequence(seed)
        if seed < 10:
            done = np.arange(9) == seed
        expected = double_loop(rewards, done, log_ratios, values, 0.9, n, 0.5, 2.0)
        close(targets(rewards, 0.9 * ~done, log_ratios, values), expected)


@pytest.mark.parametrize("seed", range(3))
def test_equal_policies_give_the_n_step_return(seed):
    rewards, done, log_ratios, values = sequence(seed)
    found = returns.clipped_iw_returns(
        rewards, 0.9 * ~done, 0 * log_ratios, values, n=4, w_min=0.5, w_max=2
    )
    close(found, rlax.n_step_bootstrapped_returns(rewards, 0.9 * ~done, values[1:], 4))


@pytest.mark.parametrize("n", [1, 4, 256])
def test_the_control_variate_equals_a_double_loop(n):
    targets = jax.jit(partial(returns.control_variate_returns, n=n, w_min=0.5, w_max=2.0))
    for seed in range(20):
        rewards, done, log_ratios, values = sequence(seed)
        errors = rewards + 0.9 * ~done * values[1:] - values[:-1]
        expected = values[:-1] + double_loop(errors, done, log_ratios, 0 * values, 0.9, n, 0.5, 2)
        close(targets(rewards, 0.9 * ~done, log_ratios, values), expected)


@pytest.mark.parametrize("seed", range(3))
def test_both_forms_of_eq_31_are_equal_when_the_owner_acts(seed):
    rewards, done, log_ratios, values = sequence(seed)
    inputs, bounds = (rewards, 0.9 * ~done, 0 * log_ratios, values), {"w_min": 0.5, "w_max": 2}
    close(*(form(*inputs, n=4, **bounds) for form in FORMS))


def over_all_paths(form, values, w_min, w_max):
    """g(0) on each path of three steps with two actions, and the actor's chance of each path."""
    owner, actor = np.array([0.95, 0.05]), np.array([0.7, 0.3])
    paths = np.array(list(itertools.product((0, 1), repeat=3)))
    target = jax.vmap(partial(form, n=3, w_min=w_min, w_max=w_max), (0, None, 0, 0))
    reached = np.column_stack([np.zeros(8), np.cumsum(paths, axis=1)])
    found = target(1.0 - paths, np.full(3, 0.9), np.log(owner / actor)[paths], values - reached)
    return np.asarray(found[:, 0]), actor[paths].prod(axis=1)


def test_without_clipping_both_forms_have_one_expectation_and_the_printed_one_more_noise():
    means, deviations = {}, {}
    for form, size in itertools.product(FORMS, (10, 100)):
        targets, chances = over_all_paths(form, size, w_min=1e-9, w_max=1e9)
        means[form, size] = chances @ targets
        deviations[form, size] = np.sqrt(chances @ (targets - chances @ targets) ** 2)
    printed, controlled = FORMS
    for size in (10, 100):
        close(means[printed, size], means[controlled, size])
    assert deviations[printed, 100] > 3 * deviations[controlled, 100]
    clipped = [np.dot(*over_all_paths(form, 100, w_min=0.5, w_max=2)) for form in FORMS]
    assert clipped[0] > clipped[1] + 3


def test_a_product_that_leaves_float32_comes_back():
    log_ratios = np.array([-60.0, -60, 60, 60])
    found = returns.clipped_iw_returns(
        np.ones(4), np.ones(4), log_ratios, np.zeros(5), n=4, w_min=0.5, w_max=2
    )
    close(found[0], 0.5 + 0.5 + 0.5 + 1)


def test_the_share_clipped():
    # The products are 3 and 1 from step 0, and 1/3 from step 1; step 2 starts anew, at 1.
    found = returns.clipped_share(
        np.array([1.0, 0, 1]), np.log([3, 1 / 3, 1]), n=3, w_min=0.5, w_max=2
    )
    close(found, 2 / 4)


@pytest.mark.parametrize("seed", range(3))
def test_vtrace_and_gae_equal_rlax(seed):
    rewards, done, log_ratios, values = sequence(seed)
    discounts = np.float32(0.9) * ~done
    targets, advantages = returns.vtrace(rewards, discounts, log_ratios, values)
    expected = rlax.vtrace_td_error_and_advantage(
        values[:-1], values[1:], rewards, discounts, np.exp(log_ratios)
    )
    close(targets - values[:-1], expected.errors)
    close(advantages, expected.pg_advantage)
    close(
        returns.gae(rewards, discounts, values, decay=0.8),
        rlax.truncated_generalized_advantage_estimation(rewards, discounts, 0.8, values),
    )


@pytest.mark.parametrize(("w_min", "mean_weight"), [(0.5, 1.18), (1e-6, 1.0)])
def test_the_lower_bound_can_raise_the_mean_weight_of_a_value_above_one(w_min, mean_weight):
    # The example of docs/method.md: the owner is certain of an action that acts 80% of the time.
    chances, log_ratios = np.array([0.8, 0.2]), np.array([np.log(1 / 0.8), -30.0])

    def target(actions):
        return returns.clipped_iw_returns(
            np.zeros(2), np.ones(2), log_ratios[actions], np.ones(3), n=2, w_min=w_min, w_max=2.0
        )[0]

    pairs = [[0, 0], [0, 1], [1, 0], [1, 1]]
    close(sum(chances[pair].prod() * target(pair) for pair in pairs), mean_weight)
