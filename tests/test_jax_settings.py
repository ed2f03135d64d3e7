"""The games and a run under other settings of JAX's."""

from contextlib import ExitStack, contextmanager

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_same_run, assert_trees_close, tier, tiny
from probes import Countdown

import iape
from iape.games import GAMES
from iape.jax_settings import uniforms


@contextmanager
def unusual_jax():
    with ExitStack() as stack:
        stack.enter_context(jax.enable_x64(True))
        stack.enter_context(jax.numpy_rank_promotion("raise"))
        stack.enter_context(jax.threefry_partitionable(False))
        stack.enter_context(jax.default_prng_impl("rbg"))
        yield


def playing(name, **options):
    env = iape.envs.make(name, **options)
    actions = np.random.default_rng(0).integers(env.num_actions, size=(40, 3), dtype=np.int32)

    def play(tables, levels):
        def step(states, actions):
            states, *results = jax.vmap(env.step)(states, actions)
            return states, (jax.vmap(env.with_tables(tables).observe)(states), results)

        return jax.lax.scan(step, jax.vmap(env.reset)(levels), actions)[1]

    return jax.jit(play).lower(env.tables(), np.arange(3)), (env.tables(), np.arange(3))


@pytest.mark.parametrize("name", ["bandit", pytest.param("bigfish", marks=pytest.mark.full)])
def test_a_level_plays_the_same(name):
    def play():
        program, arguments = playing(name)
        return program.compile()(*arguments)

    expected = play()
    with unusual_jax():
        assert_trees_close(play(), expected)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=tier(is_in_ci=k % 3 == 0)) for k, n in enumerate(GAMES)]
)
def test_every_game_steps_and_draws_in_32_bits(name):
    with unusual_jax():
        text = playing(name, observation="pixels")[0].as_text()
    assert "xf32>" in text and "xf64>" not in text


@pytest.mark.full
def test_a_run_is_the_same(tmp_path):
    summary = iape.train(tiny(steps=128), tmp_path / "usual")
    with unusual_jax():
        iape.train(tiny(steps=128), tmp_path / "unusual")
        assert iape.evaluate(tmp_path / "usual") == summary
        loop = iape.make_loop(tiny())
        jax.jit(lambda key: loop.chunk(loop.init(key), 1)).lower(jax.random.key(0))
    assert_same_run(tmp_path / "usual", tmp_path / "unusual")


def test_the_bandits_draws_are_jaxs_usual_ones():
    key = jax.random.PRNGKey(5)
    assert_trees_close(uniforms(key, 3), jax.random.uniform(key, (3,)))


def test_a_batch_with_an_rbg_key_draws_a_new_level_for_each_episode_and_can_be_donated():
    games, played = iape.envs.batch(Countdown(), 8), []
    state, _ = games.reset(jax.random.key(0, impl="rbg"))
    step = jax.jit(games.step, donate_argnums=0)
    for _ in range(20):
        state, outcome = step(state, jnp.zeros(8, int))
        played += np.asarray(outcome.levels)[outcome.done].tolist()
    assert len(set(played)) == len(played) > 50


def test_the_blind_policy_is_over_the_games_own_actions():
    full, few = (iape.envs.make("maze", actions=actions) for actions in ("all", "distinct"))
    assert few.blind_policy.tolist() == full.blind_policy[list(few.distinct_actions)].tolist()
