"""CoinRun's images."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from iape.envs.games.common.images import PLATFORM_BACKGROUNDS, read

TEXELS = 128  # The side of every square image but the trail's.
PLAYERS = ("Beige", "Blue", "Green", "Pink", "Yellow")
POSES = ("stand", "walk1", "walk2")
GROUNDS = ("Dirt", "Grass", "Planet", "Sand", "Snow", "Stone")
ENEMIES = (
    *("slimeBlock", "slimePurple", "slimeBlue", "slimeGreen"),
    *("mouse", "snail", "ladybug", "wormGreen", "wormPink"),
)
CRATES = ("boxCrate", "boxCrate_double", "boxCrate_single", "boxCrate_warning")


class Images(NamedTuple):
    backgrounds: np.ndarray  # All of them, flattened, end to end.
    background_layout: np.ndarray  # [backgrounds, 3]: where each starts, its height and its width.
    tiles: np.ndarray  # [ground theme, kind of tile, TEXELS, TEXELS]
    objects: np.ndarray  # [7, TEXELS, TEXELS]: nothing, the saw's two images, the four crates.
    enemies: np.ndarray  # [theme, 2, TEXELS, TEXELS]
    players: np.ndarray  # [theme, pose, 2 TEXELS, TEXELS]
    trail: np.ndarray


@functools.lru_cache(maxsize=2)
def load(folder: Path, hard: bool) -> Images:
    def sprite(name: str) -> np.ndarray:
        return read(folder, f"kenney/{name}")

    names = PLATFORM_BACKGROUNDS if hard else PLATFORM_BACKGROUNDS[:1]
    backgrounds = [read(folder, name, opaque=True) for name in names]
    starts = np.cumsum([0] + [image.size for image in backgrounds[:-1]])
    nothing = np.zeros((TEXELS, TEXELS), np.uint32)
    unthemed = [sprite(name) for name in ("Tiles/lava", "Tiles/lavaTop_low", "Items/coinGold")]
    walls = [
        [sprite(f"Ground/{g}/{g.lower()}{part}") for part in ("Center", "Mid")] for g in GROUNDS
    ]
    saws = [sprite("Enemies/sawHalf"), sprite("Enemies/sawHalf_move")]
    return Images(
        np.concatenate([image.ravel() for image in backgrounds]),
        np.column_stack([starts, [image.shape for image in backgrounds]]).astype(np.int32),
        np.array([[nothing, *pair, *unthemed, nothing] for pair in walls]),
        np.array([nothing, *saws, *(sprite(f"Tiles/{name}") for name in CRATES)]),
        np.array([[sprite(f"Enemies/{name}{end}") for end in ("", "_move")] for name in ENEMIES]),
        np.array(
            [[sprite(f"Players/128x256/{p}/alien{p}_{pose}") for pose in POSES] for p in PLAYERS]
        ),
        read(folder, "misc_assets/iconCircle_white"),
    )
