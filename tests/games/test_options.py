"""Procgen's options of the picture, and the large picture."""

import jax
import numpy as np
import pytest
from helpers import FIXTURES, build, tier, tiny
from PIL import Image
from playing import Compiled

import iape
from iape.games import GAMES
from iape.games.engine import sprites, stamps

CLIPS = dict(np.load(FIXTURES / "options/frames.npz"))
OPTIONS = ("use_backgrounds", "restrict_themes", "use_monochrome_assets", "center_agent")
SETS = sorted({*zip(CLIPS["game"].tolist(), CLIPS["option_set"].tolist(), strict=True)})
IN_CI = {(name, "all_three") for name in ("coinrun", "heist", "bossfight", "jumper", "starpilot")}
IN_CI |= {("fruitbot", "uncentred"), ("jumper", "uncentred"), ("ninja", "restricted")}


@pytest.mark.parametrize(
    ("name", "chosen"),
    [pytest.param(*own, marks=tier(own == ("bigfish", "all_three"), own in IN_CI)) for own in SETS],
)
def test_the_clips_equal_the_recordings(name, chosen):
    rows = (CLIPS["game"] == name) & (CLIPS["option_set"] == chosen)
    for mode in np.unique(CLIPS["mode"][rows]):
        clip = {key: array[rows & (CLIPS["mode"] == mode)] for key, array in CLIPS.items()}
        options = {key: clip[key][0] for key in OPTIONS}
        env = iape.envs.make(name, distribution_mode=mode, observation="pixels", **options)
        observe = jax.jit(
            lambda own, states, env=env: jax.vmap(env.with_tables(own).observe)(states)
        )
        states, step = jax.jit(jax.vmap(env.reset))(clip["level"]), jax.jit(jax.vmap(env.step))
        errors = []
        for time in range(clip["length"].max() + 1):
            for row, slot in np.argwhere(clip["step"] == time):
                frame = np.asarray(observe(env.tables(), states)[row], int)
                errors.append(np.abs(frame - clip["rgb"][row, slot]).mean())
            if (live := time < clip["length"]).any():
                states, rewards, _ = step(states, clip["actions"][:, time].astype(np.int32))
                np.testing.assert_allclose(rewards[live], clip["rewards"][live, time], atol=1e-6)
        assert len(errors) == clip["step"].size and np.mean(errors) < 0.05


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(n, marks=[pytest.mark.full] * (n != "maze"))
        for n in ("maze", "coinrun", "jumper")
    ],
)
def test_the_large_picture_is_the_same_scene_drawn_afresh(name):
    game = Compiled(name, "easy")
    states = game.reset([3])
    large = game.env.render(jax.tree.map(lambda rows: rows[0], states))
    assert (large.shape, large.dtype) == ((512, 512, 3), np.uint8)
    shrunk = np.asarray(Image.fromarray(large).resize((64, 64), Image.Resampling.NEAREST), int)
    assert np.median(np.abs(shrunk - game.observe(states)[0])) <= 4
    assert (large[::8, ::8] != large[7::8, 7::8]).mean() > 0.2  # No enlargement has that.
    tiles = iape.envs.make(name)
    assert tiles.render(tiles.reset(3), size=100).shape == (100, 100, 3)


@pytest.mark.full
@pytest.mark.parametrize("name", ["dodgeball", "starpilot"])
def test_an_accelerators_way_to_draw_gives_the_cpus_pixels(name, monkeypatch):
    game, random = Compiled(name, "easy"), np.random.default_rng(0)
    states = game.reset(np.arange(20))
    for _ in range(40):
        states, *_ = game.step(states, random.integers(15, size=20, dtype=np.int32))
    expected = game.observe(states)
    monkeypatch.setattr(stamps, "draw", lambda *given: sprites.draw(*given, depth=6))
    found = jax.jit(lambda own: jax.vmap(game.env.with_tables(own).observe)(states))(
        game.env.tables()
    )
    assert np.mean(np.asarray(found) != expected) < 1e-4


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"use_generated_assets": True}, "use_generated_assets is not supported"),
        ({"debug_mode": 2}, "debug_mode must be 0"),
        ({"mode": "easy", "distribution_mode": "hard"}, "contradicts"),
    ],
)
def test_what_we_lack_is_refused(options, cause):
    with pytest.raises(iape.InputError, match=cause):
        iape.envs.make("maze", **options)
    with pytest.raises(iape.InputError, match=cause):
        build(tiny(env="maze", env_options=options))


def test_the_mode_has_procgens_name_too_and_tiles_hide_what_the_picture_would():
    harmless = {"distribution_mode": "hard", "use_generated_assets": "false", "debug_mode": 0}
    for given in ({"distribution_mode": "hard"}, {"env_options": harmless}):
        assert iape.make_settings(**given) == iape.make_settings(mode="hard")
    usual, bare = (iape.envs.make("maze", use_backgrounds=own) for own in (True, False))
    looks = [env.observe(env.reset(3))[-len(GAMES["maze"].backgrounds) :] for env in (usual, bare)]
    assert [int(look.sum()) for look in looks] == [255, 0]


@pytest.mark.full
def test_the_options_are_passed_on_to_envpool(procgen):
    clip = np.flatnonzero((CLIPS["game"] == "maze") & (CLIPS["option_set"] == "all_three"))[0]
    env = iape.envs.make("procgen:maze", **{key: CLIPS[key][clip] for key in OPTIONS})
    player = env.player()
    frames = [player.reset(int(CLIPS["level"][clip]))]
    frames += [player.step(a).observation for a in CLIPS["actions"][clip, : CLIPS["length"][clip]]]
    assert np.array_equal(np.array(frames)[CLIPS["step"][clip]], CLIPS["rgb"][clip])
