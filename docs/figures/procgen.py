"""Draws procgen.png from a run: python docs/figures/procgen.py RUN"""

import sys
from pathlib import Path

from iape.reporting.figures import BLUE, VERMILION, label_steps, panels
from iape.storage.logs import read_rows

# Means of three seeds on easy CoinRun, from the logs in openai/train-procgen (MIT).
PPO_STEPS = (100_000, 250_000, 500_000, 1_000_000, 2_000_000)
PPO = {"train": (5.14, 6.11, 6.67, 7.87, 8.39), "test": (4.87, 5.66, 6.38, 7.50, 7.76)}

rows = [row for row in read_rows(Path(sys.argv[1])) if "test_return" in row]
figure, (panel,) = panels(1)
for split, line in (("train", "--"), ("test", "-")):
    ours = [row[f"{split}_return"] for row in rows]
    steps = [row["step"] for row in rows]
    panel.plot(steps, ours, "o" + line, color=VERMILION, label=f"IAPE quick, {split}")
    panel.plot(PPO_STEPS, PPO[split], "s" + line, color=BLUE, label=f"OpenAI's PPO, {split}")
label_steps(panel)
panel.set(ylabel="Mean return", ylim=(0, 10))
panel.legend(frameon=False, ncols=2, loc="lower right")
figure.savefig(Path(__file__).with_suffix(".png"), dpi=130)
