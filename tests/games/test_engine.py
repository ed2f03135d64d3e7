"""The parts that the games of bodies share, and what every such game gets from them."""

import dataclasses
from functools import partial

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import tiny
from PIL import Image

import iape
from iape.envs.registry import facts_of
from iape.evaluation.scoring import describe
from iape.games import GAMES, bigfish, blind
from iape.games.engine import bodies, sprites, stamps
from iape.games.engine.camera import View
from iape.games.engine.images import Atlas
from iape.games.engine.rng import Rng
from iape.games.engine.sight import Seen, Sight, both_ways
from iape.observations import cutout
from iape.studies.cells import make_cells, notes_on_games

SIGHT, VIEW = Sight(both_ways(1, 3), both_ways(1, 3)), View(10.0, 10.0, 8)


def plane(source, x=10.0, time=5):
    return jax.jit(lambda: SIGHT.planes([source], bodies.make(x, 10, 0.4), VIEW, time))()[..., 0]


def test_newcomers_take_the_free_slots_in_order_and_one_too_many_is_told():
    pool = bodies.make(np.arange(40), 0, 1, ~np.isin(np.arange(40), (3, 35)))
    newcomers = bodies.make(np.array([50, 60, 70, 80]), 0, 1, np.array([False, True, True, True]))
    filled, full = jax.jit(bodies.add)(pool, newcomers)
    assert (filled.x[3], filled.x[35], filled.alive.all(), full) == (60, 70, True, True)
    assert not jax.jit(bodies.add)(pool, newcomers.only(newcomers.x < 80))[1]


def test_an_episode_whose_list_overflows_pays_nan_from_then_on(monkeypatch):
    monkeypatch.setattr(bigfish, "SLOTS", 2)
    env = iape.envs.make("bigfish")
    env.mode = dataclasses.replace(env.mode)  # So that it is traced again.

    def step(state, _):
        state, reward, _ = env.step(state, 5)
        return state, (reward, state.world.fish.alive.sum())

    rewards, fish = jax.jit(lambda: jax.lax.scan(step, env.reset(0), length=100)[1])()
    first = np.isnan(rewards).argmax()
    assert (fish[first - 1], np.isnan(rewards[first:]).all()) == (2, True)


def test_distinct_picks_pass_over_repeats_and_say_when_they_run_out():
    def pick(outputs):
        rng = Rng(outputs)
        return rng.distinct_from(np.arange(8) % 2 == 1, 3, 3), rng.cursor

    tiles, cursor = jax.jit(pick)(np.resize(np.uint32([2, 6, 1, 2, 3]), 30))
    assert (tiles.tolist(), cursor) == ([5, 3, 7], 5)
    assert jax.jit(pick)(np.zeros(30, np.uint32))[1] > 30


def test_bodies_are_drawn_by_serial_and_a_deep_pile_keeps_its_bottom_and_its_top():
    def red_at_the_middle(alphas, depth):
        texels = np.append(
            0, np.uint32(alphas) << 24 | np.uint32(alphas) // np.uint32([1, 2, 4, 8])
        )
        atlas = Atlas({"dot": np.int32([(start, 1, 1) for start in range(1, 5)])}, set(), None)
        themes = np.array([2, 0, 3, 1])
        group = sprites.Sprites(bodies.make(10, 10, 1, theme=themes, serial=themes), "dot", 1)
        canvas = jnp.zeros((64, 64), jnp.uint32)
        way = partial(sprites.draw, depth=depth) if depth else stamps.draw
        draw = jax.jit(lambda t: way(canvas, [group], VIEW, atlas, t))
        return draw(texels.astype(np.uint32))[32, 32] & 255

    assert red_at_the_middle([255, 255, 255, 0], depth=4) == 255 // 4
    assert red_at_the_middle([255, 255, 255, 0], depth=2) == 255
    assert red_at_the_middle([255, 255, 255, 0], depth=None) == 255 // 4


def test_a_plane_is_full_on_a_body_and_fades_towards_the_next_offset():
    seen = plane(Seen(bodies.make(11.75, 10.75, 0.25)))
    expected = np.minimum.outer([0, 1, 0.5, 0, 0], [0, 0, 0, 0.75, 0.5])
    np.testing.assert_allclose(seen, 255 * expected, atol=0.51)


def test_a_plane_holds_the_share_of_each_cell_that_tiles_fill_within_the_picture():
    seen = plane(lambda xs, ys: (xs >= 11) & (ys >= 0), x=10.75)
    np.testing.assert_allclose(seen[2], 255 * np.array([0, 0, 0.25, 1, 1.25 / 2]), atol=0.51)


def test_a_plane_shows_neither_what_is_outside_the_picture_nor_a_motion_that_was_not_seen():
    assert not plane(Seen(bodies.make(14.6, 10, 0.5))).any()
    coming = bodies.make(14.25, 10, 0.5, vx=-0.5)
    assert plane(Seen(coming)).any()
    assert not plane(Seen(coming, ahead=4)).any()
    assert plane(Seen(coming.drifted(), ahead=4))[2, 3] > 0
    assert not plane(Seen(coming.drifted(), ahead=4), time=0).any()


@pytest.mark.full
def test_a_game_plays_and_looks_the_same_alone_and_under_one_vmap_or_two():
    env = iape.envs.make("climber")

    def play(level):
        state = jax.lax.fori_loop(0, 9, lambda _, s: env.step(s, 8)[0], env.reset(level))
        return env.observe(state)

    levels = np.arange(6, dtype=np.int32)
    alone = np.array([*map(jax.jit(play), levels)], int)
    assert len(np.unique(alone, axis=0)) == 6
    assert np.abs(jax.jit(jax.vmap(play))(levels) - alone).max() <= 1
    nested = jax.jit(jax.vmap(jax.vmap(play)))(levels.reshape(2, 3))
    assert np.abs(nested.reshape(6, -1) - alone).max() <= 1


@pytest.mark.parametrize("name", list(GAMES)[4:])
@pytest.mark.full
def test_tiles_hold_the_look_work_with_cutout_and_have_one_shape_in_every_mode(name):
    env, plain = (iape.envs.make(name, look=look) for look in (True, False))
    states = jax.jit(jax.vmap(env.reset))(np.arange(8))
    seen = np.asarray(jax.jit(jax.vmap(env.observe))(states))
    assert (seen[:, plain.spec.size :].argmax(axis=1) == states.look.background).all()
    changed = np.flatnonzero((cutout(jax.random.PRNGKey(0), seen, env.spec) != seen).any(axis=0))
    assert 0 < changed.max() < np.prod(env.spec.picture)
    assert env.picture_for_people(seen[0]).shape[2] == 3
    assert iape.envs.make(name, mode=list(env.modes)[-1]).spec == env.spec
    assert facts_of(name, "hard").score_range == facts_of(f"procgen:{name}", "hard").score_range


def test_a_game_without_layouts_or_places_says_so():
    assert iape.envs.make("starpilot").fingerprints(np.arange(3)) is None
    with pytest.raises(iape.InputError, match="starpilot names no places"):
        iape.train(tiny(env="starpilot", novelty_bonus=0.1))


@pytest.mark.full
def test_gymnasiums_checker_passes():
    env = gymnasium.make("iape/FruitBot-v0", render_mode="rgb_array", mode="hard")
    check_env(env.unwrapped, skip_render_check=True, skip_close_check=True)


def test_every_mode_has_its_blind_returns_on_the_default_test_levels():
    assert iape.make_settings().test_range == blind.STORED_LEVELS
    with np.load(blind.STORED) as stored:
        shapes = {key: stored[key].shape for key in stored}
    assert shapes == {f"{name}_{mode}": (500,) for name in GAMES for mode in GAMES[name].modes}
    assert len(shapes) == 42


@pytest.mark.parametrize("name", ["maze", "plunder"])
@pytest.mark.full
def test_a_stored_blind_return_is_what_the_policy_gets(name):
    levels = blind.STORED_LEVELS.numbers()[100:125]
    played = blind.play(name, "hard", levels)
    assert played.mean() == pytest.approx(blind.blind_return(name, "hard", levels), abs=1e-5)


def test_a_blind_return_is_measured_on_the_very_levels_that_it_is_quoted_for(monkeypatch):
    monkeypatch.setattr(blind, "play", lambda game, mode, levels: levels % 10)
    stored = blind.blind_return("ninja", "hard", [2_000_000_499])
    assert (
        blind.blind_return("ninja", "hard", [7, 2_000_000_499, 2_000_000_501]) == (stored + 8) / 3
    )
    assert blind.blind_return(None, "easy", [7]) is None


def test_all_is_the_16_games_or_those_that_have_the_mode():
    def games(**typed):
        cells = make_cells(["base"], 1, typed)
        return [cell.given["env"] for cell in cells], notes_on_games(typed, cells)

    assert games(env=["All"]) == ([*GAMES], [])
    found, (note,) = games(env=["all"], mode=["easy,extreme"])
    assert len(found) == 20
    assert note.endswith("4 games that have it: starpilot, leaper, dodgeball, chaser")
    # A game that is named is not dropped, so that it is refused in its turn.
    assert "maze" in games(env=["all,maze"], mode=["extreme"])[0]


@pytest.mark.full
def test_an_agent_from_our_pixels_is_filmed_and_plays_the_real_game_alike(procgen, tmp_path):
    given = {"env": "plunder", "observation": "pixels", "norm": "layer", "steps": 64}
    ours = iape.train(tiny(**given), tmp_path / "run")
    assert "on the test levels" in describe(ours)
    assert ours["blind_return"] == blind.blind_return(
        "plunder", "easy", tiny().test_range.numbers()
    )
    theirs = iape.evaluate(tmp_path / "run", env="procgen:plunder")
    assert theirs["test"]["mean_length"] == pytest.approx(ours["test"]["mean_length"], rel=0.3)
    with Image.open(iape.save_gif(tmp_path / "run", 3, size=64)) as film:
        assert film.n_frames > 100
