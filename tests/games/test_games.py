"""Maze, Heist and Miner against recordings of the real engine."""

import dataclasses
import functools

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from playing import WIDTH, Compiled, recorded

import iape
from iape.environment import MAX_LEVEL
from iape.games.engine import grid, mersenne, views
from iape.games.engine.mersenne import first_outputs
from iape.games.miner import rows

NAMES = ["maze", "heist", "miner"]
each_game = pytest.mark.parametrize("name", NAMES)
each_mode = pytest.mark.parametrize(
    "mode", ["easy", *(pytest.param(mode, marks=pytest.mark.full) for mode in ("hard", "memory"))]
)


@functools.partial(jax.jit, static_argnums=(0, 1))
def tiles_of(name, side, states):
    """In the recordings' codes."""
    xs, ys = np.arange(side), np.arange(side)[:, None]

    def one(state):
        if name == "miner":
            dirt, boulder, diamond, falling = (rows.read(part, xs, ys) for part in state.ground)
            return dirt + 2 * boulder + 3 * diamond + 2 * falling
        walls = 1 - grid.read(state.level.floor, xs, ys)
        if name == "maze":
            return walls + 2 * ((xs == state.level.cheese[0]) & (ys == state.level.cheese[1]))
        return walls

    return jax.vmap(one)(states)


def player_of(name, states):
    return np.column_stack(
        states.player if name == "heist" else (states.x, states.y, states.mirrored)
    )


@each_game
@each_mode
def test_levels_equal_the_recordings(name, mode):
    expected, game = recorded(name, "levels", mode), Compiled(name, mode)
    for start in range(0, len(expected["level"]), WIDTH):
        part = {key: array[start : start + WIDTH] for key, array in expected.items()}
        states = jax.device_get(game.reset(part["level"]))
        level = states.level
        assert (tiles_of(name, game.env.mode.side, states) == part["tiles"]).all()
        assert (player_of(name, states)[:, :2] == part["start"]).all()
        for key in {"background", "background_offset", "outputs", "exit"} & set(level._fields):
            np.testing.assert_allclose(getattr(level, key), part[key], atol=1e-6)
        for index, objects in enumerate(part["objects"] if name == "heist" else ()):
            found = [(3, *level.gem[index], 0)]
            for colour in range(level.colours[index]):
                found += [(1, *level.keys[index, colour], colour)]
                found += [(2, *level.doors[index, colour], colour)]
            wanted = sorted(map(tuple, objects[objects[:, 0] > 0]))
            np.testing.assert_allclose(sorted(found), wanted, atol=2e-6)


@each_game
@each_mode
def test_episodes_and_frames_equal_the_recordings(name, mode):
    episodes, frames = (recorded(name, kind, mode) for kind in ("episodes", "frames"))
    game, same, errors = Compiled(name, mode), [], []
    for start in range(0, len(episodes["level"]), WIDTH):
        picked = np.resize(np.arange(start, min(start + WIDTH, len(episodes["level"]))), WIDTH)
        wanted = episodes["length"][picked]
        states, lengths, paid = game.reset(episodes["level"][picked]), np.zeros(WIDTH), 0
        for time in range(wanted.max()):
            which, when = frames["episode_step"].T
            if (shown := (when == time) & np.isin(which, picked)).any():
                pictures = np.asarray(game.observe(states), int)[which[shown] - start]
                errors += list(np.abs(pictures - frames["rgb"][shown]).mean((1, 2, 3)))
            if time < episodes["player"].shape[1]:
                strayed = np.abs(player_of(name, states) - episodes["player"][picked, time])
                assert strayed[time < wanted].max() < 1e-3
            actions = episodes["actions"][picked, time].astype(np.int32)
            states, rewards, done = game.step(states, actions)
            paid += np.asarray(rewards) * (lengths == 0)
            ends = np.asarray(done) & (lengths == 0)
            lengths[ends] = time + 1
            if name == "miner":
                assert (game.env.succeeded(states, paid) == episodes["won"][picked])[ends].all()
        returns = episodes["reward"][picked].reshape(WIDTH, -1).sum(axis=1)
        same += list((lengths == wanted) & (paid == returns))
    print(f"{name} {mode}: {np.sum(same)} of {len(same)} episodes; error {np.mean(errors):.4f}")
    assert all(same)
    assert len(errors) == len(frames["rgb"])
    assert np.mean(errors) <= 0.1


@pytest.mark.parametrize("count", [70, 227, 228, 623, 3840])
def test_the_twister_is_numpys(count):
    expected = np.random.RandomState(MAX_LEVEL).randint(2**32, size=count, dtype=np.uint32)
    assert (jax.jit(first_outputs, static_argnums=1)(np.int32(MAX_LEVEL), count) == expected).all()


def test_the_twister_runs_on_from_where_a_level_left_it():
    def step(twister, used):
        words = twister.upcoming(9)
        return twister.after(words, used), mersenne.temper(words)

    used = np.random.default_rng(0).integers(10, size=400)
    start = mersenne.running_on(mersenne.first_words(np.int32(5), 700), 650)
    found = np.asarray(jax.lax.scan(step, start, used)[1])[np.arange(9) < used[:, None]]
    expected = np.random.RandomState(5).randint(2**32, size=650 + used.sum(), dtype=np.uint32)
    assert (found == expected[650:]).all()


def test_a_level_that_needs_more_outputs_than_its_game_allows_cannot_be_played_unnoticed():
    expected, env = recorded("miner", "levels", "easy"), iape.envs.make("miner")
    bound = int(np.median(expected["outputs"]))
    env.mode = dataclasses.replace(env.mode, outputs=bound)
    rewards = jax.jit(jax.vmap(lambda level: env.step(env.reset(level), 4)[1]))(expected["level"])
    assert np.isnan(rewards).any()
    assert (np.isnan(rewards) == (expected["outputs"] > bound)).all()


@each_game
def test_tiles_show_the_recorded_level_around_the_player(name):
    expected = recorded(name, "levels", "hard")
    states = Compiled(name, "hard").reset(expected["level"])
    env, plain = (iape.envs.make(name, mode="hard", window=9, look=look) for look in (True, False))
    planes, rest = env.spec.split(np.asarray(jax.jit(jax.vmap(env.observe))(states)))
    look = rest[:, plain.spec.size - env.spec.size :]
    for index, (x, y) in enumerate(expected["start"][:WIDTH].astype(int)):
        codes = expected["tiles"][index].astype(int)
        if name == "miner":
            codes[tuple(expected["exit"][index][::-1])] = 9
        for kind, left, bottom, colour in expected["objects"][index] if name == "heist" else ():
            if kind:
                codes[int(bottom), int(left)] = 10 * kind + colour
        view = np.pad(codes, 4, constant_values=-1)[y : y + 9, x : x + 9][::-1]
        wanted = {
            "maze": [(1, -1), 2],
            "heist": [(1, -1), 30, 10, 11, 12, 20, 21, 22],
            "miner": [-1, 1, 2, 3, (), 9],
        }[name]
        assert (planes[index] == 255 * np.stack([np.isin(view, c) for c in wanted], -1)).all()
        assert look[index].argmax() == expected["background"][index]


def test_heists_tiles_show_the_keys_that_are_held():
    env = iape.envs.make("heist", look=False)
    state = jax.tree.map(lambda array: array[0], Compiled("heist", "easy").reset([0]))
    seen = jax.jit(env.observe)(state._replace(held=np.array([True, False, True])))
    assert seen[-3:].tolist() == [255, 0, 255]


def test_a_centred_window_holds_the_share_of_each_cell_that_a_tile_covers():
    x, y = np.float32(3.75), np.float32(5.4)
    xs, ys = views.around_point(x, y, 3)
    shares = views.blend(1.0 * ((xs == 4) & (ys == 5)), x, y)
    np.testing.assert_allclose(shares, np.outer([0.1, 0.9, 0], [0, 0.25, 0.75]), atol=1e-6)


def test_planes_that_are_blended_together_do_not_mix():
    planes, x, y = np.random.default_rng(0).random((4, 6, 3), np.float32), 3.75, 5.4
    alone = [views.blend(plane, x, y) for plane in np.moveaxis(planes, -1, 0)]
    np.testing.assert_allclose(views.blend(planes, x, y), np.stack(alone, -1), atol=1e-6)


@pytest.mark.parametrize("name", ["coinrun", *NAMES])
def test_the_distinct_actions_do_all_that_procgens_do_and_each_does_something_else(name):
    full, few = (iape.envs.make(name, actions=actions) for actions in ("all", "distinct"))
    effect = grid.move_of if few.num_actions == 4 else grid.push_of
    moves = [tuple(map(int, effect(action))) for action in range(15)]
    kept = [moves[action] for action in few.distinct_actions]
    assert (full.num_actions, len(set(kept))) == (15, few.num_actions)
    assert set(moves) - set(kept) <= {(0, 0)}
    state = jax.jit(full.reset)(3)
    ours = jax.jit(jax.vmap(few.step, (None, 0)))(state, np.arange(few.num_actions))
    theirs = jax.jit(jax.vmap(full.step, (None, 0)))(state, np.array(few.distinct_actions))
    assert jax.tree.all(jax.tree.map(np.array_equal, ours, theirs))


def test_mazes_repeat_as_often_as_in_the_real_game():
    found = iape.envs.make("maze").fingerprints(np.r_[:200, 1_000_000:1_001_000])
    assert sum(layout in found[:200] for layout in found[200:]) == 121


@each_game
@pytest.mark.full
def test_gymnasiums_checker_passes(name):
    env = gymnasium.make(f"iape/{name.capitalize()}-v0", render_mode="rgb_array", window=5)
    check_env(env.unwrapped, skip_render_check=True, skip_close_check=True)
    env.reset(options={"level": 12})
    assert env.render().shape == (512, 512, 3)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("maze", {"mode": "extreme"}, "the choices are easy, hard, memory"),
        ("coinrun", {"mode": "memory"}, "the choices are easy, hard"),
        ("maze", {"observation": "centred"}, "the choices are tiles, pixels"),
        ("heist", {"window": 4}, "an odd number from 3 to 17"),
        ("miner", {"window": 21}, "an odd number from 3 to 19"),
        ("miner", {"window": 5, "observation": "pixels"}, "needs --observation tiles"),
        ("maze", {"actions": "few"}, "the choices are all, distinct"),
        ("bigfish", {"mode": "memory"}, "the choices are easy, hard"),
        ("leaper", {"observation": "centred"}, "the choices are tiles, pixels"),
        ("ninja", {"window": 5}, "window"),
        ("all", {}, "the command `study` takes it"),
        ("maze", {"windwo": 5}, "did you mean window"),
    ],
)
def test_what_a_game_does_not_have_is_refused(name, options, message):
    with pytest.raises(iape.InputError, match=message):
        iape.envs.make(name, **options)


@each_game
def test_a_level_out_of_range_is_refused(name):
    with pytest.raises(iape.InputError, match="out of range"):
        iape.envs.make(name).reset(MAX_LEVEL + 1)
