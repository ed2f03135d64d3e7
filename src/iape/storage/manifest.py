"""study.json: the cells that a study has listed, and why each last failed, if it did."""

from pathlib import Path

from iape.storage.config import FORMAT_VERSION
from iape.storage.files import read_json, write_json
from iape.storage.locks import locked
from iape.storage.migrations import check_format

MANIFEST = "study.json"


def read_manifest(folder: Path) -> dict[str, str | None]:
    if not (folder / MANIFEST).exists():
        return {}
    manifest = read_json(folder / MANIFEST)
    check_format(folder, manifest)
    return dict(manifest.get("cells", {}))


def record(
    folder: Path, listed: list[str] | None = None, outcomes: dict[str, str | None] | None = None
) -> None:
    with locked(folder, ".study.lock", wait=True):
        cells = {**dict.fromkeys(listed or []), **read_manifest(folder), **(outcomes or {})}
        write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION, "cells": cells})
