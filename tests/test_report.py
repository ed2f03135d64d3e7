"""The measurements and the report, on runs whose answers are worked out by hand."""

import dataclasses
import math
import shutil

import numpy as np
import pytest
from matplotlib.figure import Figure

import iape
from iape.analysis import comparison, measurements, statistics
from iape.runs import tables
from iape.runs.files import read_csv, write_csv, write_json, write_text
from iape.runs.records import read_runs
from iape.runs.report import write_report


def write_run(root, train=((10, 5), (0, 9)), test=((10, 5), (0, 9)), policy=0.5, copies=1, **given):
    """`train` and `test` hold a (return, length) for each of two levels."""
    heads = 2 if given.get("method", "iape") == "iape" else 1
    settings = iape.make_settings(train_levels=2, test_levels=2, heads=heads, passes=1, **given)
    path = root / f"run{len(list(root.glob('run*')))}"
    path.mkdir()
    extras = {"loss_sha256": None, "evaluation_policy": "consensus", "observation_spec": {}}
    write_json(
        path / "config.json",
        {"format_version": 1, "num_actions": 2, **dataclasses.asdict(settings), **extras},
    )
    rows = [
        {"split": split, "level": start + i, "return": paid, "length": length}
        | {"success": int(paid == 10), "new_layout": int(split == "test" and i == 0)}
        for split, start, played in (("train", 0, train), ("test", settings.test_start, test))
        for i, (paid, length) in enumerate(played)
    ]
    write_csv(path / "episodes.csv", rows * copies)
    write_csv(path / "policies.csv", ({**row, "p0": policy, "p1": 1 - policy} for row in rows))
    if heads > 1:
        alone = ({**row, "head": h, "return": row["return"] + h} for h in (0, 1) for row in rows)
        write_csv(path / "heads.csv", alone)
    write_text(path / "metrics.jsonl", '{"step": 5, "train_return": 1, "test_return": 2}\n')
    write_json(path / "summary.json", {"steps": settings.total_steps})
    return path


@pytest.fixture
def quickly(monkeypatch):
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)


def test_the_time_averaged_policy_counts_steps_and_not_episodes():
    sums, lengths = np.array([[[1.0, 0], [0, 3]]]), np.array([[1, 3]])
    assert measurements.time_averaged_policies(sums, lengths).tolist() == [[0.25, 0.75]]


def test_time_to_reward_uses_successes_on_levels_that_both_solve():
    levels, lengths = np.array([1, 1, 1, 2, 3]), np.array([10, 20, 999, 7, 5])
    times = measurements.solving_times(levels, lengths, np.array([1, 1, 0, 1, 0]))
    assert times == {1: 15, 2: 7}
    assert measurements.time_to_reward(times, {1: 12, 3: 4}).tolist() == [3]


def test_intervals_are_students_over_seeds():
    assert statistics.over_seeds([1, 2, 3]) == pytest.approx(
        (2, 2 - 4.3027 / 3**0.5, 2 + 4.3027 / 3**0.5, 3), 1e-3
    )
    assert math.isnan(statistics.over_seeds([1, 2]).low)
    assert statistics.interquartile_mean(np.array([0, 1.0]), np.array([3, 100.0])) == 2


def test_the_table_by_hand(tmp_path):
    for seed in range(3):
        write_run(tmp_path, ((10, 4), (10, 6)), method="base", seed=seed)
        write_run(tmp_path, method="infinite", policy=0.5, seed=seed)
        write_run(tmp_path, ((10, 7 + seed), (0, 1)), ((seed, 1), (4, 1)), policy=0.25, seed=seed)
    text = write_report(tmp_path).read_text()
    base, ours, infinite = read_csv(tmp_path / "report/table.csv")
    assert [row["method"] for row in (base, ours, infinite)] == [
        "base",
        "iape (heads=2)",
        "infinite",
    ]
    expected = {
        **{"test_return": 2.5, "test_return_high": 2.5 + 4.3027 * 0.5 / 3**0.5, "train_return": 5},
        **{"gap": 2.5, "test_success": 0, "train_success": 0.5, "new_layout_return": 1},
        **{"train_time_to_reward": 4, "test_kl": 0.5 * np.log(2) + 0.5 * np.log(2 / 3)},
        **{"test_kl_spread": 0, "test_return_over_base": -2.5, "seeds": 3},
    }
    assert {name: float(ours[name]) for name in expected} == pytest.approx(expected, 1e-4)
    assert ours["test_time_to_reward"] == ""  # It solves no test level.
    assert "| Method | Test return | Train return | Gap |" in text
    assert "| iape (heads=2) | 2.50 ± 1.24 | 5.00 ± 0.00 |" in text
    assert r"iape (heads=2) & 2.50 $\pm$ 1.24 &" in (tmp_path / "report/table.tex").read_text()
    heads = [
        [float(row[name]) for name in ("own_levels", "other_levels", "test_levels")]
        for row in read_csv(tmp_path / "report/heads.csv")
    ]
    assert heads == [[10, 0, 2.5], [1, 11, 3.5], [5.5, 5.5, 3], [5, 5, 2.5]]
    for name in ("curves", "figure5", "figure6", "gap"):
        assert (tmp_path / f"report/{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (tmp_path / f"report/{name}.pdf").read_bytes().startswith(b"%PDF")


def test_duplicating_episodes_or_runs_does_not_narrow_an_interval(tmp_path):
    found = []
    for copies in (1, 50):
        root = tmp_path / str(copies)
        root.mkdir()
        paths = [
            write_run(root, test=((seed, 1), (0, 1)), copies=copies, seed=seed) for seed in range(3)
        ]
        if copies > 1:
            shutil.copytree(paths[0], root / "spare")
        conditions, left_out = read_runs(root)
        (groups,) = conditions.values()
        found.append(comparison.measure(groups[0], groups)["test_return"])
    assert found[0] == found[1]
    assert list(left_out) == ["spare"]


def test_what_is_missing_is_left_out_with_the_reason(tmp_path, quickly):
    write_run(tmp_path)
    (write_run(tmp_path, seed=1) / "summary.json").unlink()
    torn = write_run(tmp_path, seed=2) / "episodes.csv"
    write_csv(torn, read_csv(torn)[:-1])
    text = write_report(tmp_path).read_text()
    for reason in (
        "no run of `base`",
        "no run of `infinite`",
        "Too few seeds",
        "run1: not finished",
        "run2: cannot be read",
    ):
        assert reason in text
    assert "KL, test" not in text
    assert "Time to reward, test" not in text


def test_runs_that_differ_are_never_merged(tmp_path, quickly):
    write_run(tmp_path, method="base")
    write_run(tmp_path, method="base", seed=1, test_start=5000)
    write_run(tmp_path, method="base", seed=2, learning_rate=0.5)
    assert "different test levels" in write_report(tmp_path).read_text()
    rows = read_csv(tmp_path / "report/table.csv")
    assert [row["seeds"] for row in rows] == ["1"] * 3
    assert "base (learning-rate=0.5)" in [row["method"] for row in rows]


def test_several_games_are_normalised(tmp_path, quickly):
    # Easy CoinRun runs from 5 to 10, and Bigfish from 1 to 40.
    for seed, (coins, fish) in enumerate(((5, 1), (6, 40), (7, 79))):
        for game, paid in (("coinrun", coins), ("bigfish", fish)):
            write_run(
                tmp_path, test=[(paid, 1)] * 2, method="base", env=f"procgen:{game}", seed=seed
            )
    write_report(tmp_path)
    (row,) = read_csv(tmp_path / "report/games.csv")
    assert float(row["test_mean"]) == pytest.approx((0 + 0.2 + 0.4 + 0 + 1 + 2) / 6)
    assert float(row["test_iqm"]) == pytest.approx((0 + 0.2 + 0.4 + 1) / 4)
    assert float(row["test_mean_low"]) < 0.6 < float(row["test_mean_high"])


def test_a_users_text_stays_text(tmp_path):
    write_run(tmp_path, method="base", loss="a|b_$x^^$<i>%.py:f")
    assert r"a\|b\_\$x^^\$\<i\>%.py:f" in write_report(tmp_path).read_text()
    assert r"a\textbar{}b\_\$x\textasciicircum{}" in (tmp_path / "report/table.tex").read_text()
    assert tables.csv_text("=1+1") == "'=1+1"


def test_a_folder_with_no_runs_is_refused(tmp_path):
    with pytest.raises(iape.InputError, match="holds no run"):
        write_report(tmp_path)
    assert not any(tmp_path.iterdir())
