"""What a level is made of. x runs right, y runs up, and tile (i, j) covers [i, i+1) x [j, j+1)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

SIZE = 64
VIEW = 13  # Tiles across the picture.
AIR, WALL_BODY, WALL_TOP, LAVA_BODY, LAVA_TOP, COIN, FENCE = range(7)

MAX_SECTIONS = 5
MAX_SECTION_ENEMIES = 7
CRATE_STACKS = 2
MAX_STACK_HEIGHT = 3
BACKGROUNDS, PLAYER_THEMES, GROUND_THEMES, ENEMY_THEMES, CRATE_THEMES = 62, 5, 6, 9, 4

OBJECT_HALF_SIZE = 0.5
PLAYER_HALF_WIDTH = 0.5
PLAYER_HALF_HEIGHT = 0.5787
NONE = -100  # In place of a row or a theme. No view reaches this far below the grid.


class Columns(NamedTuple):
    """The grid, column by column: [SIZE] int8 each, a tenth of the memory that tiles would take."""

    ground: Array  # Its height; SIZE for a column that is wall all the way up.
    lava: Array  # The highest row of lava, or 0.
    island: Array  # The row of a floating wall top.
    fence: Array
    coin: Array
    saw: Array
    crates: Array  # How many stand on the ground.


class Patrols(NamedTuple):
    """Each section's enemies share a row and two turning points: [MAX_SECTIONS] each."""

    size: Array
    row: Array
    edges: Array  # [..., 2]: the x at which they turn, left and right.
    hard_edges: Array  # [..., 2]: whether wall body stands there, which slows them.
    crate_by_edge: Array  # [..., 2]: whether a crate stands in the second tile from it.
    themes: Array  # [..., MAX_SECTION_ENEMIES]


class Enemies(NamedTuple):
    """[MAX_SECTIONS, MAX_SECTION_ENEMIES] each. A section uses its first `size` places."""

    x: Array
    vx: Array


class Look(NamedTuple):
    """The paper's observation modality: it tells levels apart and does not affect play."""

    background: Array
    background_offset: Array
    player_theme: Array
    ground_theme: Array


class Level(NamedTuple):
    columns: Columns
    crate_themes: Array  # [CRATE_STACKS, MAX_STACK_HEIGHT, SIZE]; both stacks may share a column.
    patrols: Patrols
    look: Look


def columns_at(columns: Columns, indices: Array) -> Columns:
    """The edge columns are solid, so they also stand for everything outside the grid."""
    indices = jnp.clip(indices, 0, SIZE - 1)
    return jax.tree.map(lambda column: column[indices].astype(jnp.int32), columns)


def is_wall(columns: Columns, row: Array) -> Array:
    return (row < columns.ground) | (row == columns.island) | (row >= SIZE - 1)


def is_lava(columns: Columns, row: Array) -> Array:
    return (row >= 1) & (row <= columns.lava)


def is_crate(columns: Columns, row: Array) -> Array:
    return (row >= columns.ground) & (row < columns.ground + columns.crates)


def tile_at(columns: Columns, row: Array) -> Array:
    """The kind of tile in `row` of each of the columns; the two broadcast."""
    is_top = ((row == columns.ground - 1) | (row == columns.island)) & (row < SIZE - 1)
    tile = jnp.where(row == columns.fence, FENCE, AIR)
    tile = jnp.where(row == columns.coin, COIN, tile)
    tile = jnp.where(
        is_lava(columns, row), jnp.where(row == columns.lava, LAVA_TOP, LAVA_BODY), tile
    )
    return jnp.where(is_wall(columns, row), jnp.where(is_top, WALL_TOP, WALL_BODY), tile)


def enemies_present(patrols: Patrols) -> Array:
    return jnp.arange(MAX_SECTION_ENEMIES) < patrols.size[:, None]
