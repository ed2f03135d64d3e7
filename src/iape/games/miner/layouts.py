"""Miner's layout, and its text."""

from typing import Any, NamedTuple

import numpy as np

from iape.games.engine.layout_game import Fault, is_free
from iape.games.engine.sheet import FLOOR, PLAYER, Sheet, write_sheet

DIRT, BOULDER, DIAMOND, EXIT, PLAYER_AT_EXIT = "%", "O", "*", "E", "&"


class MinerLayout(NamedTuple):
    """A place is (x, y). x runs right, and y runs up. Dirt under the player or exit is dug out."""

    dirt: Any  # bool [y, x], as are the next two. A stone takes the place of dirt.
    boulders: Any
    diamonds: Any
    player: Any
    exit: Any
    look: Any


def faults(layout: MinerLayout, xp: Any) -> list[Fault]:
    stones, both = layout.boulders | layout.diamonds, layout.boulders & layout.diamonds
    place = xp.divmod(both.argmax(), len(both))[::-1]
    return [
        Fault("a boulder and a diamond share a tile", both.any(), place),
        *(
            Fault(f"the {name} is in a stone or outside", ~is_free(stones, own, xp), own)
            for name, own in (("player", layout.player), ("exit", layout.exit))
        ),
    ]


def write(layout: MinerLayout) -> str:
    tiles = np.select(
        [layout.diamonds, layout.boulders, layout.dirt], [DIAMOND, BOULDER, DIRT], FLOOR
    )
    tiles[*layout.exit[::-1]] = EXIT
    tiles[*layout.player[::-1]] = PLAYER_AT_EXIT if (layout.player == layout.exit).all() else PLAYER
    return write_sheet(layout.look, tiles)


def parse(sheet: Sheet, side: int) -> MinerLayout:
    sheet.check(FLOOR + DIRT + BOULDER + DIAMOND + PLAYER + EXIT + PLAYER_AT_EXIT, (), side)
    if sheet.tiles.shape != (side, side):
        raise sheet.error(f"in this mode, Miner has {side} rows of {side} tiles")
    return MinerLayout(
        *(sheet.tiles == mark for mark in (DIRT, BOULDER, DIAMOND)),  # type: ignore[call-arg]
        sheet.the_one(PLAYER + PLAYER_AT_EXIT, "player"),
        sheet.the_one(EXIT + PLAYER_AT_EXIT, "exit"),
        sheet.look,
    )
