"""What all figures share, and the curve of a single run."""

import io
import textwrap
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from iape.storage.files import replacing

# Okabe and Ito's colours, which colour-blind readers can tell apart, and two of Paul Tol's.
BLACK, ORANGE, SKY, GREEN = "#000000", "#E69F00", "#56B4E9", "#009E73"
BLUE, VERMILION, PURPLE, GREY = "#0072B2", "#D55E00", "#CC79A7", "#888888"
WINE, INDIGO = "#882255", "#332288"
METHOD_COLOURS = {
    "base": BLACK,
    "l2": ORANGE,
    "l2-cutout": SKY,
    "iape": VERMILION,
    "ensemble": PURPLE,
    "infinite": GREEN,
    "ppo": BLUE,
    "novelty": INDIGO,
    "curious": WINE,
}
TRUE_TYPE = 42  # Publishers refuse the default, Type 3.
SPLIT_NAMES = {"train": "Training levels", "validation": "Validation levels", "test": "Test levels"}
LEGEND_CHARACTERS_AN_INCH = 11
BLIND_STYLE: dict[str, Any] = {
    "label": "Blind play",
    "color": GREY,
    "linestyle": (0, (6, 3)),
    "linewidth": 1,
}


def panels(columns: int, rows: int = 1, **options: Any) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(max(4.4 * columns, 6), 3.9 * rows), layout="constrained")
    return figure, [*map(tidied, figure.subplots(rows, columns, squeeze=False, **options).flat)]


def tidied(panel: Axes) -> Axes:
    panel.spines[["top", "right"]].set_visible(False)
    panel.grid(alpha=0.2)
    return panel


def label_steps(panel: Axes) -> None:
    panel.set_xlabel("Environment steps")
    panel.xaxis.set_major_formatter(EngFormatter(sep=""))


def save(figure: Figure, *stems: Path) -> None:
    for ending in ("png", "pdf"):
        drawn = io.BytesIO()
        with rc_context({"pdf.fonttype": TRUE_TYPE}):
            figure.savefig(drawn, format=ending, dpi=130)
        for stem in stems:
            with replacing(Path(f"{stem}.{ending}")) as file:
                file.write(drawn.getvalue())


def draw_blind(panel: Axes, blind_return: float | None, **style: Any) -> None:
    if blind_return is not None:
        panel.axhline(blind_return, **BLIND_STYLE | style)


def add_legend(figure: Figure, entries: list[tuple[str, dict[str, Any]]]) -> None:
    """Under the panels. Each entry is a label and its line's style."""
    handles = [Line2D([], [], **style) for _, style in entries]
    room = int(figure.get_figwidth() * LEGEND_CHARACTERS_AN_INCH)
    labels = [textwrap.fill(label, room) for label, _ in entries]
    columns = max(1, min(4, room // (max(map(len, labels)) + 6)))
    lines = sum(label.count("\n") + 1 for label in labels) / columns
    figure.set_figheight(figure.get_figheight() + 0.2 * lines)
    legend = figure.legend(
        handles, labels, loc="outside lower center", ncols=columns, frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def draw_run_curve(
    rows: list[dict[str, Any]],
    path: Path,
    blind_return: float | None,
    summary: dict[str, Any],
    levels: int,
) -> None:
    """The curves are on the first `levels` of each split, and the stars are the summary's."""
    figure, (panel,) = panels(1)
    lines: dict[str, dict[str, Any]] = {
        "episode_return": {"label": "While training", "color": GREY, "alpha": 0.6, "linewidth": 1},
        "train_return": {"label": SPLIT_NAMES["train"], "color": BLUE, "marker": "o"},
        "validation_return": {"label": SPLIT_NAMES["validation"], "color": GREEN, "marker": "^"},
        "test_return": {"label": SPLIT_NAMES["test"], "color": VERMILION, "marker": "s"},
    }
    for name, style in lines.items():
        if known := [row for row in rows if name in row]:
            panel.plot([row["step"] for row in known], [row[name] for row in known], **style)
        if final := summary.get(name.removesuffix("_return")):
            star = {"color": style["color"], "marker": "*", "markersize": 13, "zorder": 3}
            panel.plot(summary["steps"], final["mean_return"], **star, markeredgecolor="white")
    panel.set_title(
        f"Curves: up to {levels} levels of each split. Stars: all levels", size="medium"
    )
    draw_blind(panel, blind_return, label="Blind play on the test levels")
    label_steps(panel)
    panel.set_ylabel("Mean return")
    if panel.lines:
        panel.legend(frameon=False)
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=130)
