"""Draws maze.png from the study's table: python docs/figures/maze.py docs/results/maze.csv"""

import sys
from pathlib import Path

import numpy as np

from iape.envs.games.blind import STORED_LEVELS, blind_return
from iape.reporting.figures import BLIND_STYLE, BLUE, SPLIT_NAMES, VERMILION, panels
from iape.storage.files import read_csv

NAMES = {
    "iape": "iape, shared layer",
    "iape (shared-layer=False)": "iape, the paper's heads",
    "ensemble": "ensemble, shared layer",
    "ppo (passes=1)": "ppo",
    "base (sampler=plr, sampler.beta=0.3, sampler.rho=0.3)": "PLR",
    "iape (loss=leep, passes=1)": "LEEP",
    "base (memory=none)": "base, no memory",
    "iape (novelty-bonus=1.5)": "iape, with the bonus",
    "infinite (novelty-bonus=1.5)": "infinite, with the bonus",
}

rows = sorted(read_csv(Path(sys.argv[1])), key=lambda row: float(row["test_return"]))
figure, (panel,) = panels(1)
figure.set_size_inches(8, 4.8)
for split, colour, mark, shift in (("test", VERMILION, "s", -0.12), ("train", BLUE, "o", 0.12)):
    means, lows, highs = (
        np.array([float(row[f"{split}_return{end}"]) for row in rows])
        for end in ("", "_low", "_high")
    )
    places, bars = np.arange(len(rows)) + shift, (means - lows, highs - means)
    panel.errorbar(means, places, xerr=bars, fmt=mark, color=colour, label=SPLIT_NAMES[split])
panel.axvline(blind_return("maze", "easy", STORED_LEVELS.numbers()), **BLIND_STYLE)
panel.set_yticks(range(len(rows)), [NAMES.get(row["method"], row["method"]) for row in rows])
panel.set(
    title="Easy Maze, 200 training levels, 5 seeds", xlabel="Mean return, with its 95% interval"
)
figure.legend(loc="outside lower center", ncols=3, frameon=False)
figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)
