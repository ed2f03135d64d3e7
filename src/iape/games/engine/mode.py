"""What sets one of a game's modes apart from another."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Mode:
    """A game with more to say of its modes adds fields."""

    side: int  # The world's width, in tiles.
    view: int  # Tiles across the picture. If it is less than the side, the camera follows.
    outputs: int  # The most outputs of the Twister that a level uses.
    blind_policy: Mapping[int, float]  # The best known: the odds of each of Procgen's actions.
    score_range: tuple[float, float] | None = None  # From openai/train-procgen (MIT).
    _: KW_ONLY
    height: int | None = None  # If the world is not square.
    time_limit: int = 1000
    step_outputs: int = 0  # The most that a step uses, if any of them affects play.
    one_theme: bool = False  # Whether every box has the shape of its first theme's image.

    @property
    def size(self) -> tuple[int, int]:
        return self.side, self.height or self.side

    def shape_of(self, theme: Any) -> Any:
        """The theme whose image gives a body of that theme its box."""
        return 0 * theme if self.one_theme else theme


@functools.cache  # Compiled code knows a mode by its identity.
def with_one_theme(mode: Mode) -> Mode:
    return dataclasses.replace(mode, one_theme=True)
