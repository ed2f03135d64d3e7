"""Every run's own numbers, as CSV files for pandas or rliable."""

import json
from pathlib import Path
from typing import Any

from iape.config.fields import flattened
from iape.config.settings import SPLIT_WORDS
from iape.reporting.groups import Group
from iape.reporting.records import Record
from iape.reporting.tables import csv_text
from iape.storage.files import write_csv

RETURNS = [f"{split}_return" for split in SPLIT_WORDS]


def write_exports(folder: Path, groups: list[Group]) -> None:
    runs = [(group.label, record) for group in groups for record in group.records.values()]
    files = {
        "runs": [_run_row(*run) for run in runs],
        "curves": [row for run in runs for row in _curve_rows(*run)],
    }
    for name, rows in files.items():
        if rows:
            write_csv(folder / f"{name}.csv", map(_as_text, rows))


def _run_row(label: str, record: Record) -> dict[str, Any]:
    row = {"run": record.name, "label": label, **flattened(record.settings.values())}
    row["steps"] = record.settings.total_steps
    row["extensions"] = len(record.config.extensions)
    for split in SPLIT_WORDS:
        played = record.played.get(split)
        row[f"{split}_return"] = played and float(played.returns.mean())
    return row


def _curve_rows(label: str, record: Record) -> list[dict[str, Any]]:
    run = {"run": record.name, "label": label}
    run |= {name: getattr(record.settings, name) for name in ("env", "mode", "seed")}
    return [run | {name: row.get(name) for name in ("step", *RETURNS)} for row in record.curve]


def _as_text(row: dict[str, Any]) -> dict[str, Any]:
    texts = {k: json.dumps(v) if isinstance(v, list) else v for k, v in row.items()}
    return {csv_text(k): csv_text(v) if isinstance(v, str) else v for k, v in texts.items()}
