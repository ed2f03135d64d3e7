"""The figure that opens a report on several games."""

import dataclasses
import textwrap
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from iape.analysis.measurements import normalised
from iape.envs.registry import facts_of
from iape.reporting import comparison, figures, openai_ppo
from iape.reporting.groups import Condition
from iape.reporting.over_games import STATISTICS, OverGames, Row
from iape.reporting.study_figures import TICK_WIDTH, draw_curves, make_styles
from iape.reporting.words import game_name, in_words

COLUMNS, WIDTH, PANEL_HEIGHT, ROW_HEIGHT = 4, 12, 2.3, 0.3
TITLES = {"mean": "Normalised mean", "iqm": "Interquartile mean", "chance": "Chance to beat {}"}


class Published(NamedTuple):
    """OpenAI's PPO on the same games."""

    label: str
    returns: list[float]
    figures: dict[str, float]  # By the statistic's name.
    style: dict[str, Any]


def published(found: OverGames) -> list[Published]:
    if found.conditions[0].mode != "easy" or not found.rows:
        return []
    groups = [group for row in found.drawn for group in row.agent]
    steps = openai_ppo.steps_beside(max(group.traits["steps"] for group in groups))
    games = [facts_of(game.env, game.mode) for game in found.conditions]

    def one(unbounded: bool) -> Published:
        returns = [openai_ppo.mean_return(str(g.game), steps, unbounded) for g in games]
        scores = [normalised([r], g.score_range) for r, g in zip(returns, games, strict=True)]
        levels = "infinite" if unbounded else 200
        return Published(
            f"OpenAI's PPO from pixels, {levels} levels, {EngFormatter(sep='')(steps)} steps",
            returns,
            {name: statistic(scores).value for name, statistic in STATISTICS.items()},
            {"color": figures.SKY if unbounded else figures.INDIGO, "linestyle": ":"},
        )

    return [*map(one, sorted({group.traits["unbounded"] for group in groups}))]


def overview(found: OverGames, blind_returns: Mapping[Condition, float | None]) -> Figure:
    """The table's figures, and under them each game's curves on test levels."""
    rows, others = found.drawn, published(found)
    # Two rows may stand for the same runs, and still need their own lines.
    apart = [
        dataclasses.replace(r.named, traits=r.named.traits | {"row": r.named.label}) for r in rows
    ]
    styles = [style | {"marker": "o", "markersize": 6} for style in make_styles(apart).values()]
    columns = min(COLUMNS, len(found.conditions))
    lines = -(-len(found.conditions) // columns)
    ticks = [textwrap.fill(in_words(row.named), TICK_WIDTH) for row in rows]
    row_height = ROW_HEIGHT * max(tick.count("\n") + 1 for tick in ticks)
    heights = 1 + row_height * len(rows), PANEL_HEIGHT * lines + 0.4
    figure = Figure(figsize=(WIDTH, sum(heights) + 0.4), layout="constrained")
    top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=heights).flat

    reference = [in_words(r.named) for r in found.rows if r.named.label == found.reference]
    names = [*STATISTICS, *["chance"] * bool(reference)]
    for name, panel in zip(names, top.subplots(1, len(names), sharey=True), strict=True):
        _draw_summary(panel, name, rows, styles, others)
        title = textwrap.fill(TITLES[name].format(*reference), TICK_WIDTH)
        panel.set_title(title, parse_math=False)
        panel.set_yticks(range(len(rows)), ticks, parse_math=False)

    for place, game in enumerate(found.conditions):
        panel = figures.tidied(bottom.add_subplot(lines, columns, place + 1))
        curves = [comparison.curve(row.agent[place], "test") for row in rows]
        draw_curves(panel, curves, [style | {"markersize": 2} for style in styles])
        figures.draw_blind(panel, blind_returns[game])
        for other in others:
            panel.axhline(other.returns[place], **other.style)
        panel.set_title(game_name(game.env, game.mode))
        panel.xaxis.set(major_formatter=EngFormatter(sep=""), major_locator=MaxNLocator(5))
    bottom.supxlabel("Environment steps", fontsize="medium")
    bottom.supylabel("Mean return on test levels", fontsize="medium")

    entries = [(in_words(row.named), style) for row, style in zip(rows, styles, strict=True)]
    if any(blind is not None for blind in blind_returns.values()):
        entries.append((figures.BLIND_STYLE["label"], figures.BLIND_STYLE))
    figures.add_legend(figure, entries + [(other.label, other.style) for other in others])
    first = found.conditions[0]
    figure.suptitle(
        f"{len(found.conditions)} games, {first.mode} mode, "
        f"trained on {first.train_levels} levels, played on test levels"
    )
    return figure


def _draw_summary(
    panel: Axes, name: str, rows: list[Row], styles: list[dict[str, Any]], others: list[Published]
) -> None:
    for place, (row, style) in enumerate(zip(rows, styles, strict=True)):
        value, low, high, _ = row.figures[f"test_{name}"]
        bars = np.array([[value - low], [high - value]])
        panel.errorbar([value], [place], xerr=bars, **style)
    if name == "chance":
        panel.axvline(0.5, color=figures.GREY, linewidth=1)
        panel.set_xlim(-0.03, 1.03)
    else:
        for other in others:
            panel.axvline(other.figures[name], **other.style)
    figures.tidied(panel).set_ylim(len(rows) - 0.5, -0.5)
