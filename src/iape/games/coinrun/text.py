"""CoinRun's layout as text. Walls go on above it, and to its right."""

from collections import defaultdict
from typing import Any

import numpy as np

from iape.errors import InputError
from iape.games.coinrun import layouts, world
from iape.games.coinrun.layouts import CoinRunLayout
from iape.games.coinrun.world import MAX_SECTION_ENEMIES, MAX_SECTIONS, SIZE
from iape.games.engine import grid
from iape.games.engine.sheet import FLOOR, PLAYER, WALL, Sheet, write_sheet
from iape.parts.typed import read_count

COIN, LAVA, SAW, FENCE, CRATE, LEFT, RIGHT = "*", "~", "^", "|", "=", "<", ">"
# What shares a tile with something else stands on a line, such as `enemy: 12 3 left`.
NAMES = {"player": PLAYER, "coin": COIN, "saw": SAW, "fence": FENCE, "enemy": LEFT}
NAMED = {mark: name for name, mark in NAMES.items()} | {RIGHT: "enemy"}
WAYS = {LEFT: "left", RIGHT: "right"}
Thing = tuple[str, int, int]  # A mark, an x and a y.


def write(layout: CoinRunLayout) -> str:
    columns, (_, rows) = layouts.columns_of(layout, np), grid.every_tile(SIZE)
    kinds = (
        world.is_wall(columns, rows),
        world.is_lava(columns, rows),
        world.is_crate(columns, rows),
    )
    tiles = np.select([*kinds], [WALL, LAVA, CRATE], FLOOR)
    things: list[Any] = [(PLAYER, *layout.player), (COIN, *layout.coin)]
    things += [(SAW, x, y) for x, y in enumerate(layout.saw) if y]
    things += [
        (FENCE, x, y)
        for x, y in enumerate(layout.fence)
        if 0 < y < SIZE and tiles[y, x] not in (WALL, LAVA) and (x, y) != tuple(layout.coin)
    ]
    for group, slot in np.argwhere(layout.enemy_directions):
        mark = RIGHT if layout.enemy_directions[group, slot] > 0 else LEFT
        things.append((mark, layout.enemy_columns[group, slot], layout.enemy_rows[group]))
    notes = []
    for mark, x, y in things:
        if tiles[y, x] == FLOOR:
            tiles[y, x] = mark
        else:
            notes.append(f"{NAMED[mark]}: {x} {y} {WAYS.get(mark, '')}".strip())
    is_open = layout.ground < SIZE
    height = np.flatnonzero((tiles[:-1, is_open] != FLOOR).any(axis=1)).max() + 2
    width = np.flatnonzero(is_open).max() + 2
    return write_sheet(layout.look, tiles[:height, :width], notes)


def parse(sheet: Sheet) -> CoinRunLayout:
    marks = WALL + FLOOR + PLAYER + COIN + LAVA + SAW + FENCE + CRATE + LEFT + RIGHT
    sheet.check(marks, (*NAMES,), SIZE)
    things = [(sheet.tiles[y, x].item(), x, y) for x, y in sheet.places("".join(NAMED))]
    things += [_noted(*note) for note in sheet.notes]
    found = {name: np.zeros(SIZE, np.int32) for name in CoinRunLayout._fields[:6]}
    found["ground"][:] = SIZE
    for x, column in enumerate(sheet.tiles[: SIZE - 1].T):
        for name, value in _column(sheet, x, "".join(column)).items():
            found[name][x] = value
    for mark, x, y in things:
        if mark in (SAW, FENCE):
            if found[NAMED[mark]][x]:
                raise sheet.error(f"a column has at most one {NAMED[mark]}", (x, y))
            found[NAMED[mark]][x] = y
    for mark in (PLAYER, COIN):
        places = [(x, y) for own, x, y in things if own == mark]
        if len(places) != 1:
            cause = f"a layout needs one {NAMED[mark]} ({mark}), and this has {len(places)}"
            raise sheet.error(cause, places[-1] if places else None)
        found[NAMED[mark]] = np.array(places[0])
    slots = np.zeros((2, MAX_SECTIONS, MAX_SECTION_ENEMIES), np.int32)
    layout = CoinRunLayout(
        **found,
        enemy_rows=np.zeros(MAX_SECTIONS, np.int32),
        enemy_columns=slots[0],
        enemy_directions=slots[1],
        look=sheet.look,
    )
    _add_enemies(sheet, layout, [thing for thing in things if thing[0] in WAYS])
    return layout


def _noted(line: int, name: str, words: list[str]) -> Thing:
    ways = {way: mark for mark, way in WAYS.items()}
    if len(words) != 2 + (name == "enemy") or (words[2:] and words[2] not in ways):
        way = ", and left or right" * (name == "enemy")
        raise InputError(f"line {line}: `{name}` takes an x and a y{way}")
    x, y = (read_count(f"line {line}:", word, 1, SIZE - 2) for word in words[:2])
    return ways[words[2]] if words[2:] else NAMES[name], x, y


def _column(sheet: Sheet, x: int, marks: str) -> dict[str, int]:
    """`marks` run from the bottom up."""
    above = marks.lstrip(WALL)
    if not above:
        return {}
    ground, own = len(marks) - len(above), {}
    for mark, name in ((LAVA, "lava"), (CRATE, "crates")):
        own[name] = len(above) - len(above.lstrip(mark))
        if (stray := marks.find(mark, ground + own[name])) >= 0:
            raise sheet.error(f"{name} must rest on the ground", (x, stray))
    if above.count(WALL) > 1:
        raise sheet.error("a column has at most one floating block", (x, marks.rindex(WALL)))
    lava, island = own["lava"] and ground + own["lava"] - 1, max(0, marks.find(WALL, ground))
    return own | {"ground": ground, "lava": lava, "island": island}


def _add_enemies(sheet: Sheet, layout: CoinRunLayout, enemies: list[Thing]) -> None:
    groups = defaultdict(list)
    for mark, x, y in sorted(enemies, key=lambda enemy: enemy[1]):
        left, _ = layouts.turning_points(layout, np.array(x), np.array(y), np)
        groups[int(left), y].append((x, 1 if mark == RIGHT else -1))
    for group, ((_, y), members) in enumerate(groups.items()):
        if group >= MAX_SECTIONS or len(members) > MAX_SECTION_ENEMIES:
            cause = f"there are at most {MAX_SECTIONS} groups of {MAX_SECTION_ENEMIES} enemies"
            raise sheet.error(cause, (members[-1][0], y))
        layout.enemy_rows[group], used = y, slice(len(members))
        layout.enemy_columns[group, used], layout.enemy_directions[group, used] = np.array(
            members
        ).T
