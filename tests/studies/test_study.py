import re
import shutil

import jax
import pytest
from helpers import ROOT, assert_same_run, assert_trees_close, build, flags, tiny
from PIL import Image

import iape
from iape.config import cli
from iape.config.fields import flattened
from iape.experiments import evaluate, study
from iape.experiments.speed.cases import COMPILE_EVENT
from iape.storage import checkpoints, logs
from iape.storage.files import read_csv
from iape.storage.locks import locked
from iape.studies.cells import make_cells

NOT_FINITE = "def loss(outputs, trajectory, settings): return outputs.values.sum() / 0"


@pytest.mark.full
def test_a_study_survives_a_failed_cell_and_skips_finished_ones(tmp_path, capsys):
    mine, broken, out = tmp_path / "mine.py", tmp_path / "broken.py", tmp_path / "study"
    shutil.copy(ROOT / "examples/my_loss.py", mine)
    broken.write_text(NOT_FINITE)
    arguments = [
        *flags(out=out, seeds=1),
        "--methods",
        "iape",
        "--loss",
        f"{broken}:loss",
        f"{mine}:loss",
    ]

    assert study.main([*arguments, "--dry-run"]) == 0
    listed = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert [line[0] for line in listed] == ["0", "1"]
    assert not out.exists()
    bad, good = (out / line[1] for line in listed)

    assert study.main(arguments) == 1
    report = (out / "report/report.md").read_text()
    assert re.search(r"broken.py-loss-.*-seed0: failed: the loss is not finite", report)
    assert checkpoints.steps(bad) == [0]
    assert "consensus_kl" in logs.read_rows(good)[0]
    assert len(read_csv(good / "heads.csv")) == 2 * (6 + 5)
    assert len(read_csv(out / "report/table.csv")) == 1

    rows = logs.read_rows(good)
    assert study.main([*arguments, "--cell", "1"]) == 0
    assert "already finished" in capsys.readouterr().out
    assert logs.read_rows(good) == rows
    with pytest.raises(iape.InputError, match="past the last cell"):
        study.main([*arguments, "--cell", "2"])
    mine.write_text(mine.read_text().replace("total + pull", "total + 2 * pull"))
    with pytest.raises(iape.InputError, match=r"source of --loss .* has changed"):
        study.main(arguments)


def test_the_grid_leaves_baselines_as_they_are():
    given = {"heads": ["2,5"], "loss": ["iape", "vtrace"], "train_levels": [50, "1k"], "seed": [7]}
    cells = make_cells(["base,ppo", "iape:shared-layer=false"], 2, given)
    settings = [cell.settings() for cell in cells]
    assert len(cells) == len({cell.name for cell in cells}) == 2 * 2 * (2 + 1 + 4)
    assert {(s.method, s.heads, s.loss) for s in settings} == {
        *(("base", 1, loss) for loss in given["loss"]),
        ("ppo", 1, "ppo"),
        *(("iape", heads, loss) for heads in (2, 5) for loss in given["loss"]),
    }
    assert [s.seed for s in settings] == [7] * 14 + [8] * 14
    assert not any(s.shared_layer for s in settings if s.method == "iape")


def test_a_larger_study_reuses_the_folders_of_a_smaller_one():
    small = make_cells(["base"], 1, {})
    large = make_cells(
        ["iape", "base"], 2, {"train_levels": [50, 500], "env": ["bandit", "coinrun"]}
    )
    assert {cell.name: cell.settings() for cell in large}[small[0].name] == small[0].settings()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--methods base iap", "did you mean iape"),
        ("--methods iape:haeds=2", "did you mean heads"),
        ("--seeds 0", "--seeds 0 must be at least 1"),
        ("--train-levels 50,200", "one number or several"),
        ("--num-envs 64,128", "one number or several"),
        ("--env.window 1,500", "one number or several"),
        ("--methods iape --train-levels 5", "--heads 10 is more than"),
        ("--loss iape nowhere.py:loss", "cannot be loaded"),
    ],
)
def test_a_bad_study_is_refused_at_once(line, message, tmp_path):
    with pytest.raises(iape.InputError, match=message):
        study.main([*line.split(), "--out", str(tmp_path / "study")])
    assert not any(tmp_path.iterdir())


@pytest.mark.full
def test_a_pixel_agent_plays_alike_on_procgen_and_can_be_filmed(procgen, tmp_path):
    settings = tiny(env="procgen:coinrun", steps=64, norm="layer", max_episode_steps=60, episodes=2)
    iape.train(settings, tmp_path)
    iape.evaluate(tmp_path, env="coinrun")
    real, ours = (
        read_csv(path / "episodes.csv") for path in (tmp_path, *tmp_path.glob("evaluations/*"))
    )
    assert real == ours
    assert len(real) == 22
    evaluate.main(
        [str(tmp_path), "--level", "3", "--gif", str(tmp_path / "film.gif"), "--size=256"]
    )
    film = Image.open(tmp_path / "film.gif")
    assert (film.size, film.n_frames > 10) == ((256, 256), True)


def test_any_setting_or_option_can_be_swept_and_an_option_goes_to_the_parts_that_have_it():
    mine = f"{ROOT}/examples/adversary.py:loss"
    given = {"loss": ["iape", mine], "loss.beta": ["0.1", "1e-1", "1"], "gamma": ["0.5", "0.9"]}
    found = [cell.settings() for cell in make_cells(["iape"], 1, {**given, "steps": ["1,000"]})]
    assert [(s.loss == mine, float(s.loss_options.get("beta", 0)), s.gamma) for s in found] == [
        (is_mine, beta, gamma)
        for is_mine, beta in ((False, 0), (True, 0.1), (True, 1))
        for gamma in (0.5, 0.9)
    ]
    cells = make_cells(["base", "novelty"], 1, {"novelty_bonus": ["1", "2"]})
    assert [cell.settings().novelty_bonus for cell in cells] == [0, 1, 2]


def test_a_study_repairs_its_cells_grows_into_a_sweep_and_says_when_it_is_unfinished(
    tmp_path, capsys
):
    arguments = [*flags(out=tmp_path, seeds=1, steps=64), "--methods", "iape"]
    assert study.main(arguments) == 0
    (cell,) = tmp_path.glob("bandit-*")
    (cell / "config.json").unlink()
    with locked(cell):
        assert study.main(arguments) == 1
    assert "the study is unfinished" in capsys.readouterr().err
    assert "it has no config.json" in (tmp_path / "report/report.md").read_text()
    assert study.main(arguments) == 0
    assert "Left out" not in (tmp_path / "report/report.md").read_text()
    capsys.readouterr()
    study.main([*arguments, "--gamma", "0.99", "0.5", "--dry-run"])
    assert [line.split()[2] for line in capsys.readouterr().out.splitlines()] == ["finished", "to"]
    for sweep in (["--steps", "128", "64"], ["--episodes", "2", "1"]):
        study.main([*arguments, *sweep, "--dry-run"])
        listed = [line.split()[1:3] for line in capsys.readouterr().out.splitlines()]
        assert [state for name, state in listed if name == cell.name] == ["finished"]
        assert len(listed) == 2


@pytest.mark.full
def test_a_sweep_over_seeds_and_numbers_compiles_once_and_each_cell_is_the_run_alone(
    tmp_path, monkeypatch
):
    compiled, finish = [], study.study.Worker._finish

    def note(event, *_, **__):
        compiled[-1:] = [count + (event == COMPILE_EVENT) for count in compiled[-1:]]

    def counted(worker, cell):
        compiled.append(0)
        return finish(worker, cell)

    monkeypatch.setattr(study.study.Worker, "_finish", counted)
    monkeypatch.setattr(study, "write_report", lambda *_: None)
    jax.monitoring.register_event_duration_secs_listener(note)
    swept = ["--learning-rate", "0.01", "0.1", "--gamma", "0.5", "0.9"]
    assert study.main([*flags(out=tmp_path / "study", seeds=2, method="iape"), *swept]) == 0
    jax.monitoring.unregister_event_duration_listener(note)
    assert [count > 0 for count in compiled] == [True] + [False] * 7
    last = max(tmp_path.glob("study/bandit-*"))
    iape.train(tiny(seed=1, learning_rate=0.1, gamma=0.9, evaluate_heads=True), tmp_path / "alone")
    assert_same_run(last, tmp_path / "alone")


@pytest.mark.full
def test_seeds_train_as_one_program_and_each_resumes_alone(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(study, "write_report", lambda *_: None)
    given = flags(out=tmp_path / "study", seeds=3, seeds_together=2, method="iape", steps=256)
    assert study.main(given) == 0
    assert re.findall(r"Training (\d) seeds", capsys.readouterr().out) == ["2"]
    cells = sorted(tmp_path.glob("study/bandit-*"))
    assert [checkpoints.steps(cell)[0] for cell in cells] == [256] * 3
    for folder in (cells[1], tmp_path / "alone"):
        iape.train(tiny(seed=1, evaluate_heads=True), folder)
    together, alone = (checkpoints.newest(f).arrays for f in (cells[1], tmp_path / "alone"))
    assert_trees_close(together, alone, 1e-4)
    rows, expected = logs.read_rows(cells[1]), logs.read_rows(tmp_path / "alone")
    assert [row["loss"] for row in rows] == pytest.approx([r["loss"] for r in expected], abs=1e-4)
    assert rows[1]["test_return"] == expected[1]["test_return"]
    assert logs.read_rows(cells[0])[0]["loss"] != pytest.approx(rows[0]["loss"], abs=1e-4)


def test_an_accelerator_trains_the_seeds_of_a_small_network_together(monkeypatch):
    checker = study.study.Checker(study.hardware.survey("cpu"), None)
    small, on_host, large = (
        make_cells(["base"], 1, given)[0]
        for given in ({"env": ["bandit"]}, {"env": ["gym:CartPole-v1"]}, {"preset": ["paper"]})
    )
    assert [checker.seeds_together(cell, None) for cell in (small, large)] == [1, 1]
    monkeypatch.setattr(checker, "_hardware", checker._hardware._replace(platform="gpu"))
    assert checker.seeds_together(small, None) > 1
    assert checker.seeds_together(large, None) == checker.seeds_together(on_host, 3) == 1


OPTIONS = "def loss(outputs, trajectory, settings, cap=None, tag='a'): return outputs.values.sum()"


@pytest.mark.parametrize(
    ("line", "name", "meant"),
    [
        ("--gamma 0.5 --gamma 0.9", "gamma", [0.5, 0.9]),
        ("--l2 0,001", "l2", "one number or several"),
        ("--l2 1,5e-4", "l2", "one number or several"),
        ("--l2 0,1e-4", "l2", [0, 1e-4]),
        ("--steps 2,5M", "steps", "one number or several"),
        ("--train-levels 10.000", "train_levels", "thousands or decimals"),
        ("--w-max 2 inf", "w_max", [2, 1e30]),
        ("--gamma 0.5,0.9", "gamma", [0.5, 0.9]),
        ("--method l2", "method", ["base", "l2"]),
        ("--loss.cap 1,000 --loss.cap 2k", "loss.cap", [1000, 2000]),
        ("--loss.tag 1.10 1.1", "loss.tag", ["1.10", "1.1"]),
        ("--loss.tag α β", "loss.tag", ["α", "β"]),  # noqa: RUF001
        ("--loss.tag", "loss.tag", "needs a value"),
        ("--loss.cap 64,128", "loss.cap", "one number or several"),
    ],
)
def test_a_value_is_read_as_meant_or_refused(line, name, meant, tmp_path):
    (tmp_path / "mine.py").write_text(OPTIONS)
    words = [*flags(loss=f"{tmp_path}/mine.py:loss"), "--methods", "base", *line.split()]

    def read():
        own, typed = cli.parse_run(study.Flags, words, study.ALIASES, sweeps=True)
        cells = make_cells(own.methods, 1, typed)
        assert len({cell.name for cell in cells}) == len(cells)
        return [flattened(build(cell.settings()).settings.values())[name] for cell in cells]

    if isinstance(meant, str):
        with pytest.raises(iape.InputError, match=meant):
            read()
    else:
        assert read() == meant


@pytest.mark.parametrize("line", ["--workers 8", "--seeds-together 8"])
def test_more_cells_at_once_than_fit_in_memory_are_refused(line, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "2000")
    given = [*flags(out=tmp_path, seeds=8, method="base", test_levels="500k"), "--dry-run"]
    assert study.main(given) == 0
    with pytest.raises(iape.InputError, match="lower --workers or --seeds-together"):
        study.main([*given, *line.split()])


@pytest.mark.parametrize(
    ("method", "name", "word"),
    [
        ("l2", "l2", "1e-4"),
        ("l2-cutout", "cutout", "true"),
        ("infinite", "unbounded", "true"),
        ("ensemble", "actor", "link"),
    ],
)
def test_a_flag_that_defines_a_method_leaves_the_baseline_alone(method, name, word):
    base, other = make_cells(["base", method], 1, {name: [word]})
    assert name not in base.given and name in other.given
    assert name in make_cells(["base"], 1, {name: [word]})[0].given
