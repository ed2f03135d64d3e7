"""CoinRun's images."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from iape.games.coinrun import sheets
from iape.games.coinrun.world import SIZE, VIEW
from iape.games.engine.images import PLATFORM_BACKGROUNDS, read

PLAYERS = ("Beige", "Blue", "Green", "Pink", "Yellow")
POSES = ("stand", "walk1", "walk2")
GROUNDS = ("Dirt", "Grass", "Planet", "Sand", "Snow", "Stone")
ENEMIES = (
    *("slimeBlock", "slimePurple", "slimeBlue", "slimeGreen"),
    *("mouse", "snail", "ladybug", "wormGreen", "wormPink"),
)
CRATES = ("boxCrate", "boxCrate_double", "boxCrate_single", "boxCrate_warning")
FIRST_BLEEDING = sheets.TILE // sheets.TILES.texel  # The first texel to reach the next tile.


class Tables(NamedTuple):
    """The large arrays, which are passed to jit."""

    backgrounds: np.ndarray  # All of them, column by column, end to end.
    tiles: list[np.ndarray]  # A sheet for each kind.
    objects: list[np.ndarray]  # The saw's, then the crates'. The saw's images count as themes.
    enemies: np.ndarray  # Two sprites a theme.


class Images(NamedTuple):
    background_layout: np.ndarray  # [backgrounds, 3]: where each starts, its height and its width.
    background_reach: int  # The most texels of a background across the picture.
    tile_edges: np.ndarray  # [ground theme, kind of tile, rows upward, the texels that bleed]
    players: np.ndarray  # [theme, pose, 2 TEXELS, TEXELS]
    trail: np.ndarray  # Its opacity. It is white.


@functools.lru_cache(maxsize=2)
def load(folder: Path, hard: bool) -> tuple[Images, Tables]:
    def sprite(name: str) -> np.ndarray:
        return read(folder, f"kenney/{name}")

    names = PLATFORM_BACKGROUNDS if hard else PLATFORM_BACKGROUNDS[:1]
    backgrounds = [read(folder, name, opaque=True) for name in names]
    starts = np.cumsum([0] + [image.size for image in backgrounds[:-1]])
    reach = max(map(len, backgrounds)) * VIEW // SIZE + 2
    unthemed = [sprite(name) for name in ("Tiles/lava", "Tiles/lavaTop_low", "Items/coinGold")]
    tiles = np.array(
        [
            [*(sprite(f"Ground/{g}/{g.lower()}{part}") for part in ("Center", "Mid")), *unthemed]
            for g in (GROUNDS if hard else GROUNDS[:1])
        ]
    )
    crates = [sprite(f"Tiles/{name}") for name in CRATES]
    objects = np.array([[sprite(f"Enemies/sawHalf{end}"), *crates] for end in ("", "_move")])
    enemies = np.array([sprite(f"Enemies/{n}{end}") for n in ENEMIES for end in ("", "_move")])
    small = Images(
        np.column_stack([starts, [image.shape for image in backgrounds]]).astype(np.int32),
        reach,
        np.pad(tiles[..., ::-1, FIRST_BLEEDING:], ((0, 0), (1, 1), (0, 0), (0, 0))),
        np.array(
            [[sprite(f"Players/128x256/{p}/alien{p}_{pose}") for pose in POSES] for p in PLAYERS]
        ),
        read(folder, "misc_assets/iconCircle_white") >> 24,
    )
    return small, Tables(
        np.concatenate([*(image.T.ravel() for image in backgrounds), np.zeros(reach, np.uint32)]),
        sheets.TILES.sheets(tiles),
        sheets.OBJECTS.sheets(objects),
        sheets.strips_of(enemies),
    )
