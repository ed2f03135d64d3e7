"""A study's figures. A method has one colour everywhere, and its variants take those left over."""

import dataclasses
import itertools
import textwrap
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from iape.analysis.statistics import Estimate, over_seeds
from iape.reporting import comparison
from iape.reporting.figures import (
    BLIND_STYLE,
    GREY,
    METHOD_COLOURS,
    SPLIT_NAMES,
    add_legend,
    draw_blind,
    label_steps,
    panels,
)
from iape.reporting.groups import Group, labelled, spell
from iape.reporting.words import METHOD_NAMES, action_names, in_words, setting_name

LINES = ("-", "--", ":", "-.")
MARKS = "os^Dv<>P"
TICK_WIDTH = 32
TICK_LINE_INCHES, AROUND_PANEL_INCHES = 0.15, 2
MAX_BANDS = 3  # More would hide the curves.
Styles = Mapping[str, dict[str, Any]]


def make_styles(groups: list[Group]) -> Styles:
    """By each group's key, so that an agent looks the same in every figure."""
    styles: dict[str, dict[str, Any]] = {}
    variants: dict[str, int] = defaultdict(int)
    taken = {METHOD_COLOURS.get(group.method) for group in groups}
    spare = [colour for colour in reversed(METHOD_COLOURS.values()) if colour not in taken]
    for group in {group.key: group for group in groups}.values():
        is_variant = variants[group.method] and spare
        styles[group.key] = {
            "color": spare.pop() if is_variant else METHOD_COLOURS.get(group.method, GREY),
            "linestyle": LINES[variants[group.method] % len(LINES)],
            "marker": MARKS[len(styles) % len(MARKS)],
            "markersize": 4,
        }
        variants[group.method] += 1
    return styles


def learning_curves(groups: list[Group], styles: Styles, blind_return: float | None) -> Figure:
    splits = _splits(groups)
    figure, axes = panels(len(splits), sharey=True)
    for panel, split in zip(axes, splits, strict=True):
        curves = [comparison.curve(group, split) for group in groups]
        draw_curves(panel, curves, [styles[group.key] for group in groups])
        draw_blind(panel, blind_return if split == "test" else None)
        label_steps(panel)
        panel.set(title=SPLIT_NAMES[split], ylabel="Mean return")
    return _with_legend(figure, groups, styles, blind_return)


def draw_curves(
    panel: Axes, curves: list[dict[int, Estimate]], styles: list[dict[str, Any]]
) -> None:
    for place, (curve, style) in enumerate(zip(curves, styles, strict=True), 1):
        steps, estimates = list(curve), list(curve.values())
        means, lows, highs = _columns(estimates)
        panel.plot(steps, means, **style)
        if len(curves) <= MAX_BANDS:
            panel.fill_between(steps, lows, highs, color=style["color"], alpha=0.12, lw=0)
        elif steps and not np.isnan(lows[-1]):
            beside = steps[-1] * (1.02 + 0.15 * place / len(curves))
            _with_bars(panel, [beside], estimates[-1:], style)


def distributions(groups: list[Group], styles: Styles, split: str, baseline: str) -> Figure:
    """The paper's Figure 5 (train) or 6 (test): the levels of all seeds, pooled."""
    others = comparison.references(groups, baseline)
    pairs = [(group, others) for group in groups]
    measures = {
        ("Time to reward", f"Steps more than {METHOD_NAMES[baseline]}"): [
            comparison.time_differences(*pair, split) for pair in pairs
        ],
        ("Distance from infinite levels' policy", "KL(infinite || agent), nats"): [
            comparison.divergences(*pair, split) for pair in pairs
        ],
    }
    pooled = {key: [np.concatenate([[], *own]) for own in seeds] for key, seeds in measures.items()}
    pooled = {key: values for key, values in pooled.items() if any(map(len, values))}
    figure, (*boxes, policies) = panels(len(pooled) + 1, width_ratios=[1] * len(pooled) + [1.6])
    row_inches = TICK_LINE_INCHES * max(_tick(group).count("\n") + 1 for group in groups)
    figure.set_figheight(
        max(figure.get_figheight(), AROUND_PANEL_INCHES + row_inches * len(groups))
    )
    for panel, ((title, unit), values) in zip(boxes, pooled.items(), strict=True):
        _boxes(panel, groups, styles, values)
        panel.set(title=title, xlabel=unit)
        panel.axvline(0, color=GREY, linewidth=1)
        panel.tick_params(labelleft=panel is boxes[0])
    _policies(policies, groups, styles, split)
    return _with_legend(figure, groups, styles)


def _policies(panel: Axes, groups: list[Group], styles: Styles, split: str) -> None:
    """Rows with different sets of actions meet at the actions' names."""
    named = [action_names(group.first.settings) for group in groups]
    ticks = list(dict.fromkeys(itertools.chain(*sorted(filter(None, named), key=len)[::-1])))
    offsets = np.linspace(-0.4, 0.4, len(groups) + 2)[1:-1]
    for offset, group, names in zip(offsets, groups, named, strict=True):
        rows = [row for record in group.records.values() for row in record.policies[split].values()]
        low, middle, high = np.percentile(rows, (25, 50, 75), axis=0)
        places = np.array([*map(ticks.index, names)] if names else range(len(low)))
        style = {**styles[group.key], "linestyle": "none", "elinewidth": 1}
        panel.errorbar(places + offset, middle, (middle - low, high - middle), **style)
    panel.set(title="Time-averaged policy", xlabel="Action", ylabel="Probability")
    if ticks:
        panel.set_xticks(range(len(ticks)), ticks, rotation=45, ha="right", rotation_mode="anchor")
    else:
        panel.xaxis.set_major_locator(MaxNLocator(16, integer=True))


def gap_against_levels(
    by_count: Mapping[int, list[Group]], styles: Styles, blind_return: float | None
) -> Figure:
    """With the test return beside it, since an agent that learns nothing has no gap."""
    figure, (gaps, tests) = panels(2)
    everyone = labelled(list({g.key: g for groups in by_count.values() for g in groups}.values()))
    keys = [group.key for group in everyone]
    for shift, key in zip(np.geomspace(0.92, 1.08, len(keys) + 2)[1:], keys, strict=False):
        found = {n: g for n in sorted(by_count) for g in by_count[n] if g.key == key}
        returns = [over_seeds(comparison.mean_returns(group, "test")) for group in found.values()]
        for panel, estimates in ((gaps, [*map(comparison.gap, found.values())]), (tests, returns)):
            _with_bars(panel, shift * np.array(list(found)), estimates, styles[key])
    for panel, name in ((gaps, "Gap (train return less test return)"), (tests, "Test return")):
        panel.set(xscale="log", xlabel="Number of training levels", ylabel=name)
        panel.set_xticks(list(by_count), [str(count) for count in by_count])
        panel.minorticks_off()
    gaps.axhline(0, color=GREY, linewidth=1)
    draw_blind(tests, blind_return)
    return _with_legend(figure, everyone, styles, blind_return)


def return_against(
    name: str, lines: list[list[Group]], styles: Styles, blind_return: float | None
) -> Figure:
    """Each line holds the rows that differ in the setting or option `name` alone."""
    values = list(dict.fromkeys(_plain(g.traits.get(name)) for line in lines for g in line))
    are_numbers = not any(isinstance(value, str) for value in values)
    values = sorted(values) if are_numbers else values
    splits = _splits([line[0] for line in lines])
    figure, axes = panels(len(splits), sharey=True)
    for panel, split in zip(axes, splits, strict=True):
        # The values are evenly spaced, which suits rates, zeros and names alike.
        for shift, line in zip(np.linspace(-0.1, 0.1, len(lines) + 2)[1:], lines, strict=False):
            rows = sorted((values.index(_plain(g.traits.get(name))), g) for g in line)
            returns = [over_seeds(comparison.mean_returns(group, split)) for _, group in rows]
            _with_bars(panel, [place + shift for place, _ in rows], returns, styles[line[0].key])
        ticks = [f"{value:g}" if are_numbers else str(value) for value in values]
        panel.set_xticks(range(len(values)), ticks, parse_math=False)
        panel.set_xlabel(setting_name(name).capitalize(), parse_math=False)
        panel.set(title=SPLIT_NAMES[split], ylabel="Mean return")
        draw_blind(panel, blind_return if split == "test" else None)
    return _with_legend(figure, [_unswept(line, name) for line in lines], styles, blind_return)


def _plain(value: Any) -> float | str:
    return value if type(value) in (int, float) else str(value)


def _unswept(line: list[Group], name: str) -> Group:
    """The line's first row, labelled for the whole line."""
    first = next((group for group in line if not group.name), line[0])
    swept = spell({name: first.traits.get(name)}, [name])
    variant = tuple(word for word in first.variant if word not in swept)
    return dataclasses.replace(line[0], name=None, variant=variant)


def _splits(groups: list[Group]) -> list[str]:
    played = {split for g in groups for record in g.records.values() for split in record.played}
    return [split for split in SPLIT_NAMES if split in played]


def _with_bars(panel: Axes, places: Any, estimates: list[Estimate], style: dict[str, Any]) -> None:
    means, lows, highs = _columns(estimates)
    panel.errorbar(places, means, (means - lows, highs - means), elinewidth=1, **style)


def _boxes(panel: Axes, groups: list[Group], styles: Styles, pooled: list[np.ndarray]) -> None:
    """The quartiles, with whiskers at the 5th and 95th percentiles."""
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
    panel.set_yticks(range(len(groups)), [*map(_tick, groups)], parse_math=False)
    panel.tick_params(axis="y", labelsize=8)
    panel.set_ylim(len(groups) - 0.5, -0.5)


def _tick(group: Group) -> str:
    return textwrap.fill(in_words(group), TICK_WIDTH)


def _columns(estimates: list[Estimate]) -> np.ndarray:
    return np.array([estimate[:3] for estimate in estimates]).reshape(-1, 3).T


def _with_legend(
    figure: Figure, groups: list[Group], styles: Styles, blind_return: float | None = None
) -> Figure:
    entries = [(in_words(group), styles[group.key]) for group in groups]
    if blind_return is not None:
        entries.append((BLIND_STYLE["label"], BLIND_STYLE))
    add_legend(figure, entries)
    return figure
