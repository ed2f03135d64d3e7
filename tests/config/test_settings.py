"""Flags as people type them, and bad input."""

import dataclasses
import pickle
import re
import subprocess
from subprocess import PIPE

import pytest
from helpers import ROOT, build, command, one_device, tiny

import iape
from iape.config import cli
from iape.config.fields import FIELDS, nested
from iape.experiments import evaluate, report, study, theory, train
from iape.games import GAMES
from iape.hardware import limits
from iape.runs import memory
from iape.runs.chunks import next_stop


def typed(line):
    return iape.make_settings(**nested(cli.single(cli.parse_run(train.Flags, line.split())[1])))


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
        ("--env ninjas", "did you mean ninja"),
        ("--env gym:cartpole-v1", "did you mean CartPole-v1"),
        ("--env gym:Pendulum-v1", "not discrete"),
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
        ("--max-episode-steps 1e10", "must be at most 2,147,483,647"),
        ("--env bandit --bandit-horizon 1e10", "must be at most 2,147,483,647"),
        ("--env bandit --bandit-actions 1e9", "must be at most 100,000"),
        ("--memory-units 100000", "GB of memory: lower --memory-units"),
        ("--learning-rate 1e99", "must be at most"),
        ("--steps 1k 2k", "takes one value"),
        ("--validation-levels 5 --validation-start 3", "overlap the validation levels 3-7"),
        ("--env.windw 5", "did you mean window"),
        ("--env.window five", "--env.window five is not a number"),
        ("--mode easy --env.mode hard", "--env.mode hard contradicts --mode easy"),
        ("--loss.beta 1", "--loss iape has no options"),
        ("--los.beta 1", "did you mean loss"),
        ("--env gym:FrozenLake-v1 --env.is_slipery false", "did you mean is_slippery"),
        ("--env gym:FrozenLake-v1 --env.is_slippery maybe", "neither true nor false"),
        ("--env gym:FrozenLake-v1 --env.map_name 5x5", "does not take"),
        ("--env gym:CartPole-v1 --method novelty", "names no places"),
        ("--method infinite --sampler plr", "cannot be unbounded"),
        ("--sampler plr --sampler.rho 2", "must be from 0 to 1"),
        ("--preset procgen --observation tiles --loss iape", "add --no-shuffle-steps"),
        ("--env bandit --init-from nowhere", "is not a run's folder"),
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


def test_help_shows_the_options_of_the_parts_and_how_to_name_a_gymnasium_package(capsys):
    with pytest.raises(SystemExit):
        train.main(["--loss", f"{ROOT}/examples/adversary.py:loss", "--help"])
    text = capsys.readouterr().out
    assert all(word in text for word in ("gym:MODULE:ID", "--loss.beta", "--env.window"))


def test_help_lists_every_setting_with_the_common_ones_first(capsys):
    with pytest.raises(SystemExit):
        train.main(["--help"])
    listed = re.findall(r"^\W{1,3}--([a-z0-9-]+) ", capsys.readouterr().out, re.MULTILINE)
    assert {n.replace("_", "-") for n in FIELDS if not n.endswith("_options")} <= set(listed)
    assert listed.index("steps") < listed.index("out") < listed.index("look") < listed.index("n")


def test_every_count_has_a_limit():
    counts = [name for name, field in FIELDS.items() if field.type in (int, int | None)]
    assert len(counts) > 20
    for name in counts:
        with pytest.raises(iape.InputError, match=f"--{name.replace('_', '-')} 1e30 must be"):
            iape.make_settings(**{name: "1e30"})


@pytest.mark.parametrize("where", ["memory.max", "job/memory.max", "SLURM_MEM_PER_NODE"])
def test_a_containers_or_a_jobs_limit_counts(where, tmp_path, monkeypatch):
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "own").write_text("0::/job/step\n")
    (tmp_path / "job/step/memory.max").write_text("max\n")
    monkeypatch.setattr(limits, "CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(limits, "OWN_GROUPS", tmp_path / "own")
    experiment = build(tiny(env="coinrun", observation="pixels", mode="hard"))
    memory.check_memory(experiment, limits.Room.of(one_device()))
    if where.isupper():
        monkeypatch.setenv(where, "300")
    else:
        (tmp_path / where).write_text("300000000\n")
    with pytest.raises(iape.InputError, match=r"images and levels, but there is 0\.3 GB"):
        memory.check_memory(experiment, limits.Room.of(one_device()))


def test_a_label_is_what_runs_however_the_settings_were_made():
    assert (iape.Settings(method="iape").heads, iape.Settings().heads) == (10, 1)
    assert iape.Settings(preset="quick", env="bandit").memory_units == 32
    with pytest.raises(iape.InputError, match=r"use make_settings\(method='base'"):
        dataclasses.replace(iape.make_settings(), method="base")


@pytest.mark.parametrize(
    "changes",
    [
        {"heads": 3},
        {"learning_rate": 1e-3},
        {"own_scale": 0.5, "shared_layer": False},
        {"steps": 1000, "rollout": 4},
    ],
)
def test_what_is_replaced_is_what_runs_and_nothing_else_changes(changes):
    settings = iape.make_settings(env="bandit")
    replaced = dataclasses.replace(settings, **changes)
    assert replaced.values() == settings.values() | changes
    ran = build(replaced).settings
    assert dataclasses.replace(ran, encoder="auto", passes=None) == replaced
    assert changes.items() & ran.request.given.items()


def test_settings_are_still_a_plain_frozen_dataclass():
    settings = iape.make_settings(preset="paper", rollout=32)
    longer = dataclasses.replace(settings, rollout=64)
    assert (longer.rollout, longer.n) == (64, 32)
    assert iape.Settings(**vars(longer)) == iape.Settings(**dataclasses.asdict(longer)) == longer
    assert iape.make_settings(**dataclasses.asdict(longer)) == longer
    assert len({settings, longer, pickle.loads(pickle.dumps(longer))}) == 2


def test_an_option_may_be_another_name_for_a_released_flag():
    assert typed("--env bandit --env.horizon 5") == typed("--env bandit --bandit-horizon 5")
    assert typed("--loss ppo --loss.ppo-clip 0.1") == typed("--loss ppo --ppo-clip 0.1")


@pytest.mark.parametrize("steps", [20_480, 1_000_000, 64_000_000])
def test_a_curve_has_ten_points_at_any_length(steps):
    settings, stops = iape.make_settings(steps=steps), [0]
    while stops[-1] < settings.iterations:
        stops.append(next_stop(settings, stops[-1], settings.curve_every))
    assert len(stops) - 1 == 10


def test_the_procgen_preset_is_the_standard_protocol():
    expected = {
        **{
            "method": "ppo",
            "loss": "ppo",
            "heads": 1,
            "l2": 0,
            "mode": "easy",
            "train_levels": 200,
        },
        **{"steps": 25_000_000, "encoder": "impala", "memory": "none", "norm": "none"},
        **{"num_envs": 64, "rollout": 256, "passes": 3, "minibatch": 8, "shuffle_steps": True},
        **{"learning_rate": 5e-4, "adam_epsilon": 1e-5, "anneal": False, "gamma": 0.999},
        **{"gae_lambda": 0.95, "ppo_clip": 0.2, "entropy_weight": 0.01, "max_grad_norm": 0.5},
        **{"value_weight": 0.25, "value_clip": 0.2, "scale_rewards": True, "reward_scale": 1},
    }
    experiment = build(typed("--preset procgen --env maze"))
    assert {name: getattr(experiment.settings, name) for name in expected} == expected
    assert (experiment.env.spec.shape, experiment.env.num_actions) == ((64, 64, 3), 15)


def test_paper_scales_nothing_and_quick_scales_what_it_does_not_know():
    def scales(**given):
        settings = iape.make_settings(**given)
        return settings.scale_observations, settings.scale_rewards

    assert scales(env="gym:CartPole-v1") == scales(env="mine.py:Mine") == (True, True)
    assert scales(env="gym:CartPole-v1", preset="paper") == (False, False)
    assert scales(env="bandit") == (False, True)


@pytest.mark.parametrize("preset", ["quick", "paper", "procgen"])
def test_iape_is_the_papers_method_in_every_preset(preset):
    settings = build(typed(f"--env bandit --preset {preset} --method iape")).settings
    assert (settings.loss, settings.heads, settings.shared_layer) == ("iape", 10, False)
    assert typed(f"--preset {preset} --method iape --loss ppo").loss == "ppo"


def test_one_rate_scales_both_unless_muons_is_given():
    usual = iape.make_settings()
    half = {"learning_rate": usual.learning_rate / 2}
    assert iape.make_settings(**half).muon_rate == usual.muon_rate / 2
    assert iape.make_settings(**half, muon_rate=0.5).muon_rate == 0.5


def test_of_a_repeated_flag_train_takes_the_last_and_says_so(capsys):
    assert typed("--gamma 0.5 --gamma 0.9").gamma == 0.9
    assert "--gamma is given twice, so 0.9 replaces 0.5" in capsys.readouterr().out


def test_a_reader_that_leaves_early_gets_no_traceback():
    process = subprocess.Popen(command("study", "--help"), stdout=PIPE, stderr=PIPE)
    process.stdout.close()
    assert process.stderr.read() == b""


def test_quick_has_one_learner_for_every_environment():
    def learner(**given):
        own = ("env", "env_options", "observation", "scale_observations", "distinct_actions")
        return {k: v for k, v in iape.make_settings(**given).values().items() if k not in own}

    for env in (*GAMES, "bandit", "gym:CartPole-v1", "mine.py:Mine"):
        assert learner(env=env) == learner()
    for env in (*GAMES, "procgen:ninja"):
        assert learner(env=env, observation="pixels") == learner(env="procgen:maze") != learner()
    assert iape.make_settings(own_scale=0.5).shared_layer


def test_none_in_python_is_the_part_named_none():
    assert iape.make_settings(memory=None, bonus=None) == typed("--memory None --passes None")


@pytest.mark.parametrize("flags", ["--mode hard", "--env.mode Hard"])
def test_the_standard_protocol_follows_the_mode(flags):
    easy = typed("--preset procgen")
    assert (easy.train_levels, easy.steps, easy.num_envs) == (200, 25_000_000, 64)
    hard = typed(f"--preset procgen {flags}")
    assert (hard.train_levels, hard.steps, hard.num_envs) == (500, 200_000_000, 256)
    assert hard.num_envs // hard.minibatch == easy.num_envs // easy.minibatch


def test_v_traces_bound_follows_the_heads_unless_it_is_given():
    bounds = [typed(line).vtrace_clip for line in ("", "--method base", "--vtrace-clip 1")]
    assert bounds == [10, 1, 1]
