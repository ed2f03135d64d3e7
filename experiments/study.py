"""Trains several methods on several seeds, and writes the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from iape.errors import InputError
from iape.runs import cells, cli, study
from iape.runs.report import write_report
from iape.runs.settings import read_count

ALIASES = {"--method": "--methods", "--losses": "--loss", "--envs": "--env"}


@dataclass(frozen=True, kw_only=True)
class Flags(cli.RunFlags):
    """Runs every cell of a study, and writes its report. Running it again skips finished cells.

    It takes train's flags, and several values for --env, --loss, --train-levels and --heads.
    """

    methods: tuple[str, ...] = ("base", "l2", "l2-cutout", "iape", "ensemble", "infinite")
    """The methods. One may carry settings of its own, as in iape:shared-layer=false:heads=5."""
    seeds: int = 5
    """How many seeds, counted up from --seed."""
    env: tuple[str, ...]  # type: ignore[assignment]
    """Each of coinrun, bandit, procgen:GAME or gym:ID."""
    loss: tuple[str, ...]  # type: ignore[assignment]
    """Each a built-in name, FILE.py:NAME or MODULE:NAME. The method ppo keeps its own."""
    train_levels: tuple[int, ...]  # type: ignore[assignment]
    """Numbers of training levels."""
    heads: tuple[int, ...]  # type: ignore[assignment]
    """Numbers of heads for the ensembles. The baselines beside them keep their one."""
    out: Path = Path("runs/study")
    """The study's folder."""
    cell: int | None = None
    """Run only the cell with this index, from 0."""
    dry_run: bool = False
    """List the cells, and run nothing."""


def main(arguments: Sequence[str] | None = None) -> int:
    defaults: dict[str, Any] = {**cli.shown_defaults(), "evaluate_heads": True}
    defaults.update({name: (defaults[name],) for name in cells.AXES})
    flags, given = cli.parse_run(Flags(**defaults), arguments, ALIASES)
    grid = cells.make_cells(flags.methods, read_count("seeds", flags.seeds), given)
    out, chosen = flags.out.expanduser(), grid
    if flags.cell is not None:
        index = read_count("cell", flags.cell, least=0)
        if index >= len(grid):
            raise InputError(f"--cell {index} is past the last cell, {len(grid) - 1}")
        chosen = [grid[index]]
    options: dict[str, Any] = {"platform": flags.platform, "images": flags.images}
    refused = study.check_cells(grid, out, **options)
    if flags.dry_run:
        for cell in chosen:
            state = "finished" if study.is_finished(cell, out) else "to run"
            state = f"cannot run: {refused[cell.name]}" if cell.name in refused else state
            print(f"{grid.index(cell):4}  {cell.name}  {state}")
        return 0
    failures = study.run_cells(grid, chosen, out, **options)
    if flags.cell is None or all(study.is_finished(cell, out) for cell in grid):
        print(f"Report: {write_report(out)}")
    return 1 if failures else 0


if __name__ == "__main__":
    cli.run(main)
