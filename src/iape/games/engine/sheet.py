"""Layouts as text: a line `look: N`, any other lines of `name: words`, and rows of tiles."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from iape.environment import MAX_LEVEL
from iape.errors import InputError
from iape.parts.typed import read_count

WALL, FLOOR, PLAYER, COMMENT = "#", ".", "@", ";"
Place = tuple[int, int]


class Note(NamedTuple):
    line: int
    name: str
    words: list[str]


class Sheet(NamedTuple):
    """One layout's text, with the line that each part of it stands on."""

    first_line: int
    look: int
    notes: list[Note]
    tiles: np.ndarray  # Characters [y, x], from the bottom row up.
    lines: list[int]  # For each y.
    left: int = 0  # How many columns were added before the text's first.

    def error(self, cause: str, place: Place | None = None) -> InputError:
        if place is None or not 0 <= place[1] < len(self.lines):
            return InputError(f"line {self.first_line}: {cause}")
        return InputError(
            f"line {self.lines[place[1]]}, column {place[0] - self.left + 1}: {cause}"
        )

    def places(self, marks: str) -> list[Place]:
        """From the top row down."""
        ys, xs = np.nonzero(np.isin(self.tiles, list(marks)))
        return sorted(zip(xs.tolist(), ys.tolist(), strict=True), key=lambda p: (-p[1], p[0]))

    def the_one(self, marks: str, what: str) -> np.ndarray:
        found = self.places(marks)
        if not found:
            raise self.error(f"this layout has no {what} ({marks[0]})")
        if found[1:]:
            hint = "; each layout begins with a line such as `look: 0`" * (PLAYER in marks)
            raise self.error(f"a layout has one {what}, and this is a second{hint}", found[1])
        return np.array(found[0], np.int32)

    def check(self, marks: str, names: tuple[str, ...], side: int) -> None:
        if not self.tiles.size:
            raise self.error("this layout has no rows of tiles")
        for y, x in np.argwhere(~np.isin(self.tiles, list(marks)))[::-1][:1]:
            known = " ".join(marks)
            raise self.error(
                f"{self.tiles[y, x].item()!r} is no tile: the tiles are {known}", (x, y)
            )
        if max(self.tiles.shape) > side:
            height, width = self.tiles.shape
            raise self.error(f"{width} x {height} tiles do not fit this mode's {side} x {side}")
        for note in (note for note in self.notes if note.name not in names):
            known = ", ".join(("look", *names))
            raise InputError(f"line {note.line}: {note.name!r} is unknown: the names are {known}")

    def centred(self, side: int) -> "Sheet":
        """In the middle of a world of walls."""
        (below, above), (left, right) = (
            (n // 2, n - n // 2) for n in side - np.array(self.tiles.shape)
        )
        tiles = np.pad(self.tiles, ((below, above), (left, right)), constant_values=WALL)
        lines = [self.first_line] * below + self.lines
        return self._replace(tiles=tiles, lines=lines, left=left)


def read_sheets(text: str) -> list[Sheet]:
    """Blank lines, spaces at a line's ends, and all after a semicolon count for nothing."""
    blocks: list[list[tuple[int, str]]] = []
    for number, whole in enumerate(text.removeprefix("\ufeff").splitlines(), 1):
        if line := whole.partition(COMMENT)[0].strip():
            if not blocks or re.match(r"look\s*:", line, re.IGNORECASE):
                blocks.append([])
            blocks[-1].append((number, line))
    return [*map(_sheet, blocks)]


def write_sheet(look: int, tiles: np.ndarray, notes: Sequence[str] = ()) -> str:
    return "\n".join([f"look: {look}", *notes, *map("".join, tiles[::-1])]) + "\n"


def _sheet(block: list[tuple[int, str]]) -> Sheet:
    look, notes, rows = 0, [], [(number, line) for number, line in block if ":" not in line]
    for number, line in block:
        name, is_note, rest = (part.strip().lower() for part in line.partition(":"))
        if is_note and name == "look":
            look = read_count(f"line {number}: the look", rest, 0, MAX_LEVEL)
        elif is_note:
            notes.append(Note(number, " ".join(name.split()), rest.replace(",", " ").split()))
    widths = [len(line) for _, line in rows]
    for number, line in rows:
        if len(line) != (usual := max(widths, key=widths.count)):
            raise InputError(f"line {number}: this row has {len(line)} tiles, and others {usual}")
    tiles = np.array([list(line) for _, line in rows[::-1]], "U1")
    return Sheet(block[0][0], look, notes, tiles, [number for number, _ in rows[::-1]])
