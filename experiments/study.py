"""Trains several methods on several seeds, and writes the report."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from iape.config import cli
from iape.config.presets import METHODS
from iape.errors import InputError, choose, warn
from iape.parts.typed import read_count
from iape.reporting.renaming import check_form
from iape.reporting.report import write_report
from iape.reporting.tables import read_columns
from iape.storage.files import local_path
from iape.studies import cells, hardware, study, workers

ALIASES = {"--method": "--methods", "--losses": "--loss", "--envs": "--env"}


@dataclass(frozen=True, kw_only=True)
class Flags(cli.RunFlags):
    """Runs every cell of a study, and writes its report. Running it again skips finished cells.

    It takes train's flags, with several values for any setting or option.
    --env all is the 16 games.
    """

    methods: tuple[str, ...] = ("base", "l2", "l2-cutout", "iape", "ensemble", "infinite")
    """The methods. One may carry settings of its own, as in iape:shared-layer=false:heads=5."""
    seeds: cli.Number = "5"
    """How many seeds, counted up from --seed."""
    reference: str = "base"
    """The method that the report compares the others with."""
    rename: tuple[str, ...] = ()
    """Names for the report's rows, each as 'LABEL=NAME'."""
    latex_columns: tuple[str, ...] = ()
    """The LaTeX tables' columns, named as in the CSV files: test_return gap seeds."""
    workers: cli.Number | None = None
    """How many cells run side by side; by default, one for each core or GPU."""
    seeds_together: cli.Number | None = None
    """How many seeds train as one program; by default, on an accelerator, all that fit."""
    out: Path = Path("runs/study")
    """The study's folder."""
    cell: cli.Number | None = None
    """Run only the cell with this index, from 0."""
    dry_run: bool = False
    """List the cells, and run nothing."""


def main(arguments: Sequence[str] | None = None) -> int:
    flags, typed = cli.parse_run(Flags, arguments, ALIASES, sweeps=True)
    out, reference = local_path("--out", flags.out), choose("--reference", flags.reference, METHODS)
    seeds = read_count("--seeds", flags.seeds)
    grid = cells.make_cells(flags.methods, seeds, typed)
    for note in cells.notes_on_games(typed, grid):
        print(f"note: {note}")
    index = None if flags.cell is None else read_count("--cell", flags.cell, least=0)
    if index is not None and index >= len(grid):
        raise InputError(f"--cell {index} is past the last cell, {len(grid) - 1}")
    options: dict[str, Any] = {"platform": flags.platform, "images": flags.images}
    check_form(flags.rename)
    columns = read_columns(flags.latex_columns)
    # A program that calls this may have registered an environment that no worker would know.
    asked = flags.workers if flags.workers is not None or arguments is None else "1"
    count = None if asked is None else read_count("--workers", asked, most=workers.MAX_WORKERS)
    most = flags.seeds_together
    together = None if most is None else read_count("--seeds-together", most)
    if count != 1:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Workers need the GPUs.
    found = (hardware.survey if arguments is not None else hardware.survey_from_afar)(
        flags.platform, count
    )
    checker = study.Checker(found, flags.images)
    grid, refused = study.place_cells(grid, out, checker)
    slots = found.slots(checker.runs_that_fit)
    chosen = grid if index is None else [grid[index]]
    at_once = min(together or 1, seeds, len(chosen))
    checker.check_room(min(len(slots), -(-len(chosen) // at_once)), at_once)
    if flags.dry_run:
        for cell in chosen:
            state = "finished" if study.is_finished(cell, out) else "to run"
            state = f"cannot run: {refused[cell.name]}" if cell.name in refused else state
            print(f"{grid.index(cell):4}  {cell.name}  {state}")
        return 0
    unfinished = study.run_cells(
        grid, chosen, out, slots, lambda cell: checker.seeds_together(cell, together), **options
    )
    for name, cause in unfinished.items():
        warn(f"the study is unfinished: {name}: {cause}")
    if index is None or all(study.is_finished(cell, out) for cell in grid):
        print(f"Report: {write_report(out, reference, flags.rename, columns)}")
    return 1 if unfinished else 0


if __name__ == "__main__":
    cli.run(main)
