"""A study's figures. A method has one colour everywhere; its variants differ in line and mark."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from iape.analysis import comparison
from iape.analysis.comparison import SPLITS, Group
from iape.analysis.figures import GREY, METHOD_COLOURS, label_steps, panels
from iape.analysis.statistics import Estimate, over_seeds

LINES = ("-", "--", ":", "-.")
MARKS = "os^Dv<>P"
SPLIT_NAMES = {"train": "Training levels", "test": "Test levels"}
Styles = Mapping[str, dict[str, Any]]


def make_styles(groups: list[Group]) -> Styles:
    """By label."""
    styles: dict[str, dict[str, Any]] = {}
    variants: dict[str, int] = defaultdict(int)
    for group in groups:
        if group.label not in styles:
            styles[group.label] = {
                "color": METHOD_COLOURS.get(group.method, GREY),
                "linestyle": LINES[variants[group.method] % len(LINES)],
                "marker": MARKS[len(styles) % len(MARKS)],
                "markersize": 4,
            }
            variants[group.method] += 1
    return styles


def learning_curves(groups: list[Group], styles: Styles) -> Figure:
    figure, axes = panels(2, sharey=True)
    for panel, split in zip(axes, SPLITS, strict=True):
        for group in groups:
            points = defaultdict(list)
            for row in (row for record in group.records.values() for row in record.curve):
                points[row["step"]].append(row[f"{split}_return"])
            steps, style = sorted(points), styles[group.label]
            means, lows, highs = _columns([over_seeds(points[step]) for step in steps])
            panel.plot(steps, means, **style)
            panel.fill_between(steps, lows, highs, color=style["color"], alpha=0.08, linewidth=0)
        label_steps(panel)
        panel.set(title=SPLIT_NAMES[split], ylabel="Mean return")
    return _with_legend(figure, groups, styles)


def distributions(groups: list[Group], styles: Styles, split: str) -> Figure:
    """The paper's Figure 5 (train) or 6 (test): the levels of all seeds, pooled."""
    figure, (times, divergences, policies) = panels(3, width_ratios=(2, 2, 4))
    figure.suptitle(SPLIT_NAMES[split])
    _boxes(times, groups, styles, [comparison.time_differences(g, groups, split) for g in groups])
    times.set(title="a) Time to reward, less base's", xlabel="Steps (positive is slower)")
    times.axvline(0, color=GREY, linewidth=1)
    _boxes(divergences, groups, styles, [comparison.divergences(g, groups, split) for g in groups])
    divergences.set(title="b) KL to infinite", xlabel="KL(infinite || agent), nats")
    divergences.tick_params(labelleft=False)
    for offset, group in zip(np.linspace(-0.4, 0.4, len(groups) + 2)[1:], groups, strict=False):
        rows = [row for record in group.records.values() for row in record.policies[split].values()]
        low, middle, high = np.percentile(rows, (25, 50, 75), axis=0)
        style = {**styles[group.label], "linestyle": "none", "elinewidth": 1}
        policies.errorbar(
            np.arange(len(low)) + offset, middle, (middle - low, high - middle), **style
        )
    policies.set(title="c) Time-averaged policy", xlabel="Action", ylabel="Probability")
    policies.xaxis.set_major_locator(MaxNLocator(16, integer=True))
    return _with_legend(figure, groups, styles)


def gap_against_levels(by_count: Mapping[int, list[Group]], styles: Styles) -> Figure:
    """With the test return beside it, since an agent that learns nothing has no gap."""
    figure, (gaps, tests) = panels(2)
    everyone = [group for groups in by_count.values() for group in groups]
    labels = list(dict.fromkeys(group.label for group in everyone))
    for shift, label in zip(np.geomspace(0.92, 1.08, len(labels) + 2)[1:], labels, strict=False):
        found = {n: g for n in sorted(by_count) for g in by_count[n] if g.label == label}
        returns = [over_seeds(comparison.mean_returns(group, "test")) for group in found.values()]
        for panel, estimates in ((gaps, [*map(comparison.gap, found.values())]), (tests, returns)):
            means, lows, highs = _columns(estimates)
            counts = shift * np.array(list(found))
            panel.errorbar(counts, means, (means - lows, highs - means), **styles[label])
    for panel, name in ((gaps, "Gap (train return less test return)"), (tests, "Test return")):
        panel.set(xscale="log", xlabel="Number of training levels", ylabel=name)
        panel.set_xticks(list(by_count), [str(count) for count in by_count])
        panel.minorticks_off()
    gaps.axhline(0, color=GREY, linewidth=1)
    return _with_legend(figure, everyone, styles)


def _boxes(panel: Axes, groups: list[Group], styles: Styles, seeds: list[list[np.ndarray]]) -> None:
    """The quartiles, with whiskers at the 5th and 95th percentiles."""
    pooled = [np.concatenate([[], *values]) for values in seeds]
    for place, (group, values) in enumerate(zip(groups, pooled, strict=True)):
        if len(values):
            line = {"color": styles[group.label]["color"], "linewidth": 1.5}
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
        range(len(groups)), [g.label.replace(" (", "\n(") for g in groups], parse_math=False
    )
    panel.tick_params(axis="y", labelsize=8)
    panel.set_ylim(len(groups) - 0.5, -0.5)


def _columns(estimates: list[Estimate]) -> np.ndarray:
    return np.array([estimate[:3] for estimate in estimates]).reshape(-1, 3).T


def _with_legend(figure: Figure, groups: list[Group], styles: Styles) -> Figure:
    labels = list(dict.fromkeys(group.label for group in groups))
    handles = [Line2D([], [], **styles[label]) for label in labels]
    columns = max(1, min(4, 110 // max(map(len, labels))))
    legend = figure.legend(
        handles, labels, loc="outside lower center", ncols=columns, frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure
