"""The twelve games of bodies against recordings of the real engine, and all 16 against EnvPool."""

import itertools

import jax
import numpy as np
import pytest
from helpers import pixel_tolerance, tier
from playing import WIDTH, Compiled, batches, each_mode_of, recorded

import iape
from iape.environment import MAX_LEVEL
from iape.envs.player import player_of
from iape.experiments.speed import agreement
from iape.games import GAMES, bossfight, leaper, plunder
from iape.games.engine import bodies, grid
from iape.games.engine.bodies import Bodies
from iape.games.engine.body_game import BodyGame
from iape.games.starpilot import queue

NAMES = [name for name, game in GAMES.items() if issubclass(game, BodyGame)]
# Dodgeball's exit finds no free spot in these, and one of CaveFlyer's enemies sinks through rock.
ODD_LEVELS = [79_997, 89_388, 3034, MAX_LEVEL]
EMPTY, ORB, BOMB, FIRE, ROAD, WATER = 100, 1002, 6, 14, 2, 3


def table_of(name, mode, state):
    """x, y, vx, vy, the halves, and whether it is there, for each of a level's bodies."""
    world = state.world
    if name == "ninja":
        world = world._replace(bombs=None)  # They are tiles in the engine.
    groups = [state.player, *(part for part in world if isinstance(part, Bodies))]
    if name == "plunder":
        groups += plunder._legend(mode)
    if name == "bossfight":
        groups.append(world.boss.scaled(bossfight.SHIELD_SCALE))
    if name == "leaper":
        traffic = world.roads.traffic(leaper.CAR_HALVES), world.waters.traffic(leaper.LOG_HALVES)
        groups += [*traffic, world.finish(mode.side)]
    moving = [g.set(vx=0 if g.vx is None else g.vx, vy=0 if g.vy is None else g.vy) for g in groups]
    joined = bodies.joined(*moving)
    return jax.numpy.column_stack([*joined[:2], joined.vx, joined.vy, *joined[2:5]])


def tiles_of(name, env, state):
    """In the recordings' codes, but with 1 for every wall."""
    world, (width, height) = state.world, env.mode.size
    xs, ys = np.arange(width), np.arange(height)[:, None]
    marks = {}
    if name == "leaper":
        marks = {ROAD: world.roads.holds(ys), WATER: world.waters.holds(ys)}
    elif not isinstance(getattr(world, "walls", state.player), Bodies):
        marks = {1: grid.read_words(world.walls, (width, height), xs, ys, False)}
    if name == "chaser":
        marks[ORB] = env._tiles(world.orbs)(xs, ys)
    if name == "ninja":
        deadly = env._tiles(world)[1](xs, ys)
        marks |= {BOMB: deadly, FIRE: deadly & (ys == world.fire_row)}
    tiles = jax.numpy.full((height, width), EMPTY)
    for code, marked in marks.items():
        tiles = jax.numpy.where(marked, code, tiles)
    return tiles


def in_order(rows):
    return rows[np.lexsort(np.round(rows.T[::-1] + 0.00137, 2))]


@pytest.mark.parametrize("name", NAMES)
def test_a_short_replay(name):
    assert agreement.replay(name, "easy", "tiles", *agreement.recorded(name, "easy")).agrees


@each_mode_of(NAMES, quick=False)
def test_levels_equal_the_recordings(name, mode):
    game, count = Compiled(name, mode), 0
    env, size = game.env, np.array(game.env.mode.size)
    read = jax.jit(jax.vmap(lambda s: (table_of(name, env.mode, s), tiles_of(name, env, s))))
    walls = {"chaser": [5], "climber": [15, 16], "ninja": [20], "caveflyer": [8], "jumper": [6, 7]}
    for expected in batches(recorded(name, "levels", mode)):
        states = jax.device_get(game.reset(expected["level"]))
        tables, tiles = jax.device_get(read(states))
        assert not env.is_wrong(states).any()
        assert (states.look.background == expected["background"]).all()
        np.testing.assert_allclose(states.look.offset, expected["offset"], atol=1e-6)
        # StarPilot takes the finish's theme ahead of time.
        used = states.outputs - (name == "starpilot") * (queue.LAST_TIME + 1)
        assert ((used - expected["place"]) % 624 == 0).all()
        codes = expected["tiles"]
        assert (tiles == np.where(np.isin(codes, walls.get(name, [])), 1, codes)).all()
        for ours, theirs in zip(tables, expected["bodies"], strict=True):
            theirs = theirs[theirs[:, 0] >= 0, 2:8]
            inside = np.abs(theirs[:, :2] - size / 2) <= size / 2 + theirs[:, 4:]
            ours, theirs = ours[ours[:, -1] > 0, :-1], theirs[inside.all(axis=1)]
            np.testing.assert_allclose(in_order(ours), in_order(theirs), atol=2e-4)
            count += 1
    assert count >= WIDTH


@each_mode_of(["starpilot"], quick=False)
def test_starpilots_queues_equal_the_recordings(name, mode):
    for expected in batches(recorded(name, "queues", mode)):
        numbers, motion = jax.device_get(Compiled(name, mode).reset(expected["level"]).world.queue)
        for index, rows in enumerate(expected["bodies"]):
            rows = rows[rows[:, 0] >= 0]
            (entry, kind, theme, delay), count = numbers[index].T, len(rows)
            assert (entry[:count] == expected["entry"][index, :count]).all()
            assert (entry[count:] == queue.NEVER).all()
            assert (np.c_[kind, theme][:count] == rows[:, :2]).all()
            delays = expected["delay"][index, :count]
            assert (delay[:count] == delays)[delays >= 0].all()
            np.testing.assert_allclose(motion[index, :count], rows[:, 3:6], atol=2e-6)


@each_mode_of(["bossfight"], quick=False)
def test_bossfights_plans_equal_the_recordings(name, mode):
    for expected in batches(recorded(name, "plans", mode)):
        plan = jax.device_get(Compiled(name, mode).reset(expected["level"]).world.plan)
        plan = plan._replace(
            attacks=np.where(np.arange(5) < plan.rounds[:, None], plan.attacks, -1)
        )
        for key in ("hits", "wait", "attacks", "shot_themes"):
            assert (getattr(plan, key) == expected[key]).all()


@each_mode_of(NAMES, quick=False)
def test_episodes_and_frames_equal_the_recordings(name, mode):
    episodes, frames = (recorded(name, kind, mode) for kind in ("episodes", "frames"))
    game, same, errors = Compiled(name, mode), {}, {}
    which, when = frames["episode_step"].T
    for part in batches(episodes | {"index": np.arange(len(episodes["level"]))}):
        states, right = game.reset(part["level"]), np.ones(WIDTH, bool)
        for time in range(part["length"].max()):
            if len(shown := np.flatnonzero((when == time) & np.isin(which, part["index"]))):
                pictures = np.asarray(game.observe(states), int)[which[shown] - part["index"][0]]
                found = np.abs(pictures - frames["rgb"][shown]).mean((1, 2, 3))
                errors |= dict(zip(shown, found, strict=True))
            states, rewards, done = game.step(states, part["actions"][:, time].astype(np.int32))
            last = time + 1 == part["length"]
            agrees = (np.asarray(rewards) == part["rewards"][:, time]) & (np.asarray(done) == last)
            agrees &= np.asarray(states.won) == (last & part["won"])
            right &= agrees | (time >= part["length"])
        same |= dict(zip(part["index"].tolist(), right, strict=True))
    error, wrong = np.mean([*errors.values()]), [index for index in same if not same[index]]
    print(f"{name} {mode}: {len(same) - len(wrong)} of {len(same)} episodes; error {error:.4f}")
    assert len(wrong) <= 0.005 * len(same), wrong
    assert len(errors) == len(frames["rgb"])
    assert error <= 0.1


@pytest.mark.parametrize(
    ("name", "mode"),
    [pytest.param(n, m, marks=tier(is_in_ci=m == "hard")) for n in GAMES for m in GAMES[n].modes],
)
def test_fresh_levels_side_by_side_with_envpool(procgen, name, mode):
    random, game = np.random.default_rng(7), Compiled(name, mode)
    levels = np.append(random.integers(MAX_LEVEL, size=WIDTH - len(ODD_LEVELS)), ODD_LEVELS)
    players = [iape.envs.make(f"procgen:{name}", mode=mode).player() for _ in levels]
    pictures = [player.reset(int(level)) for player, level in zip(players, levels, strict=True)]
    states, alive, errors = game.reset(levels), set(range(WIDTH)), []
    chances = (1 + 30 * game.env.blind_policy) / 45
    for time in range(300):
        if time % 20 == 0 and alive:
            ours = np.asarray(game.observe(states), int)
            errors += [np.abs(ours[index] - pictures[index]).mean() for index in alive]
        actions = random.choice(15, WIDTH, p=chances).astype(np.int32)
        states, rewards, done = game.step(states, actions)
        results = np.column_stack([rewards, done, game.env.succeeded(states, rewards)])
        for index in sorted(alive):
            pictures[index], reward, ended, _, won = players[index].step(actions[index])
            assert [reward, ended, won] == results[index].tolist()
            alive -= {index} if ended else set()
    assert len(errors) > WIDTH
    assert np.mean(errors) <= pixel_tolerance()


@pytest.mark.parametrize("name", ["climber", "ninja", "jumper", "fruitbot"])
@pytest.mark.full
def test_the_velocity_is_painted_as_in_envpool(procgen, name):
    ours, theirs = (
        player_of(iape.envs.make(prefix + name, paint_vel_info=True, **options))
        for prefix, options in (("", {"observation": "pixels"}), ("procgen:", {}))
    )
    ours.reset(1), theirs.reset(1)
    for action in [7, 8, 4, 4, 4, 4, 1, 1, 1, 4, 4, 4]:
        one, other = (player.step(action).observation[:12, :25] for player in (ours, theirs))
        assert np.abs(one.astype(int) - other).max() <= 1


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.full
def test_the_distinct_actions_do_all_that_procgens_do_and_each_does_something_else(name):
    game, actions, traces = Compiled(name, "easy"), np.arange(WIDTH, dtype=np.int32) % 15, []
    for level, leaving in itertools.product(range(4), (0, 3)):  # Steps away from the walls.
        states = game.reset([level])
        for time in range(24):
            states = game.step(states, actions if time >= leaving else np.full_like(actions, 8))[0]
            leaves = jax.tree.leaves((states.player, states.world))
            traces += [np.reshape(leaf, (WIDTH, -1)) for leaf in leaves if leaf.dtype != bool]
            traces += [
                np.reshape(p.alive, (WIDTH, -1)) for p in states.world if isinstance(p, Bodies)
            ]
    effects = np.unique(np.column_stack(traces), axis=0, return_inverse=True)[1]
    assert sorted(effects[list(game.env.distinct_actions)]) == sorted(set(effects))
