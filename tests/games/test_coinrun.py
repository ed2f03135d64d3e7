"""CoinRun against recordings of the real engine, and against EnvPool."""

import functools
import re

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import FIXTURES, pixel_tolerance, recordings

import iape
from iape.environment import MAX_LEVEL, Levels
from iape.experiments.speed.counting import count_work
from iape.games.coinrun import enemy_pixels as trail
from iape.games.coinrun import pixels, sheets, world
from iape.games.engine.fusion import apart
from iape.games.engine.motion import parts_of

RECORDINGS = recordings("coinrun")
WIDTH = 50
SAW, ENEMY, CRATE = 1, 2, 3
both_modes = pytest.mark.parametrize("mode", ["easy", pytest.param("hard", marks=pytest.mark.full)])


def recorded(kind, mode):
    return dict(np.load(RECORDINGS / f"{kind}_{mode}.npz"))


class Game:
    """Compiled once, at one width."""

    def __init__(self, mode):
        env = iape.envs.make("coinrun", mode=mode, observation="pixels")
        self._reset, self.step = jax.jit(jax.vmap(env.reset)), jax.jit(jax.vmap(env.step))
        observe = jax.jit(lambda tables, states: jax.vmap(env.with_tables(tables).observe)(states))
        self.observe = functools.partial(observe, jax.device_put(env.tables()))

    def reset(self, levels):
        return self._reset(np.resize(levels, WIDTH).astype(np.int32))


game_of = functools.cache(Game)


def objects_of(game):
    columns, patrols = game.level.columns, game.level.patrols
    found = [(SAW, x + 0.5, row + 0.5, 0, 0) for x, row in enumerate(columns.saw) if row >= 0]
    for stack, storey, x in np.argwhere(game.level.crate_themes >= 0):
        theme = game.level.crate_themes[stack, storey, x]
        found.append((CRATE, x + 0.5, columns.ground[x] + storey + 0.5, 0, theme))
    for at in map(tuple, np.argwhere(np.arange(world.MAX_SECTION_ENEMIES) < patrols.size[:, None])):
        row = patrols.row[at[0]]
        found.append(
            (ENEMY, game.enemies.x[at], row + 0.5, game.enemies.vx[at], patrols.themes[at])
        )
    return np.array(sorted(found), np.float32).reshape(-1, 5)


@both_modes
def test_levels_equal_the_recordings(mode):
    expected = recorded("levels", mode)
    grid = jax.jit(jax.vmap(lambda columns: world.tile_at(columns, np.arange(world.SIZE)[:, None])))
    for start in range(0, len(expected["level"]), WIDTH):
        part = {name: array[start : start + WIDTH] for name, array in expected.items()}
        games = jax.device_get(game_of(mode).reset(part["level"]).game)
        assert (grid(games.level.columns) == part["tiles"]).all()
        for name, values in games.level.look._asdict().items():
            np.testing.assert_allclose(values, part[name], atol=1e-6)
        for index, objects in enumerate(part["objects"]):
            found = objects_of(jax.tree.map(lambda array, index=index: array[index], games))
            wanted = np.array(sorted(map(tuple, objects[objects[:, 0] > 0]))).reshape(-1, 5)
            np.testing.assert_allclose(found, wanted, atol=1e-6)


@both_modes
def test_episodes_and_frames_equal_the_recordings(mode):
    episodes, frames, game = recorded("episodes", mode), recorded("frames", mode), game_of(mode)
    same, errors = [], []
    for start in range(0, len(episodes["level"]), WIDTH):
        rows = np.resize(np.arange(start, min(start + WIDTH, len(episodes["level"]))), WIDTH)
        states, lengths, paid = (
            game.reset(episodes["level"][rows]),
            np.zeros(WIDTH),
            np.zeros(WIDTH),
        )
        for time in range(episodes["length"][rows].max()):
            shown = (frames["episode_step"][:, 1] == time) & np.isin(
                frames["episode_step"][:, 0], rows
            )
            if shown.any():
                pictures = np.asarray(game.observe(states))[
                    frames["episode_step"][shown, 0] - start
                ]
                errors += list(np.abs(pictures.astype(int) - frames["rgb"][shown]).mean((1, 2, 3)))
            if time < episodes["player"].shape[1]:
                alive = time < episodes["length"][rows]
                player = np.column_stack(states.game.player[:4])
                np.testing.assert_allclose(
                    player[alive], episodes["player"][rows[alive], time], atol=1e-3
                )
            states, rewards, done = game.step(
                states, episodes["actions"][rows, time].astype(np.int32)
            )
            ends = np.asarray(done) & (lengths == 0)
            lengths[ends], paid[ends] = time + 1, np.asarray(rewards)[ends]
        same += list((lengths == episodes["length"][rows]) & (paid == episodes["reward"][rows]))
    print(f"{np.sum(same)} of {len(same)} episodes; pixel error {np.mean(errors):.4f}")
    assert np.mean(same) >= 0.998
    assert len(errors) == len(frames["rgb"])
    assert np.mean(errors) <= 0.1


@pytest.mark.parametrize("direction", [1, -1])
def test_tiles_bleed_only_at_the_seams_that_are_drawn(direction):
    positions = np.arange(sheets.TILE)[:, None] + direction * sheets.PIXEL * np.arange(64)
    bleeds = (positions - sheets.BLEED) // sheets.TILE < (positions + sheets.BLEED) // sheets.TILE
    assert set(bleeds.sum(axis=1)) == {2, 3}
    np.put_along_axis(bleeds, np.asarray(jax.vmap(pixels.seams)(positions)), False, axis=1)
    assert not bleeds.any()


def test_trails_of_every_age_fit_the_rows_that_are_drawn():
    ages = np.arange(trail.TRAIL_AGES)
    centres = trail.TRAIL_RISE * ages - trail.TRAIL_DROP
    reach = trail.TRAIL_HALF_HEIGHT * trail.TRAIL_GROWTH**ages
    assert (centres + reach).max() < trail.TRAIL_HIGHEST
    assert (centres - reach).min() > trail.TRAIL_HIGHEST - trail.TRAIL_ROWS * 13 / 64


def test_a_frame_takes_few_lookups_and_few_turns_of_a_loop():
    env = iape.envs.make("coinrun", mode="hard", observation="pixels")
    found = count_work(jax.make_jaxpr(env.observe)(jax.eval_shape(env.reset, 0)).jaxpr)
    assert 64 < found.indices <= 2000
    assert found.turns <= 8


def test_work_is_counted_through_loops_and_branches():
    def work(table):
        def turn(_, row):
            return None, apart(lambda: table.at[row].set(table[row, :2].sum()))

        return jax.lax.scan(turn, None, np.zeros((3, 5), int))

    assert count_work(jax.make_jaxpr(work)(np.zeros((9, 4))).jaxpr) == (3 * (5 + 5), 3)


def test_a_step_keeps_the_types_of_a_reset_so_that_a_loop_compiles_once():
    env = iape.envs.make("coinrun")
    state = jax.eval_shape(env.reset, 0)
    assert not any(leaf.weak_type for leaf in jax.tree.leaves(state))
    assert jax.eval_shape(env.step, state, 0)[0] == state


@both_modes
@pytest.mark.full
def test_fresh_levels_side_by_side_with_envpool(procgen, mode):
    random, game = np.random.default_rng(7), game_of(mode)
    real, errors, endings = iape.envs.make("procgen:coinrun", mode=mode), [], []
    for attempt in range(4):
        batch = real.batch(WIDTH, Levels(0, MAX_LEVEL + 1), np.random.SeedSequence(attempt))
        pictures, levels = batch.reset()
        states, alive = game.reset(levels), np.ones(WIDTH, bool)
        for time in range(120):
            if time % 8 == 0 and alive.any():
                difference = np.asarray(game.observe(states)).astype(int) - pictures
                errors += list(np.abs(difference[alive]).mean(axis=(1, 2, 3)))
            actions = random.choice([*range(15), *[7, 8] * 8], WIDTH).astype(np.int32)
            outcome = batch.step(actions)
            states, rewards, done = game.step(states, actions)
            assert (np.asarray(done) == outcome.done)[alive].all()
            assert (np.asarray(rewards) == outcome.rewards)[alive].all()
            endings += list(outcome.rewards[alive & outcome.done])
            pictures, alive = outcome.observations, alive & ~outcome.done
    assert set(endings) == {0, 10}
    assert np.mean(errors) <= pixel_tolerance()
    assert np.max(errors) <= 10 * pixel_tolerance()


@pytest.mark.full
def test_the_painted_velocity_is_envpools(procgen):
    real = iape.envs.make("procgen:coinrun", paint_vel_info=True).player()
    observe = jax.jit(iape.envs.make("coinrun", observation="pixels", paint_vel_info=True).observe)
    real.reset(MAX_LEVEL)
    states = game_of("easy").reset([MAX_LEVEL])
    for action in (7, 7, 8, 7, 1, 1, 4):
        states = game_of("easy").step(states, np.full(WIDTH, action, np.int32))[0]
        ours = np.asarray(observe(jax.tree.map(lambda array: array[0], states)), int)
        difference = np.abs(ours - real.step(action).observation)
        assert difference[:12, :12].max() <= 1
        assert difference[:12, 14:25].max() <= 1
        assert difference.mean() <= pixel_tolerance()


def test_tiles_show_the_recorded_level_around_the_player():
    expected = recorded("levels", "hard")
    states = game_of("hard").reset(expected["level"][:WIDTH])
    games = states.game
    places = np.argwhere(expected["tiles"][:WIDTH] == world.COIN)[:, 1:] - [0, 5]
    player = games.player._replace(x=places[:, 1] + 0.25, y=places[:, 0] + 0.75)
    seen, plain = (
        np.asarray(
            jax.jit(jax.vmap(iape.envs.make("coinrun", mode="hard", look=look).observe))(
                states._replace(game=games._replace(player=player))
            )
        )
        for look in (True, False)
    )
    assert (seen[:, : plain.shape[1]] == plain).all()
    for index, (y, x) in enumerate(places):
        padded = np.pad(expected["tiles"][index], 6, constant_values=world.WALL_BODY)
        view, planes = padded[y : y + 13, x : x + 13][::-1], plain[index, :845].reshape(13, 13, 5)
        holds = np.zeros((4, 13, 13), bool)
        for kind, left, bottom, *_ in expected["objects"][index]:
            row, column = y + 6 - int(bottom), int(left) - x + 6
            if kind and 0 <= row < 13 and 0 <= column < 13:
                holds[int(kind), row, column] = True
        lava = np.isin(view, (world.LAVA_BODY, world.LAVA_TOP))
        walls = np.isin(view, (world.WALL_BODY, world.WALL_TOP))
        wanted = [walls, lava | holds[SAW], view == world.COIN, holds[CRATE], holds[ENEMY]]
        assert (planes == 255 * np.stack(wanted, axis=-1)).all()
        assert plain[index, 845:].tolist() == [64, 191, 128, 128]
        assert seen[index, 849:][:62].argmax() == expected["background"][index]


def test_equal_layouts_are_those_with_equal_recorded_tiles_and_objects():
    expected = recorded("levels", "hard")
    keys = [
        (grid.tobytes(), frozenset(map(tuple, objects[:, :3])))
        for grid, objects in zip(expected["tiles"], expected["objects"], strict=True)
    ]
    found = iape.envs.make("coinrun", mode="hard").fingerprints(expected["level"])
    assert len(set(keys)) < len(keys)
    assert [found.index(one) for one in found] == [keys.index(one) for one in keys]


def test_gymnasiums_checker_passes_and_the_level_is_an_option():
    env = gymnasium.make("iape/CoinRun-v0", render_mode="rgb_array")
    check_env(env.unwrapped, skip_render_check=True, skip_close_check=True)
    first, info = env.reset(options={"level": 12})
    assert info["level"] == 12
    assert (env.reset(seed=5, options={"level": 12})[0] == first).all()
    assert (env.reset(options={"level": 13})[0] != first).any()
    assert env.render().shape == (512, 512, 3)
    assert [env.step(4)[2:4] for _ in range(1000)] == [(False, False)] * 999 + [(True, False)]


@pytest.mark.parametrize("level", [-1, MAX_LEVEL + 1, 2**70, 1.5])
def test_a_level_out_of_range_is_refused(level):
    with pytest.raises(iape.InputError, match="out of range"):
        iape.envs.make("coinrun").reset(level)


def test_an_unknown_mode_and_missing_images_are_named(tmp_path, monkeypatch):
    with pytest.raises(iape.InputError, match="did you mean hard"):
        iape.envs.make("coinrun", mode="hrad")
    with pytest.raises(iape.InputError, match="--images must name"):
        iape.envs.make("coinrun", observation="pixels", images=tmp_path)
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(iape.InputError, match="pip install envpool-assets"):
        iape.envs.make("coinrun", observation="pixels")


@pytest.mark.parametrize("name", ["coinrun", "heist"])
def test_no_step_divides_by_anything_but_a_power_of_two(name):
    """A GPU's division is approximate, and the last bit changes episodes."""
    env = iape.envs.make(name)
    text = str(jax.make_jaxpr(env.step)(jax.eval_shape(env.reset, 0), 0))
    divisors = re.findall(r":f32\[[\d,]*\] = div \S+ ([^:\s]+)", text)
    assert set(divisors) <= {"4.0"}
    assert divisors or name == "heist"


def test_centred_tiles_are_the_grids_when_the_player_is_in_the_middle_of_a_tile():
    states = game_of("hard").reset(np.arange(WIDTH))
    player = states.game.player._replace(x=np.full(WIDTH, 9.5), y=np.full(WIDTH, 4.5))
    states = states._replace(game=states.game._replace(player=player))
    on_grid, centred = (
        env.spec.split(np.asarray(jax.jit(jax.vmap(env.observe))(states)))[0]
        for env in (iape.envs.make("coinrun", observation=o) for o in ("tiles", "centred"))
    )
    assert centred.any()
    assert (centred == on_grid[:, 1:, 3:]).all()


def test_a_step_takes_no_root_since_a_device_may_round_it_either_way():
    env = iape.envs.make("coinrun")
    assert "sqrt" not in str(jax.make_jaxpr(env.step)(jax.eval_shape(env.reset, 0), 0))
    speeds = np.float32([0, np.nextafter(np.float32(1.25), 0), 1.25, 1.5])
    assert [parts_of(0.0, speed, 6) for speed in speeds] == [4, 4, 5, 6]


@both_modes
def test_episodes_that_turn_on_the_oddities_of_crates_equal_the_engines(mode):
    with np.load(FIXTURES / "coinrun_crates.npz") as file:
        own = {name: rows[file["mode"] == mode] for name, rows in file.items()}
    count, game = len(own["level"]), game_of(mode)
    states, found = game.reset(own["level"]), []
    for actions in own["actions"].T:
        states, *outcome = game.step(states, np.resize(actions, WIDTH).astype(np.int32))
        found.append(outcome)
    rewards, ended = np.array(found)[..., :count].swapaxes(0, 1)
    assert count > 10 and np.array_equal(ended.argmax(axis=0), own["length"] - 1)
    assert np.array_equal(rewards[own["length"] - 1, np.arange(count)], own["reward"])
