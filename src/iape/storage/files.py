"""Reading and writing the plain files of a run. A write is whole or not at all."""

import csv
import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from iape.errors import InputError, RunError


def local_path(label: str, given: str | Path) -> Path:
    # A Path has already lost one of a URL's two slashes. One letter would be a Windows drive.
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]+:/", str(given)):
        url = re.sub(":/+", "://", str(given), count=1)
        raise InputError(
            f"{label} {url} is a URL: mount the bucket as a folder (with gcsfuse or s3fs, say), "
            "and give that path"
        )
    return Path(given).expanduser()


def safe_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_=.+-]+", "-", text).strip("-.")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Only for code that writes, so that no error of a user's is taken for a full disk."""
    try:
        yield
    except OSError as error:
        raise RunError(f"{path} cannot be written to ({error}); all else is kept") from error


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    with replacing_path(path) as partial, partial.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def replacing_path(path: Path) -> Iterator[Path]:
    """That of a file which takes the place of `path` once it is whole."""
    partial = path.with_name(f".{path.name}.partial")
    with writing(path):
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    if not isinstance(value, dict):
        raise InputError(f"{path} does not hold a JSON object")
    return value


def write_csv(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    rows = list(rows)
    text = io.StringIO()
    writer = csv.DictWriter(
        text, dict.fromkeys(key for row in rows for key in row), lineterminator="\n"
    )
    writer.writeheader()
    writer.writerows(rows)
    write_text(path, text.getvalue())


def read_csv(path: Path, columns: Iterable[str] = ()) -> list[dict[str, str]]:
    """Every row, which must be whole and have at least `columns`."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.DictReader(file)
            rows, found = list(reader), reader.fieldnames or []
    except FileNotFoundError as error:
        raise InputError(f"{path.name} is missing") from error
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"{path.name} is not readable as CSV in UTF-8: {error}") from error
    for name in (name for name in columns if name not in found):
        raise InputError(
            f"{path.name} has no column {name!r}: columns must be set apart by commas, "
            "not by semicolons or tabs"
        )
    for number, row in enumerate(rows, 2):
        if None in row or None in row.values():
            raise InputError(f"line {number} of {path.name} does not have {len(found)} columns")
    return rows
