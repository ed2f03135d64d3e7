"""Looks, and layouts."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import ROOT, assert_trees_close, build, run_python, tier, tiny
from playing import recorded

import iape
from iape.games import GAMES

HELD = [("maze", "easy"), ("coinrun", "hard"), ("heist", "hard"), ("miner", "easy")]
HELD = [pytest.param(*own, marks=[pytest.mark.full] * (own[0] != "maze")) for own in HELD]
MAZE = "look: 3\n#####\n#@.*#\n#####\n"
COINRUN = "#.........#\n#@..=.<..*#\n###########\n"


def rewards_of(env, states, actions):
    """[episodes, steps, 2]: the reward and the ending, up to each episode's end."""

    def step(states, actions):
        states, rewards, done = jax.vmap(env.step)(states, actions)
        return states, jnp.stack([rewards, done], axis=-1)

    found = np.asarray(
        jax.jit(lambda s: jax.lax.scan(step, s, actions.T.astype(np.int32))[1])(states)
    )
    ended = np.cumsum(found[..., 1], axis=0) - found[..., 1] > 0
    return np.where(ended[..., None], 0, found).swapaxes(0, 1)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(n, marks=tier(n == "maze", n in ("coinrun", "bigfish", "bossfight", "ninja")))
        for n in GAMES
    ],
)
def test_a_look_changes_the_view_and_never_the_play(name):
    env, episodes = iape.envs.make(name, mode="hard"), recorded(name, "episodes", "hard")
    levels = episodes["level"].astype(np.int32)
    plain = jax.jit(jax.vmap(env.reset))
    own, others = plain(levels), plain(np.arange(len(levels), dtype=np.int32))
    restyle = jax.jit(jax.vmap(env.with_look))
    assert_trees_close(restyle(own, own), own)
    restyled = restyle(own, others)
    assert_trees_close(env.backdrop(restyled), env.backdrop(others))
    played = rewards_of(env, restyled, episodes["actions"])
    assert (played[..., 1].argmax(axis=1) + 1 == episodes["length"]).all()
    paid = episodes["rewards" if "rewards" in episodes else "reward"].reshape(len(levels), -1)
    np.testing.assert_allclose(played[..., 0].sum(axis=1), paid.sum(axis=1), atol=1e-3)


def test_a_shift_gives_each_level_a_later_ones_look():
    env, shifted = iape.envs.make("maze"), iape.envs.make("maze", look_shift=5)
    assert_trees_close(shifted.reset(7), env.reset(7, look=12))
    assert_trees_close(shifted.reset(2**31 - 2), env.reset(2**31 - 2, look=4))
    assert (env.observe(env.reset(7, look=12))[-9:] == env.observe(env.reset(12))[-9:]).all()
    assert len({env.observe(env.reset(7, look=n)).tobytes() for n in range(6)}) > 1


@pytest.mark.parametrize(("name", "mode"), HELD)
def test_a_level_is_its_layout_and_plays_the_same_through_text(name, mode):
    env, episodes = iape.envs.make(name, mode=mode), recorded(name, "episodes", mode)
    levels = np.r_[episodes["level"], np.arange(200)].astype(np.int32)
    states, layouts = jax.jit(jax.vmap(lambda n: (env.reset(n), env.layout_of(n))))(levels)
    reset_to, layouts = jax.jit(jax.vmap(env.reset_to)), jax.device_get(layouts)
    assert_trees_close(reset_to(layouts), states)
    texts = [env.to_text(jax.tree.map(lambda a, n=n: a[n], layouts)) for n in range(len(levels))]
    read = jax.tree.map(lambda *own: np.stack(own), *map(env.from_text, texts))
    actions = np.resize(episodes["actions"], (len(levels), episodes["actions"].shape[1]))
    both = jax.tree.map(lambda *own: jnp.concatenate(own), states, reset_to(read))
    played = rewards_of(env, both, np.concatenate([actions, actions]))
    assert played[..., 0].any() and np.array_equal(*np.split(played, 2))


def test_a_file_reads_the_same_however_it_was_saved(tmp_path):
    text = MAZE + "look: 4 ; the other way round\n#*.@#\n"
    untidy = "\ufeff\r\n" + text.replace("look", "Look ").replace("\n", "  \r\n\r\n\t")
    envs = []
    for number, own in enumerate((text, untidy, text.replace("#*.@", "#.*@"))):
        (tmp_path / str(number)).write_bytes(own.encode())
        envs.append(iape.envs.make("maze", layouts=str(tmp_path / str(number))))
    assert envs[0].version == envs[1].version != envs[2].version
    state = envs[1].reset(6)
    assert_trees_close(state, envs[0].reset_to(envs[0].from_text(MAZE)))
    assert envs[1].step(envs[1].step(state, 7)[0], 7)[1] == 10
    assert len(set(envs[0].fingerprints(np.arange(6)))) == 2


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("maze", MAZE + "\n" + MAZE.replace("@.*", "@#*"), "line 8, column 4: no way leads"),
        ("maze", MAZE.replace("*", "."), r"line 1: this layout has no cheese \(\*\)"),
        ("maze", MAZE.replace(".", "?"), r"line 3, column 3: '\?' is no tile"),
        ("maze", MAZE.replace(".", ".."), "line 3: this row has 6 tiles, and others 5"),
        ("maze", MAZE + "#@.*#", "line 5, column 2: a layout has one player"),
        ("maze", "@" + "." * 20 + "*", "22 x 1 tiles do not fit"),
        ("maze", "look: x\n@*", "line 1: the look x is not a number"),
        ("maze", "\n", "from 1 to 100,000 layouts"),
        ("heist", "@Bb*", "line 1, column 4: no way leads to the gem"),
        ("heist", "@gG*", "no blue key"),
        ("heist", "gem: 0.9 0.5\n@*", "line 1: `gem` takes two numbers"),
        ("miner", "@E", "10 rows of 10 tiles"),
        ("coinrun", COINRUN.replace("#....", "#..=."), "line 1, column 4: crates must rest"),
        ("coinrun", COINRUN.replace("#....", "#..<."), "enemies in different rows"),
        ("coinrun", "coin: 3 70\n" + COINRUN, "line 1: 70 must be at most 62"),
    ],
)
def test_a_layout_that_cannot_be_played_is_refused_with_its_line(name, text, cause, tmp_path):
    (tmp_path / "mine.txt").write_text(text)
    with pytest.raises(iape.InputError, match=f"mine.txt: .*{cause}"):
        build(tiny(env=name, env_options={"layouts": str(tmp_path / "mine.txt")}))


def test_cheese_in_a_wall_never_passes_unnoticed():
    env = iape.envs.make("maze")
    layout = env.layout_of(7)._replace(cheese=(1, 1))
    with pytest.raises(iape.InputError, match=r"at \(1, 1\), the cheese is in a wall"):
        env.reset_to(layout)
    assert np.isnan(env.step(jax.jit(env.reset_to)(layout), 1)[1])
    with pytest.raises(iape.InputError, match="`walls` has the shape"):
        iape.envs.make("maze", mode="hard").reset_to(layout)


def test_a_batch_draws_from_any_list_of_levels():
    env = iape.envs.make("maze")
    state, seen = jax.jit(iape.envs.batch(env, 32, levels=[20, 3, 9]).reset)(jax.random.key(0))
    assert set(state.games.levels.tolist()) == {3, 9, 20}
    expected = jax.jit(jax.vmap(lambda level: env.observe(env.reset(level))))(state.games.levels)
    assert np.array_equal(seen, expected)


@pytest.mark.full
def test_the_example_of_goal_misgeneralisation_runs():
    printed = run_python(ROOT / "examples/moved_goal.py", "expert:coinrun", "expert:maze")
    assert printed.count("went to the old place") == 2
