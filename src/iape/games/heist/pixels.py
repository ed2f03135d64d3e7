"""Procgen's picture of Heist."""

import functools
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine import grid, images
from iape.games.engine.board import Backdrop, Camera, TileLayer
from iape.games.engine.painting import PIXELS, TILE_BLEED, look_up, over, texel_at, to_rgb
from iape.games.heist import dynamics
from iape.games.heist.dynamics import DOOR_HALF, GEM_HALVES, KEY_HALVES, PLAYER_HALF, State
from iape.games.heist.levels import COLOURS

_reals = functools.partial(np.array, dtype=np.float32)
SPRITES = (
    *(f"key{colour}" for colour in ("Blue", "Green", "Red")),
    *(f"lock_{colour}" for colour in ("blue", "green", "red")),
    *("gemYellow", "spaceAstronauts_008"),
)
HALVES = _reals(
    [*[KEY_HALVES] * COLOURS, *[[DOOR_HALF] * 2] * COLOURS, GEM_HALVES, [PLAYER_HALF] * 2]
)
PATCH = 8  # Every sprite fits in a square of this many pixels.
HELD_SIZE, HELD_RIGHT, HELD_DOWN = _reals([3.84, 2.377]), 61.6, 3.817
RIGHTWARD, DOWNWARD = _reals([1, 0]), _reals([0, -1])
TIE = 2e-5  # In pixels. A centre on a texel boundary goes to the texel on this side of it.


class Painter(NamedTuple):
    camera: Camera
    tie: float
    texels: np.ndarray  # All sprites, flattened, end to end, and then one that is transparent.
    shapes: np.ndarray  # [sprites, 3]: where each starts, its height and its width.
    scenery: Any  # With a fixed camera, a Backdrop and a TileLayer. Otherwise each image's side.


@functools.lru_cache(maxsize=3)
def load(folder: Path, camera: Camera, ties_go_up: bool) -> tuple[Painter, np.ndarray]:
    sprites = [images.read(folder, f"misc_assets/{name}") for name in SPRITES]
    wall = images.read(folder, "kenney/Ground/Dirt/dirtCenter")
    backgrounds = [images.read(folder, name, opaque=True) for name in images.TOP_DOWN_BACKGROUNDS]
    scenery: Any
    if camera.follows:
        large, scenery = _end_to_end([*backgrounds, wall])
    else:
        scenery = Backdrop(camera, backgrounds), TileLayer(camera, [wall], bleeds=True)
        large = scenery[0].strips
    return Painter(camera, TIE if ties_go_up else -TIE, *_end_to_end(sprites), scenery), large


def render(painter: Painter, large: Any, state: State) -> Array:
    camera, level, player = painter.camera, state.level, state.player
    position, unit = jnp.array([player.x, player.y]), PIXELS / camera.view
    centre = position if camera.follows else jnp.full(2, camera.side / 2)
    canvas = (_scrolled if camera.follows else _still)(painter, large, state)

    places = jnp.concatenate([level.keys, level.doors, level.gem[None], position[None]])
    push = jnp.array(grid.push_of(state.facing), jnp.float32)
    facing = push * jnp.where(jnp.all(push != 0), np.float32(np.sqrt(0.5)), 1)
    held_places = [(HELD_RIGHT - HELD_SIZE[0] * colour, HELD_DOWN) for colour in range(COLOURS)]
    corners, patches = jax.vmap(functools.partial(_patch, painter))(
        np.r_[: len(SPRITES), :COLOURS],
        jnp.concatenate(
            [PIXELS / 2 + (places - centre) * _reals([unit, -unit]), _reals(held_places)]
        ),
        jnp.concatenate([2 * unit * HALVES, np.tile(HELD_SIZE, (COLOURS, 1))]),
        jnp.array([*[RIGHTWARD] * (len(SPRITES) - 1), facing, *[DOWNWARD] * COLOURS]),
        jnp.concatenate([dynamics.keys_lying(state), state.standing, np.ones(2, bool), state.held]),
    )
    for (left, top), patch in zip(corners, look_up(painter.texels, patches), strict=True):
        under = jax.lax.dynamic_slice(canvas, (top, left), (PATCH, PATCH))
        canvas = jax.lax.dynamic_update_slice(canvas, over(patch, under), (top, left))
    return to_rgb(canvas)


def _end_to_end(pictures: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    starts = np.cumsum([0] + [picture.size for picture in pictures[:-1]])
    texels = np.concatenate([*(picture.ravel() for picture in pictures), np.zeros(1, np.uint32)])
    return texels, np.column_stack([starts, [p.shape for p in pictures]]).astype(np.int32)


def _still(painter: Painter, strips: Any, state: State) -> Array:
    (backdrop, walls), (x, y) = painter.scenery, dynamics.tile_of(state.player)
    canvas = backdrop.paint(strips, state.level.background, jnp.float32(0), x, y)
    return walls.paint(canvas, ~grid.read(state.level.floor, *painter.camera.shown(x, y)))


def _scrolled(painter: Painter, texels: Any, state: State) -> Array:
    """Walls are opaque, so a pixel shows one texel: the last wall's, or the background's."""
    side, shapes = painter.camera.side, jnp.asarray(painter.scenery)
    offsets = (np.arange(PIXELS) + 0.5 + painter.tie - PIXELS / 2) * painter.camera.view / PIXELS
    x, y = state.player.x + offsets, (state.player.y - offsets)[:, None]

    def index(image: Array | int, across: Array, down: Array) -> Array:
        start, height, width = shapes[image]
        return start + texel_at(down, height)[0] * width + texel_at(across, width)[0]

    indices = index(state.level.background, x / side, 1 - y / side)
    for column in (jnp.floor(x - TILE_BLEED), jnp.floor(x + TILE_BLEED)):
        for row in (jnp.floor(y - TILE_BLEED), jnp.floor(y + TILE_BLEED)):
            across, up = ((d + TILE_BLEED) / (1 + 2 * TILE_BLEED) for d in (x - column, y - row))
            floor = grid.read(state.level.floor, column.astype(jnp.int32), row.astype(jnp.int32))
            indices = jnp.where(floor, indices, index(-1, across, 1 - up))
    return look_up(texels, indices)


def _patch(
    painter: Painter, sprite: Array, centre: Array, size: Array, facing: Array, shown: Array
) -> tuple[Array, Array]:
    """The top left pixel of a square that holds the turned sprite, and each pixel's texel there."""
    corner = jnp.clip(jnp.floor(centre + 0.5).astype(jnp.int32) - PATCH // 2, 0, PIXELS - PATCH)
    right, below = (corner - centre)[:, None] + (np.arange(PATCH) + 0.5 + painter.tie)
    start, height, width = jnp.asarray(painter.shapes)[sprite]
    across = 0.5 + (facing[0] * right - facing[1] * below[:, None]) / size[0]
    down = 0.5 + (facing[1] * right + facing[0] * below[:, None]) / size[1]
    (rows, in_rows), (columns, in_columns) = texel_at(down, height), texel_at(across, width)
    covered = shown & in_rows & in_columns
    return corner, jnp.where(covered, start + rows * width + columns, len(painter.texels) - 1)
