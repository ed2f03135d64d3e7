"""A study's report, from its saved files alone."""

import re
from collections import defaultdict
from pathlib import Path

import filelock
import numpy as np
from matplotlib.figure import Figure

from iape.analysis import comparison, figures, statistics, study_figures
from iape.analysis.comparison import Group
from iape.analysis.measurements import normalised
from iape.analysis.score_ranges import SCORE_RANGES
from iape.errors import RunError
from iape.runs import tables
from iape.runs.files import write_csv, write_text
from iape.runs.records import Condition, read_runs
from iape.runs.tables import Table, markdown_text

INTRODUCTION = (
    "Each figure is taken seed by seed, and shown as the mean over seeds ± its 95% interval "
    "(Student's t). Read the test return first: an agent that learns less also has a smaller gap."
)
DEFINITIONS = {
    "new_layout_return": "A new layout is a test level whose tiles and objects match those of no "
    "listed training level. `infinite` may have met it all the same.",
    "train_time_to_reward": "Time to reward is in steps against `base` of the same seed, on the "
    "levels that both solve. Positive is slower.",
    "train_kl": "KL is from the time-averaged policy of `infinite` of the same seed, in nats. Its "
    "spread is the interquartile range over levels.",
}
BOXES = "Boxes and bars span the quartiles over levels, and whiskers the 5th to 95th percentiles."
OWN_FILES = r"(curves|figure[56]|gap)(-\d+)?\.(png|pdf)|(table|heads|games)\.(csv|tex)"
Conditions = dict[Condition, list[Group]]


def write_report(root: Path) -> Path:
    conditions, left_out = read_runs(root)
    target = root / "report"
    try:
        target.mkdir(exist_ok=True)
        with filelock.FileLock(target / ".lock"):
            Report(target, conditions).write(left_out)
    except OSError as error:
        raise RunError(f"{target} cannot be written to ({error})") from error
    return target / "report.md"


class Report:
    def __init__(self, target: Path, conditions: Conditions) -> None:
        self._target, self._conditions = target, conditions
        self._styles = study_figures.make_styles(
            [g for groups in conditions.values() for g in groups]
        )
        self._blocks = ["# Report"]
        self._tables: dict[str, list[Table]] = {"table": [], "heads": [], "games": []}

    def write(self, left_out: dict[str, str]) -> None:
        conditions = self._conditions
        for path in self._target.iterdir():  # An earlier report's, which this one may not remake.
            if re.fullmatch(OWN_FILES, path.name):
                path.unlink()
        self._blocks.append(INTRODUCTION if conditions else "No run has finished.")
        if len({(key.test_start, key.test_levels) for key in conditions}) > 1:
            self._blocks.append(
                "**These runs have different test levels.** Each set has its own table, and no "
                "figure is compared across them."
            )
        if left_out:
            lines = (f"- {markdown_text(f'{name}: {why}')}" for name, why in left_out.items())
            self._blocks += ["## Left out", "\n".join(lines)]
        self._add_games()
        for number, (condition, groups) in enumerate(conditions.items(), 1):
            self._add_condition(condition, groups, f"-{number}" if len(conditions) > 1 else "")
        self._add_gaps()
        for name, found in self._tables.items():
            if found:
                rows = (row for table in found for row in tables.csv_rows(table))
                write_csv(self._target / f"{name}.csv", rows)
                write_text(self._target / f"{name}.tex", "\n".join(map(tables.latex, found)))
        write_text(self._target / "report.md", "\n\n".join(self._blocks) + "\n")

    def _add_condition(self, condition: Condition, groups: list[Group], ending: str) -> None:
        title = f"{_game(condition)}: {_levels(condition)}"
        table = Table(title, {group.label: comparison.measure(group, groups) for group in groups})
        self._blocks.append(f"## {markdown_text(title)}")
        self._add_table("table", table)
        if notes := _notes(table, groups):
            self._blocks.append("\n".join(f"- {note}" for note in notes))
        curves = study_figures.learning_curves(groups, self._styles)
        self._add_figure(f"curves{ending}", "Learning curves, with 95% bands over seeds.", curves)
        for number, split in ((5, "train"), (6, "test")):
            figure = study_figures.distributions(groups, self._styles, split)
            self._add_figure(
                f"figure{number}{ending}", f"The paper's Figure {number}. {BOXES}", figure
            )
        for group in groups:
            if rows := comparison.measure_heads(group):
                self._blocks.append(f"### The heads of {markdown_text(group.label)}")
                self._add_table("heads", Table(f"{group.label} on {title}", rows, "Player"))
                self._blocks.append(
                    "Returns of each head playing alone. The last row is the policy that the run "
                    "is evaluated with (for `leep`, the link), on all training levels."
                )

    def _add_gaps(self) -> None:
        families: dict[Condition, dict[int, list[Group]]] = defaultdict(dict)
        for condition, groups in self._conditions.items():
            families[condition._replace(train_levels=0)][condition.train_levels] = groups
        if families:
            self._blocks.append("## The gap against the number of training levels")
        for number, (family, by_count) in enumerate(families.items(), 1):
            caption = markdown_text(f"{_game(family)}, {_test_levels(family)}, with 95% intervals.")
            figure = study_figures.gap_against_levels(by_count, self._styles)
            self._add_figure(f"gap-{number}" if len(families) > 1 else "gap", caption, figure)

    def _add_games(self) -> None:
        suites: dict[Condition, dict[str, list[Group]]] = defaultdict(dict)
        for condition, groups in self._conditions.items():
            game = condition.env.removeprefix("procgen:")
            if condition.mode in SCORE_RANGES.get(game, {}):
                suites[condition._replace(env="")][game] = groups  # Procgen's CoinRun sorts last.
        for suite, games in suites.items():
            rows = _over_games(games, suite.mode)
            if len(games) > 1 and rows:
                title = f"{', '.join(games)} ({suite.mode}): {_levels(suite)}"
                self._blocks.append(f"## Over the games {markdown_text(title)}")
                self._add_table("games", Table(title, rows))
                self._blocks.append(
                    "Methods that finished every game, normalised by Procgen's ranges. The 95% "
                    "intervals resample the seeds of each game; they need at least "
                    f"{statistics.MIN_SEEDS} seeds, and are too narrow with fewer than about ten."
                )

    def _add_table(self, name: str, table: Table) -> None:
        self._tables[name].append(table)
        self._blocks.append(tables.markdown(table))

    def _add_figure(self, name: str, caption: str, figure: Figure) -> None:
        figures.save(figure, self._target / name)
        self._blocks += [f"![{name}]({name}.png)", caption]


def _over_games(
    games: dict[str, list[Group]], mode: str
) -> dict[str, dict[str, statistics.Estimate]]:
    scores: dict[str, dict[str, list[np.ndarray]]] = defaultdict(lambda: {"test": [], "train": []})
    for game, groups in games.items():
        for group in groups:
            for split, found in scores[group.label].items():
                found.append(
                    normalised(comparison.mean_returns(group, split), SCORE_RANGES[game][mode])
                )
    kinds = {"mean": statistics.mean_over_games, "iqm": statistics.interquartile_mean}
    return {
        label: {
            f"{split}_{name}": statistics.over_games(found, statistic)
            for split, found in splits.items()
            for name, statistic in kinds.items()
        }
        for label, splits in scores.items()
        if len(splits["test"]) == len(games)
    }


def _notes(table: Table, groups: list[Group]) -> list[str]:
    columns, methods = table.columns, [group.method for group in groups]
    notes = [text for name, text in DEFINITIONS.items() if name in columns]
    if groups[0].usual:
        usual = markdown_text(", ".join(groups[0].usual))
        notes.append(f"Unless a label says otherwise, these differ from the paper's: {usual}.")
    few = [markdown_text(g.label) for g in groups if len(g.records) < statistics.MIN_SEEDS]
    if few:
        notes.append(
            f"Too few seeds for an interval, which needs {statistics.MIN_SEEDS}: {', '.join(few)}."
        )
    if "base" not in methods:
        notes.append(
            "Time to reward is left out, because no run of `base` is here to compare with."
        )
    elif "test_success" not in columns:
        notes.append(
            "Success and time to reward are left out: this environment defines no success."
        )
    if "infinite" not in methods:
        notes.append("KL is left out, because no run of `infinite` is here to compare with.")
    for method in ("base", "infinite"):
        for group in groups if methods.count(method) > 1 else []:
            reference = comparison.reference_for(group, groups, method)
            if reference and group.method != method:
                notes.append(markdown_text(f"{group.label} is compared with {reference.label}."))
    return notes


def _game(condition: Condition) -> str:
    if condition.env == "bandit":
        return (
            f"bandit ({condition.bandit_actions} arms, {condition.bandit_horizon} plays, paying "
            f"{condition.bandit_p_best} and {condition.bandit_p_other})"
        )
    return (
        condition.env if condition.env.startswith("gym:") else f"{condition.env} ({condition.mode})"
    )


def _levels(condition: Condition) -> str:
    train = f"{condition.train_levels} training levels from {condition.train_start}"
    return f"{train}, {_test_levels(condition)}"


def _test_levels(condition: Condition) -> str:
    return f"{condition.test_levels} test levels from {condition.test_start}"
