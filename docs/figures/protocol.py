"""Draws protocol.png, from the logs in docs/results/protocol: python docs/figures/protocol.py"""

from pathlib import Path

from iape.reporting import figures
from iape.reporting.words import game_name
from iape.storage.logs import read_rows

LOGS = Path(__file__).parents[1] / "results" / "protocol"
# Three seeds' training returns on 200 easy levels, from the logs in openai/train-procgen (MIT).
OPENAI_STEPS = (500_000, 1_000_000, 1_500_000)
OPENAI_RETURNS = {
    "starpilot": ((4.45, 4.41, 4.98), (7.50, 7.15, 7.59), (9.45, 8.20, 9.69)),
    "fruitbot": ((1.16, 0.60, 0.79), (7.73, 4.70, 4.39), (14.98, 12.41, 12.05)),
}
OURS = {"color": figures.BLUE}
THEIRS = {"color": figures.GREY, "marker": "o", "markersize": 4, "linewidth": 0.8}

figure, panels = figures.panels(len(OPENAI_RETURNS))
for panel, (game, theirs) in zip(panels, OPENAI_RETURNS.items(), strict=True):
    rows = read_rows(LOGS / game)
    panel.plot(OPENAI_STEPS, theirs, **THEIRS)
    panel.plot([row["step"] for row in rows], [row["episode_return"] for row in rows], **OURS)
    panel.set(title=game_name(game, "easy"), ylabel="Return while training")
    figures.label_steps(panel)
figures.add_legend(figure, [("--preset procgen", OURS), ("OpenAI's three seeds", THEIRS)])
figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)
