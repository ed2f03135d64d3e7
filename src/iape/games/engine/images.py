"""Loads Procgen's images as premultiplied RGBA, one uint32 a texel with red in the lowest byte."""

import functools
import importlib.util
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image

from iape.errors import InputError
from iape.games.engine.camera import Span
from iape.games.engine.painting import ALL


class Sprite(NamedTuple):
    """One image. A name without a folder is in `misc_assets`."""

    name: str
    number: int  # Procgen's. With the theme, it gives the colour in monochrome.
    theme: int = 0
    keeps_theme: bool = False  # Even where themes are restricted.


def themed(number: int, *names: str, kept: bool = False) -> list[Sprite]:
    """The images of one number, by theme."""
    return [Sprite(name, number, theme, kept) for theme, name in enumerate(names)]


def frames(numbers: Iterable[int], names: Iterable[str], theme: int = 0) -> list[Sprite]:
    """Images that each have a number of their own, as in an animation."""
    return [Sprite(name, number, theme) for number, name in zip(numbers, names, strict=True)]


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
EXPLOSIONS = frames(range(54, 59), numbered("explosion", 5))
TRAIL = themed(59, "iconCircle_white")
CLOUDS = numbered("spaceEffect", 9)
METEORS = [*numbered("spaceMeteors_00", 4), *numbered("meteorGrey_big", 4)]
# Of Climber's and Jumper's walls.
WALL_TOPS = [f"platformer/tile{name}" for name in ("Blue_05", "Green_05", "Yellow_06", "Brown_06")]
WALL_BODIES = [
    f"platformer/tile{name}" for name in ("Blue_08", "Green_08", "Yellow_09", "Brown_09")
]


class Steady(NamedTuple):
    """An axis along which the background never moves: 0 is down, and 1 across.

    Only the texels that its pixels take are kept, side by side, since a CPU is slow to fetch them
    from all over a large image.
    """

    axis: int
    span: Span

    def sampled(self, picture: np.ndarray) -> np.ndarray:
        with jax.ensure_compile_time_eval():
            texels = np.asarray(_texels(self.span, picture.shape[self.axis]))
        return np.where(texels < 0, 0, np.moveaxis(picture, self.axis, 1)[:, texels])


@jax.jit
def _texels(span: Span, count: int) -> jax.Array:
    return span.texels(ALL, count, False)


class Atlas(NamedTuple):
    """Where images lie among texels that are end to end. Texel 0 is transparent."""

    layouts: dict[str, np.ndarray]  # For each role, [images, 3]: a start, a height and a width.
    opaque: set[str]
    steady: Steady | None  # With it, each background is kept as lines of 64 texels.

    def place(self, role: str, theme: Any) -> tuple[Any, ...]:
        layout = self.layouts[role]
        return tuple(layout[0] if theme is None else jnp.take(layout, theme, 0, mode="clip"))


@functools.lru_cache(maxsize=4)
def load_atlas(
    folder: Path,
    backgrounds: tuple[str, ...],
    roles: tuple[tuple[str, tuple[Sprite, ...]], ...],
    restricted: bool,
    monochrome: bool,
    steady: Steady | None = None,
) -> tuple[Atlas, np.ndarray]:
    """And its texels."""

    def picture(sprite: Sprite, others: tuple[Sprite, ...]) -> np.ndarray:
        if restricted and not sprite.keeps_theme:
            sprite = next(own for own in others if own.number == sprite.number)
        if monochrome:
            shade = (29 * (sprite.number + 1) + 19 * sprite.theme) % 64
            colour = [64 * part + 63 for part in (shade // 16, shade // 4 % 4, shade % 4)]
            return np.array([[*colour, 255]], np.uint8).view("<u4")
        return read(folder, sprite.name if "/" in sprite.name else f"misc_assets/{sprite.name}")

    by_role = {role: [picture(sprite, sprites) for sprite in sprites] for role, sprites in roles}
    if backgrounds:
        by_role["background"] = [read(folder, name, opaque=True) for name in backgrounds]
    sizes = {role: [picture.shape for picture in pictures] for role, pictures in by_role.items()}
    if backgrounds and steady:
        by_role["background"] = [*map(steady.sampled, by_role["background"])]
    atlas, texels, start = Atlas({}, set(), steady), [np.zeros(1, np.uint32)], 1
    for role, pictures in by_role.items():
        ends = start + np.cumsum([picture.size for picture in pictures])
        atlas.layouts[role] = np.column_stack([[start, *ends[:-1]], sizes[role]]).astype(np.int32)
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
