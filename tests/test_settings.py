"""Flags as people type them, and bad input."""

import dataclasses

import pytest
from helpers import tiny

import iape
from iape.experiments import evaluate, report, study, theory, train
from iape.runs import cli
from iape.runs.experiment import build


def typed(line):
    given = cli.parse_run(train.Flags(**cli.shown_defaults()), line.split())[1]
    return iape.make_settings(**given)


@pytest.mark.parametrize(
    ("method", "heads", "l2", "other"),
    [
        ("base", 1, 0, {}),
        ("l2", 1, 2e-5, {}),
        ("l2-cutout", 1, 2e-5, {"cutout": True}),
        ("iape", 10, 2e-5, {}),
        ("infinite", 1, 2e-5, {"unbounded": True}),
        ("ensemble", 10, 2e-5, {"actor": "owner"}),
    ],
)
def test_the_paper_preset_is_table_3(method, heads, l2, other):
    expected = {
        **{"gamma": 0.99, "rollout": 256, "n": 256, "w_min": 0.5, "w_max": 2, "minibatch": 8},
        **{"learning_rate": 2e-4, "norm": "batch", "train_levels": 500, "encoder": "impala"},
        **{"shared_layer": False, "entropy_weight": 0, "value_weight": 0.5, "anneal": False},
        **{"cutout": False, "unbounded": False, "actor": "auto", "heads": heads, "l2": l2, **other},
    }
    found = dataclasses.asdict(build(typed(f"--preset paper --method {method}")).settings)
    assert {name: found[name] for name in expected} == expected


@pytest.mark.parametrize(
    "line",
    [
        "--steps 2M --method l2_cutout --env Procgen:CoinRun --no-anneal",
        "--steps=2e6 --method L2-Cutout --env procgen:coinrun --anneal false",
        "--steps 2,000,000 --method l2-cutout --env procgen:coinrun --anneal=False",
        "--steps 2000k --method l2-cutout --env procgen:coinrun --no_anneal --observation pixels",
    ],
)
def test_spellings_agree(line):
    clean = iape.make_settings(
        steps=2_000_000, method="l2-cutout", env="procgen:coinrun", anneal=False
    )
    assert typed(line) == clean


def test_a_flag_overrides_the_method_even_with_the_value_that_help_shows():
    assert typed("--method base").heads == 1
    assert typed("--method base --heads 10").heads == 10
    assert typed("--preset paper --observation tiles").observation == "tiles"


def test_a_presets_sizes_follow_the_flags():
    few = typed("--preset paper --num-envs 6 --rollout 10 --steps 61")
    assert (few.minibatch, few.n, few.total_steps) == (6, 10, 120)
    assert typed("--preset paper --minibatch 100").num_envs == 300


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--env procgen:coinrn", "did you mean coinrun"),
        ("--env maze", "did you mean procgen:maze"),
        ("--env gym:cartpole-v1", "did you mean CartPole-v1"),
        ("--env gym:Pendulum-v1", "not discrete"),
        ("--env gym:Blackjack-v1", "not one array"),
        ("--env procgen:coinrun --mode extreme", "--mode 'extreme' is unknown"),
        ("--env procgen:maze --observation tiles", "--observation tiles does not apply"),
        ("--env bandit --method l2-cutout", "needs uint8 pictures"),
        ("--env bandit --encoder impala", "--encoder impala needs pictures"),
        ("--env bandit --bandit-p-other 0.7", "--bandit-p-other 0.7 is above"),
        ("--method iap", "did you mean iape"),
        ("--loss vtrce", "did you mean vtrace"),
        ("--loss nowhere.py:loss", "FileNotFoundError"),
        ("--stesp 5", "did you mean --steps"),
        ("--steps 0", "--steps 0 must be positive"),
        ("--steps many", "--steps many is not a number"),
        ("--num-envs -4", "--num-envs -4 must be positive"),
        ("--rollout 2.5", "--rollout 2.5 is not a whole number"),
        ("--learning-rate nan", "--learning-rate nan is not a number"),
        ("--w-min 2 --w-max 0.5", "--w-min 2 must be from 0 to 1"),
        ("--heads 11 --train-levels 10", "--heads 11 is more than --train-levels 10"),
        ("--num-envs 10 --minibatch 4", "--minibatch 4 does not divide --num-envs 10"),
        ("--test-start 499", "overlap the test levels 499-998"),
        ("--test-start 2147483600", "passes the last level"),
        ("--preset paper --num-envs 1M", "GB of memory: lower --num-envs"),
        ("--platform tpu", "--platform tpu was asked for"),
        ("--process-id 1", "need --coordinator"),
    ],
)
def test_bad_input_gets_one_sentence_and_writes_nothing(line, message, tmp_path, capsys):
    with pytest.raises(SystemExit) as stop:
        cli.run(lambda: train.main([*line.split(), "--out", str(tmp_path / "run")]))
    (sentence,) = capsys.readouterr().err.splitlines()
    assert message in sentence
    assert stop.value.code == 2
    assert not any(tmp_path.iterdir())


def test_a_name_is_checked_however_the_settings_were_made():
    with pytest.raises(iape.InputError, match="did you mean batch"):
        build(dataclasses.replace(tiny(), norm="bacth"))


def test_a_folder_of_other_things_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(iape.InputError, match="not empty and holds no run"):
        iape.train(tiny(), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


@pytest.mark.parametrize(
    ("module", "flag"),
    [
        (train, "--w-max"),
        (study, "--dry-run"),
        (evaluate, "--gif"),
        (report, "DIR"),
        (theory, "--pomdp"),
    ],
)
def test_help(module, flag, capsys):
    with pytest.raises(SystemExit) as stop:
        module.main(["--help"])
    assert stop.value.code == 0
    assert flag in capsys.readouterr().out
