"""One table as Markdown, LaTeX or CSV rows. Whatever a label holds, it stays text."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from iape.analysis.statistics import Estimate
from iape.errors import choose
from iape.parts.typed import decimals_for

# For each column: its heading, and the fewest decimals shown.
COLUMNS = {
    "test_return": ("Test return", 2),
    "validation_return": ("Validation return", 2),
    "train_return": ("Train return", 2),
    "gap": ("Gap", 2),
    "new_looks_gap": ("Gap from new looks", 2),
    "new_layouts_gap": ("Gap from new layouts", 2),
    "test_success": ("Test success", 2),
    "train_success": ("Train success", 2),
    "new_layout_return": ("Test return, new layouts", 2),
    "train_time_to_reward": ("Time to reward, train, over {baseline}", 1),
    "test_time_to_reward": ("Time to reward, test, over {baseline}", 1),
    "train_kl": ("KL, train, from {infinite}", 3),
    "test_kl": ("KL, test, from {infinite}", 3),
    "train_kl_spread": ("KL spread, train", 3),
    "test_kl_spread": ("KL spread, test", 3),
    "test_return_over_base": ("Test return over {baseline}", 2),
    "probe_train_beliefs": ("Level from belief, train", 2),
    "probe_train_features": ("Level from features, train", 2),
    "probe_test_beliefs": ("Level from belief, test", 2),
    "probe_test_features": ("Level from features, test", 2),
    "own_levels": ("Own levels", 2),
    "other_levels": ("Others' levels", 2),
    "test_levels": ("Test levels", 2),
    "test_mean": ("Test, normalised mean", 3),
    "test_iqm": ("Test, interquartile mean", 3),
    "test_mean_over_base": ("Normalised mean over {baseline}", 3),
    "test_chance": ("Chance to beat {baseline}", 2),
    "train_mean": ("Train, normalised mean", 3),
    "train_iqm": ("Train, interquartile mean", 3),
}
SEEDS = "seeds"
RETURNS = {name for name in COLUMNS if re.search("return|levels|gap", name)}
MORE_DECIMALS, NOTABLE_SHARE = 4, 0.05
LATEX_SPELLINGS = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "{" + character + "}" for character in "[]*"},  # `\\` would take them as options.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


class Table(NamedTuple):
    title: str
    rows: dict[str, dict[str, Estimate]]
    first_heading: str = "Method"
    # The labels of the rows that the others are compared with. Empty if there is no such row.
    baseline: str | None = None
    infinite: str | None = None
    short: Mapping[str, str] = {}  # For a paper: each label without what all rows share.

    @property
    def columns(self) -> list[str]:
        """Those that at least one row could measure."""
        rows = list(self.rows.values())
        return [name for name in rows[0] if any(row[name].seeds for row in rows)]


def markdown(table: Table) -> str:
    return markdown_rows(*_cells(table, [*table.columns, SEEDS], markdown_text, " ± "))


def markdown_rows(headings: Sequence[str], *body: Sequence[str]) -> str:
    return "\n".join(
        f"| {' | '.join(cells)} |" for cells in (headings, ["---"] * len(headings), *body)
    )


def read_columns(typed: Sequence[str]) -> list[str]:
    words = " ".join(typed).replace(",", " ").split()
    return list(dict.fromkeys(choose("--latex-columns", w, (*COLUMNS, SEEDS)) for w in words))


def latex(table: Table, wanted: Sequence[str] = ()) -> str:
    """It needs the booktabs package. A table with none of the wanted figures keeps its own."""
    names = [*table.columns, SEEDS]
    if set(wanted) & set(table.columns):
        names = [name for name in wanted if name in names]
    table = table._replace(rows={table.short.get(k, k): row for k, row in table.rows.items()})
    headings, *body = (
        " & ".join(cells) + r" \\" for cells in _cells(table, names, latex_text, r" $\pm$ ", "$-$")
    )
    opening = r"\begin{tabular}{l" + "r" * len(names) + "}"
    lines = [f"% {latex_text(table.title)}", opening, r"\toprule", headings, r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def csv_rows(table: Table) -> list[dict[str, Any]]:
    rows, columns = [], table.columns
    for label, estimates in table.rows.items():
        row: dict[str, Any] = {table.first_heading.lower(): csv_text(label)}
        for name in columns:
            for ending, number in zip(("", "_low", "_high"), estimates[name][:3], strict=True):
                row[name + ending] = "" if math.isnan(number) else f"{number:.6g}"
        row |= {SEEDS: _seeds(estimates), "condition": csv_text(table.title)}
        if table.baseline is not None:
            row["reference"] = csv_text(table.baseline)
        rows.append(row)
    return rows


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", " ".join(text.split()))


def latex_text(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(LATEX_SPELLINGS))


def csv_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _seeds(estimates: dict[str, Estimate]) -> int:
    return max(estimate.seeds for estimate in estimates.values())


def _decimals(table: Table, column: str) -> int:
    """Rows read apart if they differ by a notable share, or by more than their intervals."""
    least, rows = COLUMNS[column][1], table.rows.values()
    if column in RETURNS:
        least = decimals_for(row[name].value for row in rows for name in RETURNS & row.keys())
    ranked = sorted(row[column] for row in rows if math.isfinite(row[column].value))
    apart = [
        (one.value, other.value)
        for one, other in itertools.pairwise(ranked)
        if one.high < other.low or not math.isclose(one.value, other.value, rel_tol=NOTABLE_SHARE)
    ]
    tried = range(least, least + MORE_DECIMALS + 1)
    alike = [sum(round(a, places) == round(b, places) for a, b in apart) for places in tried]
    return tried[alike.index(min(alike))]


def _cells(
    table: Table, columns: list[str], escape: Any, plus_minus: str, minus: str = "-"
) -> list[list[str]]:
    def show(estimate: Estimate, decimals: int, all_seeds: int) -> str:
        if not estimate.seeds:
            return "n/a"
        value, low, high, seeds = estimate
        text = f"{value:z.{decimals}f}"
        if math.isclose(value - low, high - value, abs_tol=1e-9):
            text += f"{plus_minus}{high - value:.{decimals}f}"
        elif not math.isnan(low):
            text += f" ({low:z.{decimals}f} to {high:z.{decimals}f})"
        text = text.replace("-", minus)
        return text if seeds == all_seeds else f"{text} (n={seeds})"

    def column(name: str) -> list[str]:
        rows = table.rows.values()
        if name == SEEDS:
            return ["Seeds", *(str(_seeds(row)) for row in rows)]
        decimals, heading = _decimals(table, name), COLUMNS[name][0].format(**references)
        return [heading, *(show(row[name], decimals, _seeds(row)) for row in rows)]

    references = {
        "baseline": escape(table.baseline or ""),
        "infinite": escape(table.infinite or ""),
    }
    labels = [table.first_heading, *map(escape, table.rows)]
    return [list(line) for line in zip(labels, *map(column, columns), strict=True)]
