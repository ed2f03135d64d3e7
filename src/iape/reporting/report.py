"""A study's report, from its saved files alone."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from iape.config.presets import METHODS
from iape.environment import Levels
from iape.envs.registry import ENV, blind_return_of, facts_of
from iape.errors import choose, warn
from iape.parts.typed import flag
from iape.reporting import comparison, figures, study_figures, tables
from iape.reporting.exports import write_exports
from iape.reporting.figures import SPLIT_NAMES
from iape.reporting.groups import Condition, Conditions, Group, make_groups
from iape.reporting.notes import choice_notes, over_games_notes, table_notes
from iape.reporting.over_games import over_games
from iape.reporting.overview import overview, published
from iape.reporting.published import SOURCE, beside_published
from iape.reporting.records import read_records
from iape.reporting.renaming import renamed
from iape.reporting.sweeps import Sweep, chosen, find_sweeps
from iape.reporting.tables import Table, markdown_text
from iape.reporting.words import game_name
from iape.storage.files import safe_name, write_csv, write_text, writing
from iape.storage.locks import locked

INTRODUCTION = (
    "Each figure is taken seed by seed, and shown as the mean over seeds ± its 95% interval "
    "(Student's t). Read the test return first: an agent that learns less also has a smaller gap."
)
BOXES = "Boxes and bars span the quartiles over levels, and whiskers the 5th to 95th percentiles."
CURVES = (
    "Learning curves, on the first --curve-levels levels of each split, so they need not end at "
    "the table's returns. Bands, or bars for the last point, are 95% intervals over seeds."
)
OVERVIEW = f"At the top, the table's figures for the test levels. {CURVES}"
REPORT, LONGEST_NAME = "report.md", 60
OWN_FILES = r"(curves|figure[56]|gap|sweep-.*)(-\d+)?\.(png|pdf)"
OWN_FILES += r"|(best|table|heads|games|runs|curves)\.(csv|tex)"


def write_report(
    root: Path,
    reference: str = "base",
    renames: Sequence[str] = (),
    latex_columns: Sequence[str] = (),
) -> Path:
    baseline = choose("--reference", reference, METHODS)
    columns = tables.read_columns(latex_columns)
    records, left_out = read_records(root)
    conditions, repeats = make_groups(records)
    conditions, target = renamed(conditions, renames), root / "report"
    with locked(target, wait=True), writing(target):
        Report(target, conditions, baseline).write(left_out | repeats, columns)
    return target / REPORT


class Report:
    def __init__(self, target: Path, conditions: Conditions, baseline: str) -> None:
        self._target, self._conditions, self._baseline = target, conditions, baseline
        self._groups = [group for groups in conditions.values() for group in groups]
        self._styles = study_figures.make_styles(self._groups)
        self._blocks = ["# Report"]
        self._tables: dict[str, list[Table]] = defaultdict(list)
        self._sweeps = {condition: find_sweeps(groups) for condition, groups in conditions.items()}

    def write(self, left_out: dict[str, str], latex_columns: list[str]) -> None:
        conditions = self._conditions
        _remove_report(self._target)
        self._blocks.append(INTRODUCTION if conditions else "No run has finished.")
        if len({(key.test_start, key.test_levels) for key in conditions}) > 1:
            self._blocks.append(
                "**These runs have different test levels.** Each set has its own table, and no "
                "figure is compared across them."
            )
        self._add_games()
        if beside := beside_published(conditions):
            self._blocks += ["## Beside published methods", *beside, SOURCE]
        for condition, sweeps in self._sweeps.items():
            self._add_choice(condition, sweeps)
        if left_out:
            lines = (f"- {markdown_text(f'{name}: {why}')}" for name, why in left_out.items())
            self._blocks += ["## Left out", "\n".join(lines)]
        for condition, groups in conditions.items():
            self._add_condition(condition, groups)
        self._add_gaps()
        self._write_tables(latex_columns)
        write_exports(self._target, self._groups)
        write_text(self._target / REPORT, "\n\n".join(self._blocks) + "\n")

    def _write_tables(self, latex_columns: list[str]) -> None:
        measured = {tables.SEEDS}
        for name, found in self._tables.items():
            write_csv(self._target / f"{name}.csv", (r for t in found for r in tables.csv_rows(t)))
            text = "\n".join(tables.latex(table, latex_columns) for table in found)
            write_text(self._target / f"{name}.tex", text)
            measured.update(*(table.columns for table in found))
        if missing := [name for name in latex_columns if name not in measured]:
            warn(f"--latex-columns: these runs did not measure {', '.join(missing)}")

    def _add_choice(self, condition: Condition, sweeps: list[Sweep]) -> None:
        if best := chosen(sweeps):
            table = self._compare(condition, best)
            self._blocks.append(f"## Chosen on validation levels: {markdown_text(table.title)}")
            self._add_table("best", table)
            self._add_notes(choice_notes(sweeps, _blind(condition)))

    def _compare(self, condition: Condition, groups: list[Group]) -> Table:
        others = comparison.references(groups, self._baseline)
        rows = {group.label: comparison.measure(group, others) for group in groups}
        baseline, infinite = (group.label if group else "" for group in others)
        title = f"{_game(condition)}: {_levels(condition)}"
        short = {group.label: group.short_label for group in groups}
        return Table(title, rows, baseline=baseline, infinite=infinite, short=short)

    def _add_condition(self, condition: Condition, groups: list[Group]) -> None:
        def add(name: str, caption: str, figure: Figure, *about: str) -> None:
            about = (f"trained on {condition.train_levels} levels", *about)
            self._add_game_figure(condition, self._conditions, name, caption, figure, *about)

        table = self._compare(condition, groups)
        title, blind, sweeps = table.title, _blind(condition), self._sweeps[condition]
        self._blocks.append(f"## {markdown_text(title)}")
        self._add_table("table", table)
        self._add_notes(table_notes(table, groups, self._baseline, blind))
        for name in dict.fromkeys(name for sweep in sweeps for name in sweep.names):
            if lines := [line for sweep in sweeps for line in sweep.lines(name)]:
                figure = study_figures.return_against(name, lines, self._styles, blind)
                caption = markdown_text(f"The return against {flag(name)}, with 95% intervals.")
                add(safe_name(f"sweep-{flag(name)[2:]}"), caption, figure)
        groups = chosen(sweeps) or groups  # The rest would only crowd the figures.
        on_curves = _blind_on_curves(condition, groups)
        curves = study_figures.learning_curves(groups, self._styles, on_curves)
        add("curves", CURVES, curves)
        for number, split in ((5, "train"), (6, "test")):
            figure = study_figures.distributions(groups, self._styles, split, self._baseline)
            caption = f"The paper's Figure {number}. {BOXES}"
            add(f"figure{number}", caption, figure, f"played on {SPLIT_NAMES[split].lower()}")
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
        families = {family: by_count for family, by_count in families.items() if len(by_count) > 1}
        if families:
            self._blocks.append("## The gap against the number of training levels")
        for family, by_count in families.items():
            caption = markdown_text(f"{_game(family)}, {_test_levels(family)}, with 95% intervals.")
            figure = study_figures.gap_against_levels(by_count, self._styles, _blind(family))
            self._add_game_figure(family, families, "gap", caption, figure)

    def _add_games(self) -> None:
        every = over_games(self._sweeps, self._baseline)
        for number, found in enumerate(every, 1):
            games = found.conditions
            title = f"{', '.join(g.env for g in games)} ({games[0].mode}): {_levels(games[0])}"
            self._blocks.append(f"## Over the games {markdown_text(title)}")
            if found.rows:
                rows = {row.named.label: row.figures for row in found.rows}
                short = {row.named.label: row.named.short_label for row in found.rows}
                self._add_table("games", Table(title, rows, baseline=found.reference, short=short))
                blind = {
                    game: _blind_on_curves(game, [row.agent[place] for row in found.drawn])
                    for place, game in enumerate(games)
                }
                name = f"games-{number}" if len(every) > 1 else "games"
                self._add_figure(OVERVIEW, overview(found, blind), name)
            self._add_notes(over_games_notes(found, self._baseline, published(found)))

    def _add_notes(self, notes: list[str]) -> None:
        self._blocks.append("\n".join(f"- {note}" for note in notes))

    def _add_table(self, name: str, table: Table) -> None:
        self._tables[name].append(table)
        self._blocks.append(tables.markdown(table))

    def _add_game_figure(
        self,
        condition: Condition,
        among: Iterable[Condition],
        name: str,
        caption: str,
        figure: Figure,
        *about: str,
    ) -> None:
        """Its title and its file name the game. Several of one game are numbered."""
        env, mode, game = condition.env, condition.mode, _file_name(condition)
        words = [game_name(env, mode), *[f"{mode} mode"] * bool(facts_of(env, mode).game), *about]
        figure.suptitle(", ".join(words), parse_math=False)
        alike = [other for other in among if _file_name(other) == game]
        name += f"-{alike.index(condition) + 1}" * (len(alike) > 1)
        is_lone = all(other.env == env for other in self._conditions)
        self._add_figure(caption, figure, f"{game}-{name}", *[name] * is_lone)

    def _add_figure(self, caption: str, figure: Figure, *names: str) -> None:
        figures.save(figure, *(self._target / name for name in names))
        self._blocks += [f"![{names[0]}]({names[0]}.png)", caption]


def _remove_report(folder: Path) -> None:
    """An earlier report's files, which this one may not remake. A user's own files stay."""
    text = (folder / REPORT).read_text("utf-8", "replace") if (folder / REPORT).exists() else ""
    shown = re.findall(r"^!\[(.+)\]\(\1\.png\)$", text, re.MULTILINE)
    for path in folder.iterdir():
        is_ours = path.stem in shown and path.suffix in (".png", ".pdf")
        if is_ours or re.fullmatch(OWN_FILES, path.name):
            path.unlink()


def _file_name(condition: Condition) -> str:
    return safe_name(condition.env).lower()[-LONGEST_NAME:].strip("-.")


def _blind(condition: Condition, first: int | None = None) -> float | None:
    """On the test levels, or on the first of them."""
    levels = Levels(condition.test_start, condition.test_levels).numbers()[:first]
    names = (word.removeprefix("env.").partition("=")[0] for word in condition.env_options)
    return blind_return_of(condition.env, condition.mode, dict.fromkeys(names, True), levels)


def _blind_on_curves(condition: Condition, groups: list[Group]) -> float | None:
    first, *others = {run.settings.curve_levels for g in groups for run in g.records.values()}
    return None if others else _blind(condition, first)


def _game(condition: Condition) -> str:
    entry = ENV.built_in(condition.env)
    names = entry.setting_names.items() if entry else ()
    details = [
        condition.mode if name == "mode" else f"{option}={getattr(condition, name)}"
        for option, name in names
        if name in Condition._fields
    ]
    details += condition.env_options
    details += [f"source {condition.env_sha256}"] if condition.env_sha256 else []
    details += [f"version {condition.env_version}"] if condition.env_version != "1" else []
    return f"{condition.env} ({', '.join(details)})" if details else condition.env


def _levels(condition: Condition) -> str:
    train = f"{condition.train_levels} training levels from {condition.train_start}"
    return f"{train}, {_test_levels(condition)}"


def _test_levels(condition: Condition) -> str:
    return f"{condition.test_levels} test levels from {condition.test_start}"
