"""OpenAI's interface."""

import importlib.util

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import FIXTURES, ROOT, run_python, tier

import iape
from iape.experiments import play
from iape.procgen import ProcgenEnv, ProcgenGym3Env
from iape.procgen.window import Window, action_of

STREAMS = dict(np.load(FIXTURES / "options/sequences.npz"))
KEYS = ("level_seed", "prev_level_seed", "prev_level_complete")
EASY = {"distribution_mode": "easy", "rand_seed": 1}


def stream(row):
    game, mode = STREAMS["game"][row], STREAMS["mode"][row]
    return pytest.param(
        row, marks=tier((game, mode) == ("maze", "easy"), mode == "easy" or game == "maze")
    )


@pytest.mark.parametrize("row", [stream(n) for n in range(len(STREAMS["game"]))])
def test_a_seed_gives_procgens_stream(row):
    own = {key: array[row] for key, array in STREAMS.items()}
    names = ["rand_seed", "use_sequential_levels"]
    names += ["num_levels", "start_level"] * (own["mode"] != "exploration")
    env = ProcgenEnv(4, own["game"], distribution_mode=own["mode"], **{n: own[n] for n in names})
    steps = [(env.reset(), None, None, env.env.get_info()), *map(env.step, own["actions"])]
    seen, rewards, done, infos = zip(*steps, strict=True)
    np.testing.assert_allclose(rewards[1:], own["rewards"], atol=1e-6)
    assert np.array_equal(done[1:], own["done"])
    for key in KEYS:
        assert np.array_equal([[info[key] for info in step] for step in infos], own[key]), key
    means = np.array([frames["rgb"].mean(axis=(1, 2, 3)) for frames in seen])
    assert np.abs(means - own["mean"]).max() < 0.3


def test_exploration_modes_levels_are_the_recorded_ones():
    rows = STREAMS["mode"] == "exploration"
    found = dict(zip(STREAMS["game"][rows], STREAMS["level_seed"][rows, 0, 0], strict=True))
    assert found == iape.procgen.options.EXPLORATION_LEVELS


def played(env, count=30):
    found = []
    for actions in np.random.default_rng(0).integers(-1, 15, size=(count, env.num)):
        found.append((env.observe(), env.get_info()))
        env.act(actions)
    return found


def test_a_state_restores_everything_in_another_vector_and_damage_is_refused():
    env = ProcgenGym3Env(4, "maze", num_levels=50, use_sequential_levels=True, **EASY)
    played(env)
    states, other = env.callmethod("get_state"), ProcgenGym3Env(4, "maze", distribution_mode="easy")
    other.callmethod("set_state", states)
    first = states[0]
    for damaged in (first[:-1], first[:-1] + b"?", b"", first[:40], "text"):
        with pytest.raises(iape.InputError, match=r"damaged|not a state"):
            other.set_state([damaged, *states[1:]])
    np.testing.assert_equal(played(other), played(env))


@pytest.mark.full
def test_several_games_are_dealt_in_turn_and_each_plays_as_it_would_alone():
    mixed = played(ProcgenGym3Env(4, "maze,miner", **EASY))
    for place, name in enumerate(("maze", "miner")):
        for (own, infos), (alone, others) in zip(
            mixed, played(ProcgenGym3Env(4, name, **EASY)), strict=True
        ):
            np.testing.assert_equal(own[1]["rgb"][place::2], alone[1]["rgb"][place::2])
            assert infos[place::2] == others[place::2]
    with pytest.raises(iape.InputError, match="is of miner, and its game here is maze"):
        ProcgenGym3Env(4, "maze", **EASY).set_state(ProcgenGym3Env(4, "miner", **EASY).get_state())


def test_the_interface_is_procgens():
    env = ProcgenEnv(num_envs=4, env_name="maze", render_mode="rgb_array", num_threads=2, **EASY)
    assert env.reset()["rgb"].shape == (4, *env.observation_space["rgb"].shape) == (4, 64, 64, 3)
    seen, rewards, done, infos = env.step(np.full(4, 4.0))
    assert (rewards.dtype, done.dtype, infos[0]["rgb"].shape) == (np.float32, bool, (512, 512, 3))
    assert [infos[0][key].dtype for key in KEYS] == [np.int32, np.int32, np.uint8]
    seen["rgb"][:] = 0
    with pytest.warns(UserWarning, match="ends no episode"):
        assert env.reset()["rgb"].any()
    assert (env.env.ac_space.eltype.n, env.env.ob_space["rgb"].shape) == (15, (64, 64, 3))
    with pytest.raises(TypeError, match="colour"):
        ProcgenEnv(4, "maze", colour=1)
    for options, cause in (
        ({"distribution_mode": "exploration", "num_levels": 0}, "leave out num_levels"),
        ({"distribution_mode": "extreme"}, "distribution_mode 'extreme' is unknown"),
        ({"use_generated_assets": True}, "not supported"),
    ):
        with pytest.raises(iape.InputError, match=cause):
            ProcgenEnv(4, "maze", **options)


@pytest.mark.full
def test_the_gymnasium_ids_pass_its_checker_and_give_the_same_stream():
    env = gymnasium.make("iape.procgen:procgen-maze-v0", **EASY)
    levels = [
        env.reset()[1]["level_seed"],
        env.step(-1)[4]["level_seed"],
        env.reset()[1]["level_seed"],
    ]
    vector = gymnasium.make_vec("iape.procgen:procgen-maze-v0", 4, **EASY)
    first, second = vector.reset()[1], vector.step(np.full(4, -1))[4]
    assert levels == [first["level_seed"][0], *[second["level_seed"][0]] * 2]
    check_env(env.unwrapped, skip_render_check=True)


def test_it_needs_no_trainer_and_leaves_a_gpus_memory_alone():
    script = "import os, sys; del os.environ['XLA_PYTHON_CLIENT_PREALLOCATE']; import iape.procgen;"
    script += "print(os.environ['XLA_PYTHON_CLIENT_PREALLOCATE'], *sys.modules)"
    setting, *loaded = run_python("-c", script).split()
    assert setting == "false"
    assert not [name for name in loaded if name.startswith(("flax", "iape.training", "gym3"))]


@pytest.mark.full
@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="it needs PyTorch")
def test_a_pytorch_script_trains():
    sizes = "--env-id maze --num-envs 4 --num-steps 16 --minibatches 2 --total-steps 192"
    lines = run_python(ROOT / "examples/torch_ppo.py", *sizes.split()).splitlines()
    assert len(lines) == 3 and all(np.isfinite(float(line.split()[3][:-1])) for line in lines)


def test_the_keys_are_procgens():
    keys = [set(), {"LEFT"}, {"RIGHT", "UP"}, {"D"}, {"E"}, {"D", "UP"}, {"LEFT", "RIGHT"}]
    assert [*map(action_of, keys)] == [4, 1, 8, 9, 14, 5, 1]


@pytest.mark.full
def test_a_person_can_win_a_level(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    pygame, show = pytest.importorskip("pygame"), Window.show
    keys = iter([pygame.K_RIGHT, pygame.K_RIGHT, pygame.K_ESCAPE])

    def show_and_press(window, *given):
        show(window, *given)
        pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=next(keys), mod=0))

    monkeypatch.setattr(Window, "show", show_and_press)
    (tmp_path / "mine.txt").write_text("@.*")
    play.main(["--env", "maze", "--level", "5", "--env.layouts", str(tmp_path / "mine.txt")])
    assert "Level 5 was won, with a return of 10" in capsys.readouterr().out
