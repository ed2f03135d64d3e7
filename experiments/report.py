"""Writes the report of a study from its saved files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from iape.config import cli
from iape.reporting.report import write_report
from iape.storage.files import local_path


@dataclass(frozen=True)
class Flags:
    """Writes DIR/report/report.md, with its tables and figures, from every run under DIR."""

    dir: tyro.conf.Positional[Path]
    """A study's folder, any folder of runs, or one run."""
    reference: str = "base"
    """The method that the others are compared with."""
    rename: tuple[str, ...] = ()
    """Names for the rows, each as 'LABEL=NAME'."""
    latex_columns: tuple[str, ...] = ()
    """The LaTeX tables' columns, named as in the CSV files: test_return gap seeds."""


def main(arguments: Sequence[str] | None = None) -> None:
    flags = cli.parse(Flags, arguments)
    root = local_path("DIR", flags.dir)
    print(f"Report: {write_report(root, flags.reference, flags.rename, flags.latex_columns)}")


if __name__ == "__main__":
    cli.run(main)
