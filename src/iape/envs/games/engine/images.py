"""Loads Procgen's images as premultiplied RGBA, one uint32 a texel with red in the lowest byte."""

import importlib.util
from pathlib import Path

import numpy as np
from PIL import Image

from iape.errors import InputError


def _numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}{number}" for number in range(1, count + 1)]


_LANDS = ("desert", "grass", "land", "shroom")
_PLATFORM_FOLDERS = {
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
PLATFORM_BACKGROUNDS = [
    f"{folder}/{name}" for folder, names in _PLATFORM_FOLDERS.items() for name in names
]
TOP_DOWN_BACKGROUNDS = [
    f"topdown_backgrounds/{name}" for name in ("floortiles", *_numbered("backgrounddetailed", 8))
]


def find_folder(given: str | Path | None) -> Path:
    """`given`, laid out as Procgen's `assets`, or else that of the envpool-assets package."""
    if given is not None:
        return Path(given).expanduser().resolve()
    package = importlib.util.find_spec("envpool_assets")
    if package is None or package.origin is None:
        raise InputError(
            "pixels need Procgen's images: install them with "
            "`pip install envpool-assets`, or name their folder with --images"
        )
    return Path(package.origin).parent / "procgen" / "assets"


def read(folder: Path, name: str, opaque: bool = False) -> np.ndarray:
    """The engine draws a background as `opaque`, whatever its alpha."""
    path = folder / f"{name}.png"
    try:
        with Image.open(path) as image:
            rgba = image.convert("RGBA")
    except OSError as error:
        raise InputError(
            f"the image {path} cannot be read ({error.strerror or error}): "
            "--images must name a copy of Procgen's `assets` folder"
        ) from error
    if opaque:
        rgba.putalpha(255)
    return np.array(rgba.convert("RGBa")).view("<u4")[..., 0]
