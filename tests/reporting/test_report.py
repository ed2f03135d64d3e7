"""The measurements and the report, on runs whose answers are worked out by hand."""

import itertools
import json
import math
import shutil

import numpy as np
import pytest
from matplotlib.figure import Figure

import iape
from iape.analysis import measurements, statistics
from iape.games import GAMES
from iape.games.blind import blind_return
from iape.observations import ObservationSpec
from iape.reporting import comparison, openai_ppo, tables
from iape.reporting.groups import make_groups
from iape.reporting.records import read_records
from iape.reporting.report import write_report
from iape.reporting.study_figures import make_styles
from iape.reporting.words import action_names
from iape.storage.config import Config
from iape.storage.files import read_csv, write_csv, write_json, write_text


def write_run(
    root, train=((10, 5), (0, 9)), test=((10, 5), (0, 9)), policy=0.5, copies=1, config=(), **given
):
    """`train` and `test` hold a (return, length) for each of their levels."""
    heads = 2 if given.get("method", "iape") == "iape" else 1
    settings = iape.make_settings(
        train_levels=len(train), test_levels=2, heads=heads, passes=1, **given
    )
    path = root / f"run{len(list(root.glob('run*')))}"
    path.mkdir()
    actions = len(action_names(settings) or "ab")
    known = ObservationSpec((1,), "uint8"), actions, "consensus", 1, {}, {}
    saved = Config(settings, *known).to_json()
    del saved["request"]["passes"]
    write_json(path / "config.json", saved | dict(config))
    splits = {"train": train, "validation": train, "test": test}
    rows = [
        {"split": split, "level": levels.start + i, "return": paid, "length": length}
        | {"success": int(paid == 10), "new_layout": int(split == "test" and i == 0)}
        for split, levels in settings.ranges.items()
        for i, (paid, length) in enumerate(splits[split])
    ]
    write_csv(path / "episodes.csv", rows * copies)
    chances = {f"p{a}": [policy, 1 - policy, 0][min(actions - 1 - a, 2)] for a in range(actions)}
    write_csv(path / "policies.csv", (row | chances for row in rows))
    if heads > 1:
        alone = ({**row, "head": h, "return": row["return"] + h} for h in (0, 1) for row in rows)
        write_csv(path / "heads.csv", alone)
    point = {"step": settings.total_steps, **{f"{split}_return": 1 for split in settings.ranges}}
    write_text(path / "metrics.jsonl", json.dumps(point) + "\n")
    write_json(path / "summary.json", {"steps": settings.total_steps})
    return path


def table(root, name="table", **options):
    write_report(root, **options)
    return {row["method"]: row for row in read_csv(root / f"report/{name}.csv")}


@pytest.fixture
def quickly(monkeypatch):
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)


@pytest.fixture
def figures(monkeypatch):
    drawn = {}
    monkeypatch.setattr(
        "iape.reporting.figures.save",
        lambda figure, *stems: drawn.update({stem.name: figure for stem in stems}),
    )
    return drawn


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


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
    assert statistics.interquartile_mean([np.array([0, 1.0]), np.array([3, 100.0])]).value == 2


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
    for name in ("curves", "coinrun-curves", "coinrun-figure5", "coinrun-figure6"):
        assert (tmp_path / f"report/{name}.png").read_bytes().startswith(b"\x89PNG")
        pdf = (tmp_path / f"report/{name}.pdf").read_bytes()
        assert b"/FontFile2" in pdf and b"/Type3" not in pdf
    assert not (tmp_path / "report/gap.png").exists()  # It would have a single x value.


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
        conditions, left_out = make_groups(read_records(root)[0])
        (groups,) = conditions.values()
        found.append(
            comparison.measure(groups[0], comparison.References(None, None))["test_return"]
        )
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
    # The games' standard errors are 0.2 and 1 over root 3, and Welch gives 2 degrees of freedom.
    assert float(row["test_mean_high"]) == pytest.approx(0.6 + 4.3027 * (1.04 / 12) ** 0.5, 1e-4)
    assert row["test_iqm_high"] == ""


def test_a_users_text_stays_text(tmp_path):
    write_run(tmp_path, method="base", loss="a|b_$x^^$<i>%.py:f")
    assert r"a\|b\_\$x^^\$\<i\>%.py:f" in write_report(tmp_path).read_text()
    assert r"a\textbar{}b\_\$x\textasciicircum{}" in (tmp_path / "report/table.tex").read_text()
    assert tables.csv_text("=1+1") == "'=1+1"


def test_a_folder_with_no_runs_is_refused(tmp_path):
    with pytest.raises(iape.InputError, match="holds no run"):
        write_report(tmp_path)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("games", "seeds", "ratio"), [(2, 3, 1), (2, 3, 5), (4, 3, 2), (16, 3, 9), (2, 10, 1)]
)
def test_the_intervals_over_games_cover(games, seeds, ratio):
    random, spreads = np.random.default_rng(0), np.geomspace(1, ratio, games)[:, None]
    means = 2.0 * np.arange(games)[:, None]
    draws = means + spreads * random.normal(size=(600, games, seeds))
    has_iqm = seeds >= statistics.MIN_SEEDS_FOR_IQM or games >= statistics.MIN_GAMES_FOR_IQM
    endless = means + spreads * random.normal(size=(games, 50_000))
    for statistic in (statistics.mean_over_games, *[statistics.interquartile_mean] * has_iqm):
        bounds = np.array([statistic(list(scores))[1:3] for scores in draws])
        truth = statistic(list(endless)).value
        assert 0.92 <= np.mean((bounds[:, 0] < truth) & (truth < bounds[:, 1])) < 0.995


@pytest.mark.parametrize(
    "change", [{"loss": "mine.py:f"}, {"memory": "none"}, {"learning_rate": 0.5}]
)
def test_the_reference_is_the_plain_baseline_and_is_named(change, tmp_path, quickly):
    write_run(tmp_path, ((10, 8), (0, 9)), ((10, 5), (10, 5)), method="base", **change)
    write_run(tmp_path, method="base")
    rows = table(tmp_path)
    (plain,), (changed,) = (
        [r for r in rows.values() if r["test_return"] == n] for n in ("5", "10")
    )
    assert (changed["test_return_over_base"], changed["train_time_to_reward"]) == ("5", "3")
    assert changed["reference"] == plain["method"]
    assert f"The reference is {plain['method']}." in (tmp_path / "report/report.md").read_text()


def test_a_new_loss_is_never_its_own_reference_and_another_method_can_be(tmp_path, quickly):
    write_run(tmp_path, method="base", loss="mine.py:f")
    write_run(tmp_path, test=((10, 5), (10, 5)), method="l2")
    assert all("test_return_over_base" not in row for row in table(tmp_path).values())
    assert table(tmp_path, reference="l2")["base (loss=mine.py:f)"]["test_return_over_base"] == "-5"


def test_runs_of_other_lengths_share_no_gap_curve_and_no_score_over_games(tmp_path, figures):
    write_run(tmp_path, method="base", env="procgen:maze", steps=4096)
    write_run(tmp_path, [(1, 1)] * 3, method="base", env="procgen:maze", steps=40960)
    write_run(tmp_path, method="base", env="procgen:ninja", steps=40960)
    write_report(tmp_path)
    assert legend(figures["procgen-maze-gap"]) == [
        "Base, steps 4096",
        "Base, steps 40960",
        "Blind play",
    ]
    assert not (tmp_path / "report/games.csv").exists()


def test_the_gap_figure_has_one_line_and_one_legend_entry_for_each_method(tmp_path, figures):
    for count in (2, 3):
        for method in ("base", "l2"):
            write_run(tmp_path, [(5 + count, 1)] * count, method=method)
    write_report(tmp_path)
    assert legend(figures["gap"]) == ["Base", "L2 penalty", "Blind play"]
    lines = [bars.lines[0] for bars in figures["gap"].axes[0].containers]
    assert [list(line.get_ydata()) for line in lines] == [[2, 3], [2, 3]]


def test_many_rows_with_long_names_do_not_overlap_in_the_box_plots(tmp_path, figures):
    write_run(tmp_path, method="base")
    for number in range(1, 14):
        write_run(tmp_path, method="base", loss=f"a_loss_with_a_very_long_file_name.py:f{number}")
    write_report(tmp_path)
    figures["figure5"].draw_without_rendering()
    boxes = [tick.get_window_extent() for tick in figures["figure5"].axes[0].get_yticklabels()]
    assert len(boxes) == 14
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 14


def test_procgens_game_does_not_replace_ours_and_tuned_presets_are_one_agent(tmp_path, quickly):
    for env, paid in (("coinrun", 10), ("maze", 10), ("procgen:coinrun", 5), ("procgen:maze", 5)):
        write_run(tmp_path, test=[(paid, 1)] * 2, method="base", env=env, steps=4096)
    write_report(tmp_path)
    rows = read_csv(tmp_path / "report/games.csv")
    assert [(row["condition"].partition(" (")[0], row["test_mean"]) for row in rows] == [
        ("coinrun, maze", "1"),
        ("procgen:coinrun, procgen:maze", "0"),
    ]


def test_extended_warm_and_changed_runs_have_rows_of_their_own(tmp_path, quickly):
    def source(recipe):
        return {"initial_weights": {"recipe": recipe}}

    for seed, (config, given) in enumerate(
        [
            ({}, {}),
            ({"extensions": [{"at": 2048, "steps_before": 2048}]}, {}),
            (source("a"), {"init_from": "pre/seed0"}),
            (source("a"), {"init_from": "pre/seed1"}),
            (source("b"), {"init_from": "other"}),
            ({"fingerprints": {"loss": {"label": "1"}}}, {"loss": "a.py:f"}),
            ({"fingerprints": {"loss": {"label": "2"}}}, {"loss": "a.py:f"}),
        ]
    ):
        write_run(tmp_path, method="base", seed=seed, config=config, **given)
    assert {label: row["seeds"] for label, row in table(tmp_path).items()} == {
        "base": "1",
        "base (extended=2048)": "1",
        "base (init-from=other)": "1",
        "base (init-from=pre/seed*)": "2",
        "base (loss=a.py:f, loss-sha256=1)": "1",
        "base (loss=a.py:f, loss-sha256=2)": "1",
    }


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        (
            "heads.csv",
            lambda text: text[: text.rindex("test")],
            "for head 1, does not hold every test",
        ),
        ("heads.csv", lambda text: "".join(text.splitlines(True)[:5]), "for head 1, does not hold"),
        (
            "policies.csv",
            lambda text: text[: text.rindex("test")],
            "does not hold every test level",
        ),
        ("policies.csv", lambda text: text[:-2], "do not sum to 1"),
        ("episodes.csv", lambda text: text[:-5], "line 5 of episodes.csv does not have 6 columns"),
        ("episodes.csv", lambda text: text.replace(",", ";"), "not by semicolons"),
        ("episodes.csv", lambda text: text.replace(",10,", ",nan,"), "is no finite number"),
        ("metrics.jsonl", lambda text: "", "its curve is left out"),
    ],
)
def test_every_file_is_checked_whole(name, damage, cause, tmp_path, quickly):
    path = write_run(tmp_path) / name
    path.write_text(damage(path.read_text()))
    assert cause in write_report(tmp_path).read_text()


def test_a_linked_run_is_read_and_a_broken_link_is_named(tmp_path, quickly):
    root = tmp_path / "study"
    root.mkdir()
    (root / "linked").symlink_to(write_run(tmp_path, method="base"))
    (root / "circle").symlink_to(root)
    (root / "broken").symlink_to(tmp_path / "gone")
    assert list(table(root)) == ["base"]
    assert "broken: cannot be read: it is a link" in (root / "report/report.md").read_text()


def test_validation_and_blind_play_have_their_own_names(tmp_path, quickly):
    write_run(tmp_path, ((8, 1), (4, 1)), method="base", env="heist", validation_levels=2)
    assert table(tmp_path)["base"]["validation_return"] == "6"
    blind = blind_return("heist", "easy", 2_000_000_000 + np.arange(2))
    assert (
        f"blind policy gets {blind:.2f} on the test levels"
        in (tmp_path / "report/report.md").read_text()
    )
    (row,) = read_csv(tmp_path / "report/runs.csv")
    assert [row[name] for name in ("validation_return", "test_return", "env.window")] == [
        "6.0",
        "5.0",
        "5",
    ]


def write_swept(root, validation, test, **given):
    return write_run(root, [(validation, 1)] * 2, [(test, 1)] * 2, validation_levels=2, **given)


def test_each_method_is_chosen_on_validation_levels_and_never_on_test_levels(tmp_path, figures):
    for method, rate, validation, test in (
        *(("base", 0.1, 5, 9), ("base", 0.2, 6, 4), ("base", 0.3, 1, 1)),
        *(("l2", 0.1, 8, 7), ("l2", 0.2, 7, 10)),
    ):
        write_swept(tmp_path, validation, test, method=method, learning_rate=rate)
    # A lucky seed that the other rates lack does not count.
    write_swept(tmp_path, 99, 9, method="base", learning_rate=0.1, seed=1)
    rows = table(tmp_path, "best")
    assert {k: (row["test_return"], row["test_return_over_base"]) for k, row in rows.items()} == {
        "base (learning-rate=0.2)": ("4", "0"),
        "l2 (learning-rate=0.1)": ("7", "3"),
    }
    text = (tmp_path / "report/report.md").read_text()
    assert text.index("## Chosen on validation levels") == text.index("##")
    assert "best of 3, which differ in --learning-rate. They do not all have the same seeds" in text
    assert len(read_csv(tmp_path / "report/table.csv")) == 5
    assert legend(figures["curves"])[:2] == [
        "Base, learning rate 0.2",
        "L2 penalty, learning rate 0.1",
    ]
    sweep = figures["sweep-learning-rate"]
    assert legend(sweep) == ["Base", "L2 penalty", "Blind play"]
    assert [tick.get_text() for tick in sweep.axes[2].get_xticklabels()] == ["0.1", "0.2", "0.3"]
    assert [list(bars[0].get_ydata()) for bars in sweep.axes[2].containers] == [[9, 4, 1], [7, 10]]


@pytest.mark.parametrize(
    "change", [{"steps": 4096}, {"memory": "none"}, {"novelty_bonus": 1}, {"loss": "vtrace"}]
)
def test_another_experiment_is_no_rival_for_the_choice(change, tmp_path, quickly):
    write_swept(tmp_path, 1, 1, method="base", gamma=0.5)
    write_swept(tmp_path, 2, 2, method="base", gamma=0.6)
    write_swept(tmp_path, 3, 3, method="base", gamma=0.6, **change)
    assert sorted(row["test_return"] for row in table(tmp_path, "best").values()) == ["2", "3"]


def test_without_validation_levels_a_sweep_is_drawn_but_nothing_is_chosen(tmp_path, figures):
    for optimizer in ("adam", "muon"):
        write_run(tmp_path, method="l2", optimizer=optimizer)
    assert "Chosen" not in write_report(tmp_path).read_text()
    assert [len(figures[name].axes) for name in ("sweep-optimizer", "figure6")] == [2, 1]


def test_rows_can_be_renamed(tmp_path, figures):
    write_run(tmp_path, method="base")
    write_run(tmp_path)
    rows = table(tmp_path, renames=["base = Plain", "iape (heads=2)=IAPE, M=2"])
    assert (
        [*rows, "Blind play"] == legend(figures["curves"]) == ["Plain", "IAPE, M=2", "Blind play"]
    )
    assert rows["IAPE, M=2"]["reference"] == "Plain"
    for word, cause in (
        ("base", "must be LABEL=NAME"),
        ("bsae=Plain", r"the rows are: base; iape \(heads=2\)"),
        ("iape (heads=2)=base", "two rows"),
    ):
        with pytest.raises(iape.InputError, match=cause):
            write_report(tmp_path, renames=[word])
    assert read_csv(tmp_path / "report/table.csv") == list(rows.values())


def test_rows_compete_by_what_was_asked_and_not_by_what_followed(tmp_path, figures):
    for score, rollout in enumerate((8, 32, 128)):  # Each rounds the steps in its own way.
        write_swept(tmp_path, score, 1, method="base", rollout=rollout, steps=4_000_100)
    assert list(table(tmp_path, "best")) == ["base (rollout=128, steps=4000100)"]
    assert [name for name in figures if "-sweep" in name] == ["coinrun-sweep-rollout"]


@pytest.mark.parametrize("others", [[(0,)], [(0,), (0,), (0,)], [(5.05,)], [(5.05,), (0,)]])
def test_a_row_with_one_seed_does_not_decide_among_the_complete_ones(others, tmp_path, figures):
    for number, scores in enumerate([(5.1, 1, 1), (5, 8, 8), *others]):
        for seed, score in enumerate(scores):
            write_swept(tmp_path, score, 1, method="base", gamma=number / 10, seed=seed)
    assert list(table(tmp_path, "best")) == ["base (gamma=0.1)"]


def test_a_column_has_one_reference_and_its_heading_names_it(tmp_path, quickly):
    for method, steps, paid in (("base", 2048, 1), ("base", 4096, 5), ("l2", 2048, 2)):
        write_run(tmp_path, test=[(paid, 1)] * 2, method=method, steps=steps)
    rows = table(tmp_path).values()
    assert {row["test_return"]: row["test_return_over_base"] for row in rows} == {
        "1": "-4",
        "5": "0",
        "2": "-3",
    }
    assert "| Test return over base (steps=4096) |" in (tmp_path / "report/report.md").read_text()


@pytest.mark.parametrize(
    ("returns", "shown"),
    [
        ((0.001, 0.0005), ["0.0010", "0.0005"]),
        ((5, 0.001, 0.0004), ["5.000", "0.001", "0.000"]),
        ((7.512, 7.514), ["7.51", "7.51"]),
    ],
)
def test_a_table_has_the_digits_that_tell_its_rows_apart(returns, shown):
    rows = {str(paid): {"test_return": statistics.over_seeds([paid])} for paid in returns}
    lines = tables.markdown(tables.Table("", rows)).splitlines()[2:]
    assert [line.split(" | ")[1] for line in lines] == shown


OLDER = {"format_version": 3, "asked": []}


@pytest.mark.parametrize("config", [{}, OLDER], ids=["recorded", "as in older folders"])
def test_the_table_of_games_has_every_row_or_names_it(config, tmp_path, figures):
    usual = iape.make_settings().gamma
    for env, gamma, validation, test in (
        *(("maze", 0.5, 1, 5), ("maze", usual, 2, 10), ("maze", 0.25, 0, 0)),
        *(("miner", 0.5, 2, 13), ("miner", usual, 1, 1.5)),
    ):
        write_swept(tmp_path, validation, test, method="base", env=env, gamma=gamma, config=config)
    # Maze's returns run from 5 to 10, and Miner's from 1.5 to 13.
    assert {label: row["test_mean"] for label, row in table(tmp_path, "games").items()} == {
        f"base (gamma={usual}/0.5, chosen on validation levels)": "1",
        "base (gamma=0.5)": "0.5",
        "base": "0.5",
    }
    assert "its like: base (gamma=0.25) on maze." in (tmp_path / "report/report.md").read_text()


def test_older_presets_that_were_tuned_for_each_game_are_one_agent(tmp_path, figures):
    for env, own in (("maze", {"steps": 4096, "gamma": 0.9}), ("miner", {"steps": 2048})):
        preset = iape.make_settings(env=env).request.preset_values | own
        config = {"preset_values": preset, **OLDER}
        write_run(tmp_path, method="base", env=env, config=config, **own)
    assert list(table(tmp_path, "games")) == ["base"]


def test_a_bonuss_weight_is_chosen_and_its_methods_own_options_go_unsaid(tmp_path, figures):
    write_swept(tmp_path, 9, 9, method="base")
    for score, weight in enumerate((0.1, 0.2)):
        write_swept(tmp_path, score, score, method="curious", bonus_weight=weight)
    assert list(table(tmp_path, "best")) == ["base", "curious (bonus-weight=0.2)"]


def test_figures_name_their_game_and_its_actions(tmp_path, figures):
    write_run(tmp_path, method="base", env="plunder")
    write_run(tmp_path, method="base", env="plunder", env_options={"actions": "all"}, memory="none")
    for mode in ("easy", "hard"):
        write_run(tmp_path, method="base", env="maze", mode=mode, skip=False)
    write_report(tmp_path)
    assert [name for name in figures if name.endswith(("curves", "curves-1", "curves-2"))] == [
        "maze-curves-1",
        "maze-curves-2",
        "plunder-curves",
    ]
    assert figures["maze-curves-2"].get_suptitle() == "Maze, hard mode, trained on 2 levels"
    assert "Base, env actions all, no memory" in legend(figures["plunder-figure6"])
    panel = figures["plunder-figure6"].axes[-1]
    names = [tick.get_text() for tick in panel.get_xticklabels()]
    shown = [[names[round(x)] for x in bars[0].get_xdata()] for bars in panel.containers]
    assert sorted(shown, key=len) == [["left", "wait", "right", "fire"], names]


def test_a_new_report_removes_the_old_ones_figures_and_none_of_a_users(tmp_path, quickly):
    run = write_run(tmp_path, method="base", env="maze")
    write_report(tmp_path)
    shutil.rmtree(run)
    write_run(tmp_path, method="base", env="miner")
    (tmp_path / "report/my-curves.png").touch()
    write_report(tmp_path)
    names = sorted(path.name for path in tmp_path.glob("report/*-curves.p*"))
    assert names == ["miner-curves.pdf", "miner-curves.png", "my-curves.png"]


def test_the_latex_columns_are_chosen_and_the_curves_are_a_csv(tmp_path, quickly, capsys):
    write_run(tmp_path, ((10, 5), (8, 5)), seed=4, steps=4096)
    write_report(tmp_path, latex_columns=["Gap, test-return", "test_kl"])
    lines = (tmp_path / "report/table.tex").read_text().splitlines()
    assert lines[1::2][:3] == [
        r"\begin{tabular}{lrr}",
        r"Method & Gap & Test return \\",
        r"iape (heads=2, steps=4096) & 4.00 & 5.00 \\",
    ]
    assert "Own levels" in (tmp_path / "report/heads.tex").read_text()
    assert "did not measure test_kl" in capsys.readouterr().err
    with pytest.raises(iape.InputError, match="did you mean gap"):
        write_report(tmp_path, latex_columns=["gaps"])
    (row,) = read_csv(tmp_path / "report/curves.csv")
    assert [*row.values()] == [
        "run0",
        "iape (heads=2, steps=4096)",
        "coinrun",
        "easy",
        "4",
        "4096",
        "1",
        "",
        "1",
    ]


def test_several_games_open_with_one_table_and_one_figure(tmp_path, figures):
    # Maze's returns run from 5 to 10, and Ninja's from 3.5 to 10.
    returns = {
        ("base", "maze"): (5, 6, 7),
        ("base", "ninja"): (3.5, 3.5, 10),
        ("infinite", "maze"): (6, 8, 10, 5.5),
        ("infinite", "ninja"): (10, 10, 10),
    }
    for (method, env), seeds in returns.items():
        for seed, paid in enumerate(seeds):
            write_run(tmp_path, test=[(paid, 1)] * 2, method=method, env=env, seed=seed, steps="8M")
    row = table(tmp_path, "games")["infinite (steps=8M)"]
    assert float(row["test_mean_over_base"]) == pytest.approx((0.4 + 2 / 3) / 2, 1e-5)
    assert float(row["test_chance"]) == pytest.approx((8.5 / 12 + 7.5 / 9) / 2, 1e-5)
    blocks = (tmp_path / "report/report.md").read_text().split("\n\n")[2:5]
    assert [block[:8] for block in blocks] == ["## Over ", "| Method", "![games]"]
    figure = figures["games"]
    assert [panel.get_title() for panel in figure.axes[2:]] == [
        "Chance to beat Base",
        "Maze",
        "Ninja",
    ]
    assert legend(figure)[-2] == "OpenAI's PPO from pixels, 200 levels, 10M steps"
    assert [line.get_ydata()[0] for line in figure.axes[3].lines[-2:]] == [5.21, 8.10]
    assert "test_chance" not in table(tmp_path, "games", reference="l2")["base (steps=8M)"]


def test_runs_on_pixels_stand_beside_the_published_methods(tmp_path, quickly):
    def add(paid, levels=200, **given):
        given = {"method": "base", "observation": "pixels"} | given
        write_run(tmp_path, [(1, 1)] * levels, [(paid, 1)] * 2, **given)

    add(9, env="maze", observation="tiles")
    add(9, env="maze", method="infinite")
    add(9, env="maze", mode="hard")
    add(9, levels=3, env="maze")
    assert "published" not in write_report(tmp_path).read_text()
    add(6, env="maze")
    add(9, env="maze", seed=1)
    add(10, env="ninja")
    add(7, env="ninja", method="l2")
    _, table, source = write_report(tmp_path).read_text().split("## Beside")[1].split("\n\n")[:3]
    # Maze's returns run from 5 to 10, and Ninja's from 3.5 to 10.
    assert table.splitlines()[2:] == [
        "| Maze | 7.5 | n/a | 5.5 | 5.4 | 6.2 | 5.5 | 7.2 |",
        "| Ninja | 10.0 | 7.0 | 6.0 | 6.9 | 5.8 | 7.2 | 7.0 |",
        "| Normalised mean | 0.75 | n/a | 0.24 | 0.30 | 0.30 | 0.33 | 0.49 |",
    ]
    assert "after 10M steps | PPO | mixreg |" in table
    assert "arXiv 2010.03934" in source


def test_openais_ppo_has_the_normalised_means_of_its_logs():
    for steps, expected in zip(
        openai_ppo.STEPS, ((0.21, 0.31), (0.27, 0.44), (0.35, 0.64)), strict=True
    ):
        scores = [
            measurements.normalised(
                [openai_ppo.mean_return(name, steps, unbounded) for unbounded in (False, True)],
                game.facts("easy").score_range,
            )
            for name, game in GAMES.items()
        ]
        assert np.mean(scores, axis=0) == pytest.approx(expected, abs=0.006)


@pytest.mark.parametrize("counts", [(3, 3, 3, 3), (10, 3, 3, 3), (3, 3, 7, 10)])
def test_every_game_weighs_the_same_in_the_interquartile_mean(counts):
    scores = [np.full(count, score) for count, score in zip(counts, (1, 0.6, 0.2, 0), strict=True)]
    assert statistics.interquartile_mean(scores).value == pytest.approx(0.4)


def test_with_equally_many_seeds_it_is_the_trimmed_mean():
    scores = np.random.default_rng(0).normal(size=(5, 3))
    expected = np.sort(scores.ravel())[3:-3].mean()
    assert statistics.interquartile_mean(list(scores)).value == pytest.approx(expected)


def test_an_ablation_is_fit_for_a_paper(tmp_path, quickly):
    for rate, seed in itertools.product(range(1, 7), range(2)):
        write_run(tmp_path, test=((-3, 5), (0, 9)), entropy_weight=rate, seed=seed)
    for number, path in enumerate(sorted(tmp_path.glob("run*/summary.json"))):
        write_json(path, json.loads(path.read_text()) | {"notes": [f"{number} levels were odd"]})
    assert write_report(tmp_path).read_text().count("levels were odd") == 6
    assert "$-$1.50" in (tmp_path / "report/table.tex").read_text()
    (groups,) = make_groups(read_records(tmp_path)[0])[0].values()
    assert len({style["color"] for style in make_styles(groups).values()}) == 6


def test_adding_a_run_renames_no_other_row(tmp_path, quickly):
    labels = []
    for given in ({"steps": "8M"}, {"steps": "8M", "gamma": 0.9}, {"gamma": 0.9}, {}):
        write_run(tmp_path, method="base", **given)
        assert set(labels) < set(table(tmp_path))
        labels = list(table(tmp_path))
    assert labels == ["base", "base (gamma=0.9)", "base (gamma=0.9, steps=8M)", "base (steps=8M)"]


def test_what_all_rows_share_is_left_out_of_figures_and_of_a_rename(tmp_path, figures):
    for method in ("base", "l2"):
        write_run(tmp_path, method=method, steps=4096)
    assert list(table(tmp_path, renames=["l2=Mine"])) == ["base (steps=4096)", "Mine"]
    assert legend(figures["curves"]) == ["Base", "Mine", "Blind play"]
