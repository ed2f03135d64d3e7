"""The figures of the theory."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch

from iape.analysis.statistics import over_seeds
from iape.reporting.figures import BLACK, BLUE, GREY, METHOD_COLOURS, SKY, VERMILION, panels
from iape.theory.bound import Bound
from iape.theory.optima import ARM_COUNTS, ManyArms
from iape.theory.trees import Trees
from iape.theory.values import best_policy, set_reach

SET_OPTIMUM, MODEL_OPTIMUM = "the set's best policy", "the model's best policy"


def best_path(trees: Trees, gamma: float) -> list[int]:
    """The node at each depth that a single instance's best policy passes; the first, in a tie."""
    model = trees.model
    nodes, history = [0], int(trees.observations[0][0, 0])
    for depth, policy in enumerate(best_policy(set_reach(trees), gamma), 1):
        action = int(policy[history].argmax())
        nodes.append(nodes[-1] * model.num_actions + action)
        history = (history * model.num_actions + action) * len(model.rewards)
        history += trees.rewards[depth][0, nodes[-1]]
        history = history * model.num_observations + trees.observations[depth][0, nodes[-1]]
    return nodes


def model_and_instance(trees: Trees, gamma: float) -> Figure:
    """The paper's Figure 4, for the two-armed instance whose best path changes arm most."""

    def switches(single: Trees) -> int:
        return int(np.abs(np.diff(np.array(best_path(single, gamma)[1:]) % 2)).sum())

    trees = max((trees.take(np.s_[i : i + 1]) for i in range(len(trees.states[0]))), key=switches)
    figure, (left, right) = panels(2, width_ratios=(2, 3))
    for panel, title in ((left, "The model"), (right, "One instance")):
        panel.set_title(title)
        panel.set_axis_off()
    left.set(xlim=(-1, 1), ylim=(-1, 1))
    _node(left, 0, 0, "s", size=900)
    for arm, side in enumerate((1, -1)):
        arc: dict[str, Any] = {"connectionstyle": f"arc3,rad={-2.2 * side}", "mutation_scale": 16}
        left.add_patch(
            FancyArrowPatch(
                (-0.2, 0.1 * side), (0.2, 0.1 * side), arrowstyle="-|>", color=BLACK, **arc
            )
        )
        pays = trees.model.transitions[0, arm, 1, 0]
        left.text(
            0, 0.65 * side, f"Arm {arm} pays 1 with probability {pays:g}", ha="center", va="center"
        )
    path = best_path(trees, gamma)
    _node(right, 0, -0.5, "s")
    for depth in range(1, trees.model.horizon + 1):
        for node, reward in enumerate(trees.rewards[depth][0]):
            heights = (-(node // 2 + 0.5) / 2 ** (depth - 1), -(node + 0.5) / 2**depth)
            style: dict[str, Any] = (
                {"color": VERMILION, "linewidth": 3} if node == path[depth] else {"color": GREY}
            )
            right.plot((depth - 1, depth), heights, linestyle="--" if node % 2 else "-", **style)
            _node(right, depth, heights[1], str(reward), SKY if reward else "white")
    lines = [Line2D([], [], color=GREY), Line2D([], [], color=GREY, linestyle="--")]
    lines.append(Line2D([], [], color=VERMILION, linewidth=3))
    labels = ["Arm 0", "Arm 1", "The best path (a node shows its reward)"]
    figure.legend(lines, labels, loc="outside lower right", ncols=3, frameon=False)
    return figure


def many_arms(found: ManyArms) -> Figure:
    figure, (panel,) = panels(1)
    panel.plot(ARM_COUNTS, found.on_set.mean(axis=1), "o-", color=BLUE, label="On its instance")
    panel.plot(ARM_COUNTS, found.on_model.mean(axis=1), "s-", color=VERMILION, label="On the model")
    for name, height in (
        ("most possible", found.most),
        ("best arm", found.best_arm),
        ("worst arm", found.worst_arm),
    ):
        panel.axhline(height, color=GREY, linestyle=":")
        panel.annotate(
            name, (ARM_COUNTS[0], height), (0, 2), textcoords="offset points", color=GREY
        )
    _count_axis(panel, ARM_COUNTS, "Number of arms")
    panel.set_ylabel("Mean value of one instance's best policy")
    panel.legend(frameon=False, loc="center right")
    return figure


def bounds(found: list[Bound]) -> Figure:
    figure, (panel,) = panels(1)
    sizes = [row.size for row in found]
    panel.plot(sizes, [row.bound for row in found], "^-", color=BLACK, label="The bound")
    vacuous = [(row.size, row.bound) for row in found if row.vacuous]
    if vacuous:
        panel.plot(*zip(*vacuous, strict=True), "x", color=GREY, markersize=12, label="Vacuous")
    panel.plot(sizes, [row.exact_gap for row in found], color=BLUE, label="Mean gap, exact")
    panel.plot(
        sizes, [row.gaps.mean() for row in found], "o", color=BLUE, label="Mean gap, sampled"
    )
    fixed = [np.abs(row.fixed_gaps).mean() for row in found]
    label = "Mean |gap| of a fixed policy (Eq. 27 allows 0)"
    panel.plot(sizes, fixed, "s--", color=VERMILION, label=label)
    _count_axis(panel, sizes, "Number of instances")
    panel.set_ylabel("Value on the set less value on the model")
    panel.legend(frameon=False)
    return figure


def learner(rows: list[dict[str, Any]]) -> Figure:
    figure, axes = panels(2, sharey=True)
    sizes = sorted({row["levels"] for row in rows})
    optima = {SET_OPTIMUM: (GREY, "--"), MODEL_OPTIMUM: (BLUE, ":")}
    titles = {"train": "On the training set", "test": "On the model (unseen instances)"}
    for panel, (split, title) in zip(axes, titles.items(), strict=True):
        for place, agent in enumerate(dict.fromkeys(row["agent"] for row in rows)):
            own = [row for row in rows if row["agent"] == agent]
            found = [
                over_seeds(row[split] for row in own if row["levels"] == size) for size in sizes
            ]
            means, lows, highs, _ = np.array(found).T
            colour, line = optima.get(agent) or (METHOD_COLOURS[agent], "-")
            style: dict[str, Any] = {
                "color": colour,
                "linestyle": line,
                "marker": "os^Dv"[place],
                "markersize": 4,
            }
            shifted = np.array(sizes) * 1.04 ** (place - 2)
            panel.errorbar(shifted, means, (means - lows, highs - means), label=agent, **style)
        _count_axis(panel, sizes, "Number of training instances")
        panel.set(title=title, ylabel="Discounted value")
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
    )
    return figure


def _node(panel: Axes, x: float, y: float, text: str, fill: str = "white", size: int = 300) -> None:
    panel.scatter(x, y, size, fill, edgecolors=BLACK, zorder=3)
    panel.text(x, y, text, ha="center", va="center", zorder=4)


def _count_axis(panel: Axes, counts: Any, label: str) -> None:
    panel.set(xscale="log", xlabel=label)
    panel.set_xticks(counts, [str(count) for count in counts])
    panel.minorticks_off()
