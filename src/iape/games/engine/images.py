"""Loads Procgen's images as premultiplied RGBA, one uint32 a texel with red in the lowest byte."""

import functools
import importlib.util
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from PIL import Image

from iape.errors import InputError


def numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}{number}" for number in range(1, count + 1)]


_LANDS = ("desert", "grass", "land", "shroom")
_PLATFORM_FOLDERS = {
    "platform_backgrounds": [
        *("alien_bg", "another_world_bg", "back_cave", "caverns", "cyberpunk_bg"),
        *("parallax_forest", "scifi_bg", "scifi2_bg", "living_tissue_bg"),
        *numbered("airadventurelevel", 4),
        "cave_background",
        *(f"{shade}_{land}" for shade in ("blue", "colored") for land in _LANDS),
        *numbered("landscape", 4),
        *numbered("battleback", 10),
        "sunrise",
    ],
    "platform_backgrounds_2": [
        name for stem in ("beach", "fantasy", "candy") for name in numbered(stem, 4)
    ],
    "space_backgrounds": [
        *("deep_space_01", "spacegen_01", "milky_way_01", "ez_space_lite_01", "meyespace_v1_01"),
        *("eye_nebula_01", "deep_sky_01", "space_nebula_01"),
        *numbered("Background-", 4),
        "parallax-space-backgound",
    ],
}
PLATFORM_BACKGROUNDS = [
    f"{folder}/{name}" for folder, names in _PLATFORM_FOLDERS.items() for name in names
]
TOP_DOWN_BACKGROUNDS = [
    f"topdown_backgrounds/{name}" for name in ("floortiles", *numbered("backgrounddetailed", 8))
]
SPACE_BACKGROUNDS = [name for name in PLATFORM_BACKGROUNDS if name.startswith("space")]
WATER_BACKGROUNDS = [
    f"water_backgrounds/{name}" for name in (*numbered("water", 4), *numbered("underwater", 3))
]
EXPLOSIONS = numbered("explosion", 5)
CLOUDS = numbered("spaceEffect", 9)
METEORS = [*numbered("spaceMeteors_00", 4), *numbered("meteorGrey_big", 4)]
# Of Climber's and Jumper's walls.
WALL_TOPS = [f"platformer/tile{name}" for name in ("Blue_05", "Green_05", "Yellow_06", "Brown_06")]
WALL_BODIES = [
    f"platformer/tile{name}" for name in ("Blue_08", "Green_08", "Yellow_09", "Brown_09")
]


class Atlas(NamedTuple):
    """Where images lie among texels that are end to end. Texel 0 is transparent."""

    layouts: dict[str, np.ndarray]  # For each role, [images, 3]: a start, a height and a width.
    opaque: set[str]

    def place(self, role: str, theme: Any) -> tuple[Any, ...]:
        layout = self.layouts[role]
        return tuple(layout[0] if theme is None else jnp.take(layout, theme, 0, mode="clip"))


@functools.lru_cache(maxsize=4)
def load_atlas(
    folder: Path, roles: tuple[tuple[str, tuple[str, ...]], ...]
) -> tuple[Atlas, np.ndarray]:
    """And its texels. A name without a folder is in `misc_assets`."""
    atlas, texels, start = Atlas({}, set()), [np.zeros(1, np.uint32)], 1
    for role, names in roles:
        paths = [name if "/" in name else f"misc_assets/{name}" for name in names]
        pictures = [read(folder, path, opaque=role == "background") for path in paths]
        ends = start + np.cumsum([picture.size for picture in pictures])
        shapes = [picture.shape for picture in pictures]
        atlas.layouts[role] = np.column_stack([[start, *ends[:-1]], shapes]).astype(np.int32)
        if all(picture.min() >> 24 == 255 for picture in pictures):
            atlas.opaque.add(role)
        texels, start = [*texels, *map(np.ravel, pictures)], ends[-1]
    return atlas, np.concatenate(texels)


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
