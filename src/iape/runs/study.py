"""Runs a study's cells, and keeps the list of them that the report reads."""

import sys
import traceback
from pathlib import Path
from typing import Any

import filelock
import jax

from iape.errors import InputError, Interrupted, RunError
from iape.runs import folder, results
from iape.runs.cells import Cell
from iape.runs.files import read_json, write_json
from iape.runs.train import check, train
from iape.runs.user_losses import load_loss

MANIFEST = "study.json"


def check_cells(cells: list[Cell], out: Path, **options: Any) -> dict[str, str]:
    """Why each cell that cannot start cannot. It raises if none can, or if `out` holds others."""
    if out.is_file() or (out / folder.CONFIG).exists():
        raise InputError(f"--out {out} is a file or a single run: choose another folder")
    read_manifest(out)
    for loss in {cell.given["loss"] for cell in cells if "loss" in cell.given}:
        load_loss(loss)
    refused: dict[str, str] = {}
    configs: dict[str, dict[str, Any]] = {}
    for cell in cells:
        unseeded = str({**cell.given, "seed": None})
        try:
            if unseeded not in configs:
                configs[unseeded] = folder.make_config(check(cell.settings(), **options)[0])
        except InputError as error:
            refused[cell.name] = str(error)
            continue
        if (out / cell.name / folder.CONFIG).exists():
            config = {**configs[unseeded], "seed": cell.given["seed"]}
            folder.check_same_run(out / cell.name, config)
    if len(refused) == len(cells):
        raise InputError(refused[cells[0].name])
    for name, cause in refused.items():
        print(f"warning: {name} cannot run: {cause}", file=sys.stderr)
    return refused


def is_finished(cell: Cell, out: Path) -> bool:
    try:
        return folder.finished_summary(out / cell.name, cell.settings()) is not None
    except InputError:
        return False


def run_cells(cells: list[Cell], chosen: list[Cell], out: Path, **options: Any) -> list[str]:
    """Runs the chosen cells, and returns the names of those that failed."""
    _record(out, listed=[cell.name for cell in cells])
    failures = []
    for number, cell in enumerate(chosen, 1):
        heading, cause = f"[{number}/{len(chosen)}] {cell.name}", None
        if is_finished(cell, out):
            print(f"{heading}: already finished, skipped")
            continue
        print(heading, flush=True)
        try:
            print(results.describe(train(cell.settings(), out / cell.name, **options)))
        except folder.FolderInUse:
            print("Another process is running it, so it is skipped")
            continue
        except Interrupted:
            raise
        except Exception as error:  # Whatever a user's loss or environment raises.
            if not isinstance(error, InputError | RunError):
                traceback.print_exc()
            cause = str(error).partition("\n")[0] or type(error).__name__
            print(f"error: {cell.name} failed: {cause}", file=sys.stderr)
            failures.append(cell.name)
        _record(out, outcomes={cell.name: cause})
        jax.clear_caches()  # Or the compiled programs of all cells would pile up.
    return failures


def read_manifest(out: Path) -> dict[str, str | None]:
    """Each cell that a study has listed in this folder, and why it last failed, if it did."""
    if not (out / MANIFEST).exists():
        return {}
    manifest = read_json(out / MANIFEST)
    folder.check_format(out, manifest)
    return dict(manifest.get("cells", {}))


def _record(
    out: Path, listed: list[str] | None = None, outcomes: dict[str, str | None] | None = None
) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(out / ".study.lock"):
            cells = {**dict.fromkeys(listed or []), **read_manifest(out), **(outcomes or {})}
            write_json(out / MANIFEST, {"format_version": folder.FORMAT_VERSION, "cells": cells})
    except OSError as error:
        raise RunError(f"{out} cannot be written to ({error})") from error
