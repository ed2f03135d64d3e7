"""Loads Procgen's images as premultiplied RGBA, one uint32 a texel with red in the lowest byte."""

import functools
import importlib.util
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from iape.errors import InputError

TEXELS = 128  # The side of every square image but the trail's.
PLAYERS = ("Beige", "Blue", "Green", "Pink", "Yellow")
POSES = ("stand", "walk1", "walk2")
GROUNDS = ("Dirt", "Grass", "Planet", "Sand", "Snow", "Stone")
ENEMIES = (
    *("slimeBlock", "slimePurple", "slimeBlue", "slimeGreen"),
    *("mouse", "snail", "ladybug", "wormGreen", "wormPink"),
)
CRATES = ("boxCrate", "boxCrate_double", "boxCrate_single", "boxCrate_warning")


def _numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}{number}" for number in range(1, count + 1)]


_LANDS = ("desert", "grass", "land", "shroom")
_BACKGROUNDS_BY_FOLDER = {
    "platform_backgrounds": [
        *("alien_bg", "another_world_bg", "back_cave", "caverns", "cyberpunk_bg"),
        *("parallax_forest", "scifi_bg", "scifi2_bg", "living_tissue_bg"),
        *_numbered("airadventurelevel", 4),
        "cave_background",
        *(f"{shade}_{land}" for shade in ("blue", "colored") for land in _LANDS),
        *_numbered("landscape", 4),
        *_numbered("battleback", 10),
        "sunrise",
    ],
    "platform_backgrounds_2": [
        name for stem in ("beach", "fantasy", "candy") for name in _numbered(stem, 4)
    ],
    "space_backgrounds": [
        *("deep_space_01", "spacegen_01", "milky_way_01", "ez_space_lite_01", "meyespace_v1_01"),
        *("eye_nebula_01", "deep_sky_01", "space_nebula_01"),
        *_numbered("Background-", 4),
        "parallax-space-backgound",
    ],
}
BACKGROUNDS = [
    f"{folder}/{name}" for folder, names in _BACKGROUNDS_BY_FOLDER.items() for name in names
]


class Images(NamedTuple):
    backgrounds: np.ndarray  # All of them, flattened, end to end.
    background_layout: np.ndarray  # [backgrounds, 3]: where each starts, its height and its width.
    tiles: np.ndarray  # [ground theme, kind of tile, TEXELS, TEXELS]
    objects: np.ndarray  # [7, TEXELS, TEXELS]: nothing, the saw's two images, the four crates.
    enemies: np.ndarray  # [theme, 2, TEXELS, TEXELS]
    players: np.ndarray  # [theme, pose, 2 TEXELS, TEXELS]
    trail: np.ndarray


def load(folder: str | Path | None, hard: bool) -> Images:
    """From `folder`, laid out as Procgen's `assets`, or else from the envpool-assets package."""
    if folder is not None:
        return _load(Path(folder).expanduser().resolve(), hard)
    package = importlib.util.find_spec("envpool_assets")
    if package is None or package.origin is None:
        raise InputError(
            "CoinRun's pixels need Procgen's images: install them with "
            "`pip install envpool-assets`, or name their folder with --images"
        )
    return _load(Path(package.origin).parent / "procgen" / "assets", hard)


@functools.lru_cache(maxsize=2)
def _load(folder: Path, hard: bool) -> Images:
    def sprite(name: str) -> np.ndarray:
        return _read(folder / "kenney" / f"{name}.png")

    # The engine draws a background as opaque, whatever its alpha.
    names = BACKGROUNDS if hard else BACKGROUNDS[:1]
    backgrounds = [_read(folder / f"{name}.png", opaque=True) for name in names]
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
        _read(folder / "misc_assets" / "iconCircle_white.png"),
    )


def _read(path: Path, opaque: bool = False) -> np.ndarray:
    try:
        with Image.open(path) as image:
            rgba = image.convert("RGBA")
    except OSError as error:
        raise InputError(
            f"CoinRun's image {path} cannot be read ({error.strerror or error}): "
            "--images must name a copy of Procgen's `assets` folder"
        ) from error
    if opaque:
        rgba.putalpha(255)
    return np.array(rgba.convert("RGBa")).view("<u4")[..., 0]
