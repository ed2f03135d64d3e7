"""A trained agent in a user's own loop."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import tiny
from PIL import Image
from probes import Countdown

import iape

MOVES = [1, 3, 5, 7]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("maze")
    iape.train(tiny(env="maze", env_options={"window": 5}, steps=64, max_episode_steps=40), path)
    return path


def test_an_agent_and_its_recordings_have_the_games_own_actions(run):
    agent, steps = iape.load_agent(run), iape.record(run, [3])
    env = agent.make_env()
    assert (env.num_actions, env.window, agent.network.num_actions) == (15, 5, 4)
    state, memory, previous, step = env.reset(3), agent.start(), None, jax.jit(env.step)
    for seen, action, logits in zip(
        *map(steps.get, ("observations", "actions", "logits")), strict=True
    ):
        np.testing.assert_array_equal(jax.jit(env.observe)(state), seen)
        memory, outputs = agent.step(memory, seen, previous)
        np.testing.assert_allclose(outputs.logits, logits, atol=1e-4)
        state, previous = step(state, action)[0], action
    assert np.exp(iape.ensemble.consensus(outputs.logits))[MOVES].sum() == pytest.approx(1)
    keys = jax.random.split(jax.random.key(0), 500)
    assert set(jax.vmap(lambda key: agent.act(memory, seen, key)[1])(keys).tolist()) == set(MOVES)
    with pytest.raises(iape.InputError, match="action 4 is not among"):
        agent.step(memory, seen, 4)


def test_keywords_override_the_games_options_and_another_shape_is_refused(run):
    agent = iape.load_agent(run)
    other = agent.make_env(mode="hard", window=7)
    assert (other.mode_name, other.window) == ("hard", 7)
    with pytest.raises(iape.InputError, match=r"agent\.make_env\(\)"):
        agent.act(agent.start(), np.zeros(other.spec.shape, np.uint8), None)


@pytest.mark.parametrize("actions", ["all", "distinct"])
def test_actions_that_are_asked_for_are_the_games_and_the_agents(actions):
    settings = iape.make_settings(env="maze", env_options={"actions": actions})
    assert settings.agents_actions is None
    assert iape.make_loop(settings).plan.network.num_actions == (15 if actions == "all" else 4)


def test_a_scaled_observation_is_never_cast_and_has_a_gradient(run):
    agent = iape.load_agent(run)
    seen = iape.record(run, [3])["observations"][0]
    with pytest.raises(iape.InputError, match="scaled=True"):
        agent.step(agent.start(), seen / 255)

    def value(observation, **how):
        return agent.step(agent.start(), observation, **how)[1].values.sum()

    found, gradient = jax.value_and_grad(value)(jnp.asarray(seen / 255), scaled=True)
    assert float(found) == pytest.approx(float(value(seen)), abs=1e-5)
    assert value(seen.astype(int)) == value(seen)
    assert np.abs(gradient).max() > 1e-3


def test_a_film_keeps_the_colours_of_small_sprites(run, tmp_path):
    film = Image.open(iape.save_gif(run, 7, tmp_path / "film.gif", pixels=True)).convert("RGB")
    env = iape.envs.make("maze", observation="pixels")
    assert np.abs(np.asarray(film, int) - env.render(env.reset(7))).max() <= 24
    with pytest.raises(iape.InputError, match=r"must end in \.gif"):
        iape.save_gif(run, 7, tmp_path / "film.avi")


def test_a_users_pictures_can_be_shown_and_tiles_are_not_passed_off_as_pixels():
    env, picture = Countdown(), np.arange(192, dtype=np.uint8).reshape(8, 8, 3)
    env.spec = iape.envs.ObservationSpec(picture.shape, "uint8")
    np.testing.assert_array_equal(env.in_pixels().picture_for_people(picture), picture)
    env.spec = iape.envs.make("maze").spec
    with pytest.raises(iape.InputError, match="--pixels needs a real picture"):
        env.in_pixels()
