"""A study's figures. A method has one colour everywhere; its variants differ in line and mark."""

import textwrap
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from iape.analysis.statistics import Estimate, over_seeds
from iape.reporting import comparison
from iape.reporting.figures import (
    BLIND_STYLE,
    GREY,
    METHOD_COLOURS,
    SPLIT_NAMES,
    draw_blind,
    label_steps,
    panels,
)
from iape.reporting.groups import Group, labelled

LINES = ("-", "--", ":", "-.")
MARKS = "os^Dv<>P"
TICK_WIDTH, LEGEND_CHARACTERS_AN_INCH = 32, 11
Styles = Mapping[str, dict[str, Any]]


def make_styles(groups: list[Group]) -> Styles:
    """By each group's key, so that an agent looks the same in every figure."""
    styles: dict[str, dict[str, Any]] = {}
    variants: dict[str, int] = defaultdict(int)
    for group in groups:
        if group.key not in styles:
            styles[group.key] = {
                "color": METHOD_COLOURS.get(group.method, GREY),
                "linestyle": LINES[variants[group.method] % len(LINES)],
                "marker": MARKS[len(styles) % len(MARKS)],
                "markersize": 4,
            }
            variants[group.method] += 1
    return styles


def learning_curves(groups: list[Group], styles: Styles, blind_return: float | None) -> Figure:
    played = {split for g in groups for record in g.records.values() for split in record.played}
    splits = [split for split in SPLIT_NAMES if split in played]
    figure, axes = panels(len(splits), sharey=True)
    for panel, split in zip(axes, splits, strict=True):
        for group in groups:
            points = defaultdict(list)
            for row in (row for record in group.records.values() for row in record.curve):
                if f"{split}_return" in row:
                    points[row["step"]].append(row[f"{split}_return"])
            steps, style = sorted(points), styles[group.key]
            means, lows, highs = _columns([over_seeds(points[step]) for step in steps])
            panel.plot(steps, means, **style)
            panel.fill_between(steps, lows, highs, color=style["color"], alpha=0.08, linewidth=0)
        draw_blind(panel, blind_return)
        label_steps(panel)
        panel.set(title=SPLIT_NAMES[split], ylabel="Mean return")
    return _with_legend(figure, groups, styles, blind_return)


def distributions(groups: list[Group], styles: Styles, split: str, baseline: str) -> Figure:
    """The paper's Figure 5 (train) or 6 (test): the levels of all seeds, pooled."""
    figure, (times, divergences, policies) = panels(3, width_ratios=(2, 2, 4))
    figure.suptitle(SPLIT_NAMES[split])
    pairs = [(group, comparison.references(group, groups, baseline)) for group in groups]
    _boxes(times, groups, styles, [comparison.time_differences(*pair, split) for pair in pairs])
    times.set(title=f"a) Time to reward, less {baseline}'s", xlabel="Steps (positive is slower)")
    times.axvline(0, color=GREY, linewidth=1)
    _boxes(divergences, groups, styles, [comparison.divergences(*pair, split) for pair in pairs])
    divergences.set(title="b) KL to infinite", xlabel="KL(infinite || agent), nats")
    divergences.tick_params(labelleft=False)
    for offset, group in zip(np.linspace(-0.4, 0.4, len(groups) + 2)[1:], groups, strict=False):
        rows = [row for record in group.records.values() for row in record.policies[split].values()]
        low, middle, high = np.percentile(rows, (25, 50, 75), axis=0)
        style = {**styles[group.key], "linestyle": "none", "elinewidth": 1}
        policies.errorbar(
            np.arange(len(low)) + offset, middle, (middle - low, high - middle), **style
        )
    policies.set(title="c) Time-averaged policy", xlabel="Action", ylabel="Probability")
    policies.xaxis.set_major_locator(MaxNLocator(16, integer=True))
    return _with_legend(figure, groups, styles)


def gap_against_levels(
    by_count: Mapping[int, list[Group]], styles: Styles, blind_return: float | None
) -> Figure:
    """With the test return beside it, since an agent that learns nothing has no gap."""
    figure, (gaps, tests) = panels(2)
    everyone = labelled([group for groups in by_count.values() for group in groups])
    keys = list(dict.fromkeys(group.key for group in everyone))
    for shift, key in zip(np.geomspace(0.92, 1.08, len(keys) + 2)[1:], keys, strict=False):
        found = {n: g for n in sorted(by_count) for g in by_count[n] if g.key == key}
        returns = [over_seeds(comparison.mean_returns(group, "test")) for group in found.values()]
        for panel, estimates in ((gaps, [*map(comparison.gap, found.values())]), (tests, returns)):
            means, lows, highs = _columns(estimates)
            counts = shift * np.array(list(found))
            panel.errorbar(counts, means, (means - lows, highs - means), **styles[key])
    for panel, name in ((gaps, "Gap (train return less test return)"), (tests, "Test return")):
        panel.set(xscale="log", xlabel="Number of training levels", ylabel=name)
        panel.set_xticks(list(by_count), [str(count) for count in by_count])
        panel.minorticks_off()
    gaps.axhline(0, color=GREY, linewidth=1)
    draw_blind(tests, blind_return)
    return _with_legend(figure, everyone, styles, blind_return)


def _boxes(panel: Axes, groups: list[Group], styles: Styles, seeds: list[list[np.ndarray]]) -> None:
    """The quartiles, with whiskers at the 5th and 95th percentiles."""
    pooled = [np.concatenate([[], *values]) for values in seeds]
    for place, (group, values) in enumerate(zip(groups, pooled, strict=True)):
        if len(values):
            line = {"color": styles[group.key]["color"], "linewidth": 1.5}
            parts: dict[str, Any] = {
                f"{part}props": line for part in ("box", "whisker", "cap", "median")
            }
            panel.boxplot(
                values,
                positions=[place],
                widths=0.6,
                whis=(5, 95),
                showfliers=False,
                orientation="horizontal",
                **parts,
            )
    if not any(map(len, pooled)):
        panel.text(0.5, 0.5, "Not measured: see the report", ha="center", transform=panel.transAxes)
    panel.set_yticks(
        range(len(groups)), [textwrap.fill(g.label, TICK_WIDTH) for g in groups], parse_math=False
    )
    panel.tick_params(axis="y", labelsize=8)
    panel.set_ylim(len(groups) - 0.5, -0.5)


def _columns(estimates: list[Estimate]) -> np.ndarray:
    return np.array([estimate[:3] for estimate in estimates]).reshape(-1, 3).T


def _with_legend(
    figure: Figure, groups: list[Group], styles: Styles, blind_return: float | None = None
) -> Figure:
    entries = {group.label: styles[group.key] for group in groups}
    if blind_return is not None:
        entries[BLIND_STYLE["label"]] = BLIND_STYLE
    handles = [Line2D([], [], **style) for style in entries.values()]
    room = int(figure.get_figwidth() * LEGEND_CHARACTERS_AN_INCH)
    labels = [textwrap.fill(label, room) for label in entries]
    columns = max(1, min(4, room // (max(map(len, labels)) + 6)))
    lines = sum(label.count("\n") + 1 for label in labels) / columns
    figure.set_figheight(figure.get_figheight() + 0.2 * lines)
    legend = figure.legend(
        handles, labels, loc="outside lower center", ncols=columns, frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure
