"""One table as Markdown, LaTeX or CSV rows. Whatever a label holds, it stays text."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from iape.analysis.statistics import Estimate

# For each column: its heading, and the decimals shown.
COLUMNS = {
    "test_return": ("Test return", 2),
    "validation_return": ("Validation return", 2),
    "train_return": ("Train return", 2),
    "gap": ("Gap", 2),
    "test_success": ("Test success", 2),
    "train_success": ("Train success", 2),
    "new_layout_return": ("Test return, new layouts", 2),
    "train_time_to_reward": ("Time to reward, train", 1),
    "test_time_to_reward": ("Time to reward, test", 1),
    "train_kl": ("KL, train", 3),
    "test_kl": ("KL, test", 3),
    "train_kl_spread": ("KL spread, train", 3),
    "test_kl_spread": ("KL spread, test", 3),
    "test_return_over_base": ("Test return over {baseline}", 2),
    "own_levels": ("Own levels", 2),
    "other_levels": ("Others' levels", 2),
    "test_levels": ("Test levels", 2),
    "test_mean": ("Test, normalised mean", 3),
    "test_iqm": ("Test, interquartile mean", 3),
    "train_mean": ("Train, normalised mean", 3),
    "train_iqm": ("Train, interquartile mean", 3),
}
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
    baseline: str = "base"
    references: Mapping[str, str] | None = None  # For each row, the one that it is compared with.

    @property
    def columns(self) -> list[str]:
        """Those that at least one row could measure."""
        rows = list(self.rows.values())
        return [name for name in rows[0] if any(row[name].seeds for row in rows)]


def markdown(table: Table) -> str:
    headings, *body = _cells(table, markdown_text, " ± ")
    return "\n".join(
        f"| {' | '.join(cells)} |" for cells in (headings, ["---"] * len(headings), *body)
    )


def latex(table: Table) -> str:
    """It needs the booktabs package."""
    headings, *body = (
        " & ".join(cells) + r" \\" for cells in _cells(table, latex_text, r" $\pm$ ")
    )
    opening = r"\begin{tabular}{l" + "r" * (len(table.columns) + 1) + "}"
    lines = [f"% {latex_text(table.title)}", opening, r"\toprule", headings, r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def csv_rows(table: Table) -> list[dict[str, Any]]:
    rows = []
    for label, estimates in table.rows.items():
        row: dict[str, Any] = {table.first_heading.lower(): csv_text(label)}
        for name in table.columns:
            for ending, number in zip(("", "_low", "_high"), estimates[name][:3], strict=True):
                row[name + ending] = "" if math.isnan(number) else f"{number:.6g}"
        row |= {"seeds": _seeds(estimates), "condition": csv_text(table.title)}
        if table.references is not None:
            row["reference"] = csv_text(table.references.get(label, ""))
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


def _cells(table: Table, escape: Any, plus_minus: str) -> list[list[str]]:
    def show(estimate: Estimate, decimals: int, all_seeds: int) -> str:
        if not estimate.seeds:
            return "n/a"
        value, low, high, seeds = estimate
        text = f"{value:z.{decimals}f}"
        if math.isclose(value - low, high - value, abs_tol=1e-9):
            text += f"{plus_minus}{high - value:.{decimals}f}"
        elif not math.isnan(low):
            text += f" ({low:z.{decimals}f} to {high:z.{decimals}f})"
        return text if seeds == all_seeds else f"{text} (n={seeds})"

    columns = table.columns
    headings = (COLUMNS[name][0].format(baseline=table.baseline) for name in columns)
    lines = [[table.first_heading, *headings, "Seeds"]]
    for label, row in table.rows.items():
        cells = (show(row[name], COLUMNS[name][1], _seeds(row)) for name in columns)
        lines.append([escape(label), *cells, str(_seeds(row))])
    return lines
