"""Draws protocol.png, from the logs in docs/results/protocol: python docs/figures/protocol.py"""

from pathlib import Path
from typing import Any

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
# By the end of the folder's name.
OURS: dict[str, tuple[str, dict[str, Any]]] = {
    "": ("--preset procgen", {"color": figures.BLUE}),
    "-fan-in": ("With other first weights", {"color": figures.ORANGE, "linestyle": "--"}),
}
THEIRS = {"color": figures.GREY, "marker": "o", "markersize": 4, "linewidth": 0.8}

figure, panels = figures.panels(len(OPENAI_RETURNS))
for panel, (game, theirs) in zip(panels, OPENAI_RETURNS.items(), strict=True):
    panel.plot(OPENAI_STEPS, theirs, **THEIRS)
    for ending, (_, style) in OURS.items():
        rows = read_rows(LOGS / f"{game}{ending}")
        panel.plot([row["step"] for row in rows], [row["episode_return"] for row in rows], **style)
    panel.set(title=game_name(game, "easy"), ylabel="Return while training")
    figures.label_steps(panel)
figures.add_legend(figure, [*OURS.values(), ("OpenAI's three seeds", THEIRS)])
figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)
