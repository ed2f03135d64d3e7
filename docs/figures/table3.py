"""Draws table3.png from runs: python docs/figures/table3.py RUN..."""

import sys
from pathlib import Path

from iape.envs.games.blind import STORED_LEVELS, blind_return
from iape.reporting.figures import METHOD_COLOURS, SPLIT_NAMES, draw_blind, label_steps, panels
from iape.storage.files import read_json
from iape.storage.logs import read_rows

figure, axes = panels(3)
shown = {"train_return": SPLIT_NAMES["train"], "test_return": SPLIT_NAMES["test"]}
for panel, (name, title) in zip(axes, (shown | {"clipped_share": "Clipped"}).items(), strict=True):
    for run in map(Path, sys.argv[1:]):
        method = read_json(run / "config.json")["method"]
        steps, values = zip(
            *((r["step"], r[name]) for r in read_rows(run) if name in r), strict=True
        )
        panel.plot(steps, values, color=METHOD_COLOURS[method], label=method, linewidth=1)
    label_steps(panel)
    panel.set_title(title)
axes[0].set(ylabel="Mean return", ylim=(4.5, 9))
axes[1].set(ylim=(4.5, 9))
axes[2].set(ylabel="Share of the importance weights", ylim=(0, 1))
draw_blind(axes[1], blind_return("coinrun", "easy", STORED_LEVELS.numbers()))
axes[1].legend(frameon=False, loc="lower right")
figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)
