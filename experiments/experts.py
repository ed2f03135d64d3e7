"""Trains the experts that ship in the package, and measures them as they ship."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import iape
from iape.config import cli
from iape.errors import choose
from iape.games import GAMES
from iape.storage import experts
from iape.storage.files import local_path, read_csv, write_csv
from iape.storage.run_dir import RunDir

RETURNS = experts.FOLDER / "returns.csv"
STEPS = dict.fromkeys(GAMES, "12M") | dict.fromkeys(
    ("starpilot", "leaper", "climber", "jumper"), "8M"
)
STEPS |= dict.fromkeys(("maze", "heist", "miner", "plunder", "chaser", "caveflyer"), "20M")
CHANGES = {"plunder": {"l2": 0}}  # The decay costs it a fifth of its validation return.


@dataclass(frozen=True)
class Flags:
    """Replaces the package's own files, so run it in a clone. Run it again to resume."""

    games: tuple[str, ...] = ()
    """By default, all 16."""
    out: Path = Path("runs/experts")
    """The folder of the runs."""


def main(arguments: Sequence[str] | None = None) -> None:
    flags = cli.parse(Flags, arguments)
    for game in [choose("--games", name, GAMES) for name in flags.games] or GAMES:
        run = RunDir(local_path("--out", flags.out) / game)
        given = {"steps": STEPS[game], "validation_levels": 500, **CHANGES.get(game, {})}
        iape.train(iape.make_settings(env=game, method="infinite", **given), run.path)
        ship_and_measure(run, game)


def ship_and_measure(run: RunDir, game: str) -> None:
    experts.ship(run)
    found = iape.evaluate(f"{experts.PREFIX}{game}", out=run.path / "evaluations" / "shipped")
    row = {"game": game, "steps": found["steps"]}
    row |= {f"{own}_return": f"{found[own]['mean_return']:.2f}" for own in ("validation", "test")}
    rows = {own["game"]: own for own in read_csv(RETURNS)} if RETURNS.exists() else {}
    write_csv(RETURNS, (own for _, own in sorted((rows | {game: row}).items())))


if __name__ == "__main__":
    cli.run(main)
