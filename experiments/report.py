"""Writes the report of a study from its saved files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from iape.runs import cli
from iape.runs.report import write_report


@dataclass(frozen=True)
class Flags:
    """Writes DIR/report/report.md, with its tables and figures, from every run under DIR."""

    dir: tyro.conf.Positional[Path]
    """A study's folder, any folder of runs, or one run."""


def main(arguments: Sequence[str] | None = None) -> None:
    print(f"Report: {write_report(cli.parse(Flags, arguments).dir.expanduser())}")


if __name__ == "__main__":
    cli.run(main)
