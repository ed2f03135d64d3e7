"""Maze's layout, and its text."""

from typing import Any, NamedTuple

import numpy as np

from iape.games.engine.layout_game import Fault, is_free, reached
from iape.games.engine.sheet import FLOOR, PLAYER, WALL, Sheet, write_sheet

CHEESE = "*"


class MazeLayout(NamedTuple):
    """A place is (x, y). x runs right, and y runs up."""

    walls: Any  # bool [y, x]
    player: Any
    cheese: Any
    look: Any


def faults(layout: MazeLayout, xp: Any) -> list[Fault]:
    walls, player, cheese, _ = layout
    return [
        Fault("the player is in a wall or outside", ~is_free(walls, player, xp), player),
        Fault("the cheese is in a wall or outside", ~is_free(walls, cheese, xp), cheese),
        Fault("the cheese is where the player starts", (player == cheese).all(), cheese),
    ]


def write(layout: MazeLayout) -> str:
    tiles = np.where(layout.walls, WALL, FLOOR)
    tiles[*layout.player[::-1]], tiles[*layout.cheese[::-1]] = PLAYER, CHEESE
    return write_sheet(layout.look, tiles)


def parse(sheet: Sheet, side: int) -> MazeLayout:
    sheet.check(WALL + FLOOR + PLAYER + CHEESE, (), side)
    sheet = sheet.centred(side)
    player, cheese = sheet.the_one(PLAYER, "player"), sheet.the_one(CHEESE, "cheese")
    if not reached(sheet.tiles != WALL, player)[*cheese[::-1]]:
        raise sheet.error("no way leads from the player to the cheese", tuple(cheese))
    return MazeLayout(sheet.tiles == WALL, player, cheese, sheet.look)
