"""A user's own environment, encoder and loss."""

import shutil

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import ROOT, assert_same_run, build, flags, run_python, tier, tiny
from probes import Recall

import iape
from iape.config import cli
from iape.envs.registry import ENVIRONMENTS
from iape.experiments import evaluate, train
from iape.games import GAMES
from iape.losses import Loss
from iape.parts.fingerprints import made_up
from iape.reporting.report import write_report
from iape.storage import checkpoints, logs
from iape.storage.files import read_csv, read_json

EXAMPLES = ROOT / "examples"


@pytest.mark.full
def test_all_three_examples_train_together_resume_and_report(tmp_path):
    own, run = shutil.copytree(EXAMPLES, tmp_path / "own"), tmp_path / "run"
    parts = {"env": f"{own}/my_env.py:Doors", "encoder": f"{own}/my_encoder.py:Wide"}
    line = flags(**parts, loss=f"{own}/adversary.py:loss", out=run, steps=19_200, norm="layer")
    line += [
        "--log-every=6400",
        "--curve-every=1M",
        "--checkpoint-every=1M",
        "--learning-rate=0.01",
    ]
    line += ["--env.doors", "2", "--encoder.width=24", "--loss.beta", "1e-3"]
    train.main(line)
    config, summary = read_json(run / "config.json"), read_json(run / "summary.json")
    assert config["env_options"] == {"corridor": 2, "doors": 2}
    assert (config["encoder_options"], config["loss_options"]["beta"]) == ({"width": 24}, 0.001)
    assert logs.read_rows(run)[-1]["episode_return"] > 0.9
    assert "adversary_accuracy" in logs.read_rows(run)[0]
    last = checkpoints.newest(run).variables()["params"]
    assert last["encoder"]["Dense_0"]["kernel"].shape == (3, 24)
    assert last["loss"]["Dense_0"]["bias"].any()

    train.main([*line, "--loss.beta", "0.001"])
    with pytest.raises(iape.InputError, match=r"--loss\.beta was 0\.001 and is now 0\.5"):
        train.main([*line, "--loss.beta", "0.5"])
    for kind in parts:
        with pytest.raises(iape.InputError, match=f"name it with --{kind}"):
            iape.evaluate(run, **{**parts, kind: None})
    evaluate.main([str(run), "--env", parts["env"], "--encoder", parts["encoder"]])
    assert read_json(run / "summary.json") == summary
    assert not (run / "evaluations").exists()
    assert iape.evaluate(run, **parts, env_options={"corridor": 4})["test"]["mean_length"] == 5

    (own / "my_encoder.py").write_text((own / "my_encoder.py").read_text().replace("gelu", "relu"))
    with pytest.raises(iape.InputError, match="not the source that this run was trained with"):
        iape.load_agent(run, encoder=parts["encoder"])
    shutil.rmtree(own)
    text = write_report(run).read_text()
    assert all(word in text for word in ("env.doors=2", "encoder.width=24", "loss.beta=0.001"))
    (row,) = read_csv(run / "report/runs.csv")
    assert (row["loss.beta"], row["env.doors"], row["seed"]) == ("0.001", "2", "0")
    assert float(row["test_return"]) == summary["test"]["mean_return"]


@pytest.mark.full
def test_the_example_of_a_workflow_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = run_python(EXAMPLES / "workflow.py", "2048")
    assert "step 2048: validation" in printed
    assert "three hard levels" in printed
    rows = read_csv(next(tmp_path.glob("runs/workflow/second/evaluations/*/episodes.csv")))
    assert [(row["level"], row["new_layout"] in ("0", "1")) for row in rows] == [
        (n, True) for n in ("3", "7", "11")
    ]


class Normed(nn.Module):
    width: int = 5

    @nn.compact
    def __call__(self, observations, learning):
        features = nn.BatchNorm(not learning)(nn.Dense(self.width)(observations))
        return nn.Dropout(0.1, deterministic=not learning)(features)


def test_objects_in_python_with_every_hook(tmp_path):
    def prepare(trajectory, final_values, settings, *, shift=0.0):
        return trajectory.rewards * 0 + shift

    def function(outputs, trajectory, settings, *, key, weight=1.0):
        assert (outputs.features.shape, outputs.beliefs.shape) == ((9, 4, 7), (9, 4, 8))
        assert trajectory.observations.shape == (8, 4, 4)
        metrics = {"drawn": jax.random.uniform(key), "shift": trajectory.prepared.mean()}
        return weight * (outputs.features**2).mean(), {**metrics, "odd": jnp.float32("nan")}

    def second(logits, heads):
        return jnp.log(jnp.broadcast_to(jnp.array([0.0, 1.0]), (len(logits), 2)))

    loss = Loss(function, evaluate=second, prepare=prepare, passes=2)
    settings = tiny(
        env="coinrun", steps=256, loss_options={"shift": 3}, encoder_options={"width": 7}
    )
    summary = iape.train(settings, tmp_path, env=Recall(), encoder=Normed(), loss=loss)
    assert summary["train"]["mean_return"] == 0.5
    rows, config = logs.read_rows(tmp_path), read_json(tmp_path / "config.json")
    assert (rows[0]["shift"], "odd" in rows[0], config["passes"]) == (3, False, 2)
    assert rows[0]["drawn"] != rows[1]["drawn"]
    assert (config["env"], config["optimizer"]) == ("<python>:Recall", "adam")
    assert iape.evaluate(tmp_path, env=Recall(), encoder=Normed, loss=loss) == summary
    assert iape.train(settings, tmp_path, env=Recall(), encoder=Normed(), loss=loss) == summary

    class Unwinnable(Recall):
        success_return = 2.0

    with pytest.raises(iape.InputError, match="different run"):
        iape.train(settings, tmp_path, env=Unwinnable(), encoder=Normed(), loss=loss)


def test_the_adversarys_gradient_reaches_the_belief_turned_round():
    loss = build(tiny(loss=f"{EXAMPLES}/adversary.py:loss", loss_options={"beta": 2})).plan.loss
    random, key = np.random.default_rng(0), jax.random.PRNGKey(0)
    outputs = jax.tree.map(lambda x: random.random(x.shape).astype(x.dtype), loss.shapes[0])
    variables = jax.jit(loss.with_first_variables)({}, key)
    _, *rest = made_up(loss.minibatch_shapes())
    total = jax.jit(
        lambda beliefs: loss.alone(variables, key, outputs._replace(beliefs=beliefs), *rest)[0][0]
    )
    assert total(outputs.beliefs - jax.grad(total)(outputs.beliefs)) > total(outputs.beliefs)


@pytest.mark.parametrize(
    "name",
    [
        # The games share their interface, so one of each kind will do for the short tier.
        pytest.param(
            name,
            marks=tier(
                name not in GAMES.keys() - {"maze", "bigfish"}, name in ("coinrun", "ninja")
            ),
        )
        for name in ENVIRONMENTS
    ],
)
def test_every_environment_in_the_table_keeps_the_contract(name, request):
    if name.startswith("procgen"):
        request.getfixturevalue("procgen")
    member = "Breakout-MinAtar" if name.startswith("gymnax") else "Blackjack-v1"
    iape.envs.check_env(iape.envs.make(name.replace("GAME", "ninja").replace("ID", member)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_actions": 2.0}, "must set num_actions"),
        ({"spec": (4,)}, "must set spec"),
        (
            {"observe": lambda _, state: jnp.zeros(5)},
            r"returns float32 of shape \[5\], but its spec says float32 of shape \[4\]",
        ),
        ({"observe": lambda _, state: jnp.zeros(4, int)}, "returns int32"),
        ({"observe": lambda _, state: jnp.zeros(4) / 0}, "not finite on level 0"),
        ({"observe": lambda _, state: jnp.array(np.random.rand(4))}, "not a function of its level"),
        (
            {"reset": lambda _, level: (int(level), 0)},
            r"`reset` fails under jit: .*test_parts\.py, line",
        ),
        ({"step": lambda _, state, action: (state, 0.0)}, r"must return \(state, reward, done\)"),
        ({"step": lambda _, state, action: (state[0], 0.0, True)}, "the structure of `reset`'s"),
        (
            {"step": lambda _, s, action: ((s[0], s[1] + 0.5), 0.0, True)},
            r"changes state\[1\] from int32",
        ),
        ({"step": lambda _, state, action: (state, jnp.zeros(1), True)}, "a scalar reward"),
        ({"step": lambda _, state, action: (state, 0.0, 1.0)}, "done as one bool"),
        ({"num_places": 3}, "has no player_place"),
    ],
)
def test_check_env_says_what_is_wrong_and_so_does_train(changes, message, tmp_path):
    env = type("Broken", (Recall,), changes)()
    for attempt in (iape.envs.check_env, lambda env: iape.train(tiny(), tmp_path, env=env)):
        with pytest.raises(iape.InputError, match=message):
            attempt(env)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("body", "line", "message"),
    [
        ("return x.sum(axis=1)", "", "must return real features of shape [N, F]"),
        ("return x.T", "", "must return real features of shape [N, F]"),
        ("return x @ x", "", "(mine.py, line 4)"),
        ("return x", "--encoder.widht 3", "did you mean width"),
        ("return x", "--encoder.width 2.5", "--encoder.width 2.5 is not a whole number"),
        ("return x", "--env mine.py:Net", "must be an iape.envs.Environment"),
    ],
)
def test_a_wrong_shape_or_option_gets_one_sentence(
    body, line, message, tmp_path, capsys, monkeypatch
):
    source = "import flax.linen as nn\nclass Net(nn.Module):\n  width: int = 4\n"
    source += f"  def __call__(_, x): {body}"
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(SystemExit):
        cli.run(lambda: train.main([*flags(encoder="mine.py:Net"), *line.split()]))
    (sentence,) = capsys.readouterr().err.splitlines()
    assert message in sentence
    assert not (tmp_path / "runs").exists()


def test_any_other_error_in_a_users_part_shows_its_traceback(tmp_path, capsys):
    (tmp_path / "mine.py").write_text("def make():\n  return open('no such map')")
    with pytest.raises(SystemExit):
        cli.run(lambda: train.main(["--env", f"{tmp_path}/mine.py:make"]))
    assert 'mine.py", line 2, in make' in capsys.readouterr().err


def test_a_package_that_pip_put_in_any_folder_is_a_library(tmp_path):
    (tmp_path / "lib-1.dist-info").mkdir()
    (tmp_path / "lib-1.dist-info/RECORD").write_text("lib.py,,\n")
    for name in ("lib.py", "mine.py"):
        (tmp_path / name).touch()
    script = "import lib, mine; from iape.parts.source import is_library as f; "
    script += "print(f(lib.__file__), f(mine.__file__))"
    assert run_python("-c", script, PYTHONPATH=str(tmp_path)).split() == ["True", "False"]


@pytest.mark.full
def test_a_state_that_holds_a_key_trains_saves_and_resumes(tmp_path):
    class Noise(iape.envs.Environment):
        num_actions, spec = 2, iape.envs.ObservationSpec((2,), "float32")

        def reset(self, level):
            return jax.random.key(level), jnp.int32(0)

        def step(self, state, action):
            return (jax.random.split(state[0])[0], state[1] + 1), jnp.float32(action), state[1] > 3

        def observe(self, state):
            return jax.random.uniform(state[0], (2,))

    for steps, name in ((256, "resumed"), (512, "resumed"), (512, "whole")):
        summary = iape.train(tiny(steps=steps), tmp_path / name, env=Noise())
    assert_same_run(tmp_path / "resumed", tmp_path / "whole")
    assert iape.evaluate(tmp_path / "whole", env=Noise()) == summary


@pytest.mark.full
def test_an_edited_loss_gets_a_new_default_folder_and_the_old_one_finds_its_own(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for factor, folders in ((1, 1), (2, 2), (1, 2)):
        source = f"def loss(outputs, *_): return {factor} * outputs.logits.mean()"
        (tmp_path / "mine.py").write_text(source)
        iape.train(tiny(loss="mine.py:loss", steps=64))
        assert len(list(tmp_path.glob("runs/*"))) == folders
