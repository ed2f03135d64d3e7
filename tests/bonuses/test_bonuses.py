"""The bonus as a part."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import (
    assert_same_run,
    assert_trees_close,
    build,
    next_rollout,
    one_device,
    tiny,
    what_the_loss_is_paid,
)
from probes import Countdown, OnHost

import iape
from iape.bonuses.count import Count
from iape.bonuses.e3b import Elliptical
from iape.storage import checkpoints, logs

KEY = jax.random.PRNGKey(0)


class Telling(nn.Module):
    """Pays 100 for each of the episode's observations so far, plus the time of the last."""

    def initialize_carry(self, key, shape):
        return jnp.zeros(shape[0])

    def __call__(self, steps, observations, features):
        return steps + 1, 100 * (steps + 1) + observations[:, 1] + 0 * features[:, 0]


@pytest.mark.parametrize("on_host", [False, True])
def test_a_bonus_is_of_what_a_step_led_to_starts_anew_and_is_in_no_return(on_host):
    unscaled = {"scale_observations": False, "scale_rewards": False, "reward_scale": 1}
    env = OnHost(Countdown(), KEY) if on_host else Countdown()
    experiment = build(tiny(bonus_weight=0.5, **unscaled), env=env, bonus=Telling())
    driver = experiment.driver(one_device())
    driver.load(driver.initial(0))
    sums = driver.advance(1)  # So that some episodes are under way.
    assert sums["episode_return"] / sums["episodes"] < 6 < sums["bonus"]
    state = driver.snapshot()
    rollout = (
        driver.collect()
        if on_host
        else jax.jit(lambda s: next_rollout(experiment.loop(), s))(state)
    )
    times = rollout.steps.inputs.observations[..., 1]
    assert times[0].any()
    paid = what_the_loss_is_paid(experiment, state.progress, rollout)
    assert_trees_close(paid, rollout.steps.trajectory.rewards + 0.5 * (101 * (times + 1) + 100))


class Still(iape.envs.Environment):
    num_actions, spec = 2, iape.envs.ObservationSpec((8, 8, 1), "uint8")

    def __init__(self, length=3):
        self.length = length

    def reset(self, level):
        return jnp.int32(0)

    def step(self, time, action):
        return time + 1, jnp.float32(0), time + 1 == self.length

    def observe(self, time):
        return jnp.full((8, 8, 1), 7, jnp.uint8)


@pytest.mark.parametrize(
    ("length", "given"),
    [(3, {"bonus": "count"}), (3, {"bonus": "count", "cutout": True}), (1, {"bonus": "e3b"})],
)
def test_the_start_is_not_paid_for(length, given):
    loop = build(tiny(**given, memory="none", encoder="dense"), env=Still(length)).loop()
    assert jax.jit(lambda: loop.chunk(loop.init(KEY), 2)[1]["bonus"])() == 0


@pytest.mark.parametrize("kind", [np.uint8, np.float32, np.int32])
def test_count_pays_for_an_observation_once(kind):
    seen, count = np.eye(200, dtype=kind)[np.r_[:200, :200], None], Count(bits=2**16)
    step = lambda carry, now: count.apply({}, carry, now, None)  # noqa: E731
    paid = jax.lax.scan(step, count.initialize_carry(KEY, (1,)), seen)[1]
    assert paid[:200].sum() >= 198  # Two may share a bit.
    assert paid[200:].sum() == 0


def test_e3b_keeps_the_inverse_of_the_episodes_covariance():
    e3b, seen = Elliptical(num_actions=2, size=3), np.random.default_rng(0).normal(size=(6, 1, 4))

    @jax.jit
    def play():
        first = 10 * jnp.eye(3)[None]
        variables = e3b.init(KEY, first, seen[0], None)

        def step(inverse, now):
            (inverse, _), changed = e3b.apply(variables, inverse, now, None, mutable="statistics")
            return inverse, changed["statistics"]["moments"]["mean"]

        own = e3b.apply(variables, seen[:, 0], method=Elliptical._features)
        return own, jax.lax.scan(
            step, e3b.apply(variables, KEY, (1, 0), method="initialize_carry"), seen
        )[1]

    own, unscaled = jax.device_get(play())
    expected = [
        f @ np.linalg.solve(0.1 * np.eye(3) + own[:t].T @ own[:t], f) for t, f in enumerate(own)
    ]
    assert unscaled == pytest.approx(expected, 2e-3)


@pytest.mark.full
def test_a_bonus_trains_weights_of_its_own_and_resumes_bit_for_bit(tmp_path):
    class Shown(Countdown):
        def step(self, state, action):
            return (state[0], action), jnp.float32(0), action == 2

    given = {"bonus": "e3b", "learning_rate": 0.02, "max_episode_steps": 4}
    for steps, name in ((256, "resumed"), (640, "resumed"), (640, "whole")):
        summary = iape.train(tiny(**given, steps=steps), tmp_path / name, env=Shown())
    assert_same_run(tmp_path / "resumed", tmp_path / "whole")
    assert summary["test"]["mean_return"] == 0
    first, *_, last = (row["bonus_loss"] for row in logs.read_rows(tmp_path / "whole"))
    assert last < first / 4
    moments = checkpoints.newest(tmp_path / "whole").variables()["statistics"]["bonus"]["moments"]
    assert moments["count"] == pytest.approx(640)
    assert iape.evaluate(tmp_path / "whole", env=Shown()) == summary


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"__call__": lambda _, steps, *seen: steps}, r"must return \(carry, bonus"),
        ({"__call__": lambda _, steps, *seen: (steps, steps[:, None])}, r"shape \[B\]"),
        ({"__call__": lambda _, steps, *seen: (steps[0], steps)}, "changes its carry"),
        ({"__call__": lambda _, steps: (steps, steps)}, "fails on a step"),
        ({"initialize_carry": lambda _, key, shape: jnp.zeros(shape[0], bool)}, "starts as bool"),
        ({"loss": lambda _, *steps: jnp.float32(0)}, "have weights to train"),
    ],
)
def test_a_bonus_of_the_wrong_shape_gets_one_sentence(changes, message, tmp_path):
    with pytest.raises(iape.InputError, match=message):
        iape.train(tiny(), tmp_path, bonus=type("Wrong", (Telling,), changes)())
    assert not any(tmp_path.iterdir())


def test_damping_follows_the_share_of_new_steps_in_early_play_alone():
    count = Count(bits=2**20, damping=2)
    # One of two games always sees something new, until both do.
    seen = np.arange(1200)[:, None, None] * np.where(
        np.arange(1200)[:, None, None] < 1000, [[1], [0]], 1
    )

    def step(carry, now):
        (bits, paid), variables = count.apply(carry[1], carry[0], now, None, mutable="statistics")
        return (bits, variables), paid

    first = count.initialize_carry(KEY, (2,))
    paid = jax.lax.scan(step, (first, count.init(KEY, first, seen[0], None)), seen)[1]
    assert np.asarray(paid[-1]) == pytest.approx(0.5**2, abs=0.005)


class Coin(iape.envs.Environment):
    """An episode is one step, and one of its two actions leads to something new."""

    num_actions, spec = 2, iape.envs.ObservationSpec((1,), "uint8")

    def reset(self, level):
        return jnp.int32(0)

    def step(self, state, action):
        return action, jnp.float32(0), jnp.bool(True)

    def observe(self, state):
        return state[None].astype(jnp.uint8)


@pytest.mark.parametrize("on_host", [False, True])
def test_damping_is_measured_in_random_play_that_changes_nothing_else(on_host):
    def first_state(damping):
        env = OnHost(Coin(), KEY) if on_host else Coin()
        settings = tiny(bonus="count", bonus_options={"damping": damping})
        return build(settings, env=env).driver(one_device()).initial(0)

    damped, plain = first_state(8), first_state(0)
    measured = damped.progress.learner.variables.pop("statistics")["bonus"]
    assert measured == pytest.approx({"steps": 1000, "share": 1 / 2}, abs=0.02)
    assert_trees_close(damped, plain)


def test_curious_has_its_options_only_with_its_own_bonus():
    assert build(tiny(method="curious")).plan.bonus.module.damping == 8
    assert build(tiny(method="curious"), bonus=Telling()).settings.bonus_options == {}
    assert build(tiny(bonus="count")).plan.bonus.module.damping == 0
