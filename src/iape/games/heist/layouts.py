"""Heist's layout, and its text."""

from typing import Any, NamedTuple

import numpy as np

from iape.errors import InputError
from iape.games.engine.layout_game import Fault, is_free, reached
from iape.games.engine.sheet import FLOOR, PLAYER, WALL, Sheet, write_sheet
from iape.games.heist.levels import COLOURS, ITEM_FREEDOM, ITEM_MARGIN
from iape.parts.typed import read_number

GEM, KEYS, DOORS = "*", "bgr", "BGR"
COLOUR_NAMES = ("blue", "green", "red")
ITEMS = (*(f"{colour} key" for colour in COLOUR_NAMES), "gem")
LEAST, MOST = ITEM_MARGIN, ITEM_MARGIN + ITEM_FREEDOM


class HeistLayout(NamedTuple):
    """A place is a tile's (x, y). x runs right, and y runs up."""

    walls: Any  # bool [y, x]
    player: Any
    gem: Any
    colours: Any  # So many of blue, green and red have a key and a door.
    keys: Any  # [3, 2]
    doors: Any  # [3, 2]
    offsets: Any  # [4, 2]: where in its tile each key and the gem lies, from 0.375 to 0.625.
    look: Any


def faults(layout: HeistLayout, xp: Any) -> list[Fault]:
    names = "player", *ITEMS, *(f"{colour} door" for colour in COLOUR_NAMES)
    places = xp.stack([layout.player, *layout.keys, layout.gem, *layout.doors])
    has_colour = np.arange(COLOURS) < layout.colours
    present = xp.concatenate([np.ones(1, bool), has_colour, np.ones(1, bool), has_colour])
    is_miscounted = (layout.colours < 0) | (layout.colours > COLOURS)
    found = [Fault(f"`colours` must be from 0 to {COLOURS}", is_miscounted, layout.player)]
    for index, (name, place) in enumerate(zip(names, places, strict=True)):
        shares = ((places[:index] == place).all(axis=1) & present[:index]).any()
        causes = {
            "is in a wall or outside": ~is_free(layout.walls, place, xp),
            "shares a tile": shares,
        }
        if name in ITEMS:
            offset = layout.offsets[index - 1]
            causes[f"must lie from {LEAST} to {MOST} into its tile"] = ~(
                (offset >= LEAST) & (offset <= MOST)
            ).all()
        found += [
            Fault(f"the {name} {k}", holds & present[index], place) for k, holds in causes.items()
        ]
    return found


def write(layout: HeistLayout) -> str:
    tiles, count = np.where(layout.walls, WALL, FLOOR), int(layout.colours)
    marks = PLAYER + GEM + KEYS[:count] + DOORS[:count]
    places = layout.player, layout.gem, *layout.keys[:count], *layout.doors[:count]
    for mark, (x, y) in zip(marks, places, strict=True):
        tiles[y, x] = mark
    notes = [
        f"{ITEMS[item]}: {' '.join(map(str, layout.offsets[item]))}"
        for item in (*range(count), COLOURS)
    ]
    return write_sheet(layout.look, tiles, notes)


def parse(sheet: Sheet, side: int) -> HeistLayout:
    sheet.check(WALL + FLOOR + PLAYER + GEM + KEYS + DOORS, ITEMS, side)
    sheet, offsets = sheet.centred(side), np.full((len(ITEMS), 2), 0.5)
    for line, name, words in sheet.notes:
        numbers = [float(read_number(f"line {line}:", word)) for word in words]
        if len(numbers) != 2 or not all(LEAST <= number <= MOST for number in numbers):
            raise InputError(f"line {line}: `{name}` takes two numbers from {LEAST} to {MOST}")
        offsets[ITEMS.index(name)] = numbers
    player, gem = sheet.the_one(PLAYER, "player"), sheet.the_one(GEM, "gem")
    count = max((n + 1 for n in range(COLOURS) if sheet.places(KEYS[n] + DOORS[n])), default=0)
    keys, doors = np.zeros((2, COLOURS, 2), np.int32)
    for n in range(count):  # Green needs blue, and red needs both.
        keys[n] = sheet.the_one(KEYS[n], f"{COLOUR_NAMES[n]} key")
        doors[n] = sheet.the_one(DOORS[n], f"{COLOUR_NAMES[n]} door")
    is_open = ~np.isin(sheet.tiles, list(WALL + DOORS))
    for _ in range(count):
        for key, door in zip(keys[:count], doors[:count], strict=True):
            is_open[*door[::-1]] |= reached(is_open, player)[*key[::-1]]
    if not reached(is_open, player)[*gem[::-1]]:
        raise sheet.error("no way leads to the gem, with the keys that can be fetched", tuple(gem))
    return HeistLayout(sheet.tiles == WALL, player, gem, count, keys, doors, offsets, sheet.look)
