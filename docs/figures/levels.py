"""Draws levels.png from the studies' tables: python docs/figures/levels.py docs/results"""

import sys
from pathlib import Path

import numpy as np

from iape.envs.games.blind import STORED_LEVELS, blind_return
from iape.reporting.figures import METHOD_COLOURS, draw_blind, panels
from iape.storage.files import read_csv

COUNTS = (50, 200, 1000)
MARKS = {"base": "o", "l2": "s", "iape": "^", "novelty": "D"}

tables = {
    count: {
        row["method"]: row
        for name in ("maze.csv", "levels.csv")
        for row in read_csv(Path(sys.argv[1], name))
        if f": {count} training levels" in row["condition"]
    }
    for count in COUNTS
}
figure, (gaps, tests) = panels(2)
for panel, column, name in (
    (gaps, "gap", "Gap (train return less test return)"),
    (tests, "test_return", "Test return"),
):
    for shift, (method, mark) in zip(
        np.geomspace(0.94, 1.06, len(MARKS)), MARKS.items(), strict=True
    ):
        means, lows, highs = (
            np.array([float(tables[count][method][column + end]) for count in COUNTS])
            for end in ("", "_low", "_high")
        )
        style = {"color": METHOD_COLOURS[method], "marker": mark, "markersize": 4, "elinewidth": 1}
        bars = (means - lows, highs - means)
        panel.errorbar(shift * np.array(COUNTS), means, bars, label=method, **style)
    # Its training does not depend on the number of levels.
    infinite = float(tables[200]["infinite"][column])
    panel.axhline(infinite, color=METHOD_COLOURS["infinite"], label="infinite")
    panel.set(xscale="log", xlabel="Number of training levels", ylabel=name)
    panel.set_xticks(COUNTS, map(str, COUNTS))
    panel.minorticks_off()
draw_blind(tests, blind_return("maze", "easy", STORED_LEVELS.numbers()))
figure.legend(
    *tests.get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False
)
figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)
