"""CoinRun's layout: from a start state, and back."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.coinrun import dynamics, levels, world
from iape.games.coinrun.dynamics import Scene
from iape.games.coinrun.world import MAX_STACK_HEIGHT, NONE, SIZE, Columns, Enemies
from iape.games.engine.layout_game import Fault

MOST_CRATES = 64


class CoinRunLayout(NamedTuple):
    """x runs right, and y runs up. The first six have an entry a column, and row 0 means none."""

    ground: Any  # Its height. 64 is a wall all the way up, as the first and last columns must be.
    lava: Any  # The highest row of lava.
    island: Any  # The row of a floating block.
    saw: Any
    fence: Any  # It is not drawn, and only turns enemies round.
    crates: Any  # How many stand on the ground, at most 3.
    player: Any  # Its tile, (x, y).
    coin: Any
    # There are up to 5 groups of up to 7 enemies. A group shares a row, and its turning points.
    enemy_rows: Any  # [5]
    enemy_columns: Any  # [5, 7]
    enemy_directions: Any  # [5, 7]: -1 for left, 1 for right, and 0 where there is no enemy.
    look: Any


def read(game: Scene, look: Array) -> CoinRunLayout:
    columns = jax.tree.map(lambda rows: jnp.maximum(rows, 0).astype(jnp.int32), game.level.columns)
    patrols = game.level.patrols
    present = world.enemies_present(patrols)
    return CoinRunLayout(
        *(getattr(columns, name) for name in CoinRunLayout._fields[:6]),  # type: ignore[call-arg]
        jnp.floor(jnp.array(game.player[:2])).astype(jnp.int32),
        jnp.array([columns.coin.argmax(), columns.coin.max()]),
        jnp.where(patrols.size > 0, patrols.row, 0),
        jnp.where(present, game.enemies.x, 0).astype(jnp.int32),
        jnp.where(present, jnp.sign(game.enemies.vx), 0).astype(jnp.int32),
        look,
    )


def columns_of(layout: CoinRunLayout, xp: Any) -> Columns:
    coin = xp.where(np.arange(SIZE) == layout.coin[0], layout.coin[1], 0)
    rows = {"island": layout.island, "fence": layout.fence, "coin": coin, "saw": layout.saw}
    found = {name: xp.where(own > 0, own, NONE) for name, own in rows.items()}
    return Columns(layout.ground, layout.lava, crates=layout.crates, **found)


def lay_out(layout: CoinRunLayout, other: Scene) -> Scene:
    """`other` is the start of its look. It also fills the slots that are not used."""
    columns = jax.tree.map(lambda rows: rows.astype(jnp.int8), columns_of(layout, jnp))
    order = jnp.argsort(layout.enemy_directions == 0, axis=1, stable=True)
    xs, ways = (jnp.take_along_axis(own, order, 1) for own in layout[9:11])
    sizes, theirs = jnp.sum(ways != 0, axis=1), other.level.patrols
    squads = levels.Squad(sizes, xs[:, 0], layout.enemy_rows, ways, theirs.themes)
    patrols = jax.vmap(partial(levels.patrol, columns))(squads)
    patrols = jax.vmap(lambda own, its: jax.tree.map(partial(jnp.where, own.size > 0), own, its))(
        patrols, theirs
    )._replace(size=sizes)
    enemies = Enemies(jnp.where(ways != 0, xs + 0.5, other.enemies.x), levels.ENEMY_SPEED * ways)

    # A column's crates may be of either of two stacks. That stays wherever it is unchanged.
    one_stack = (np.arange(world.CRATE_STACKS) == 0)[:, None, None]
    stacked = one_stack & (np.arange(MAX_STACK_HEIGHT)[:, None] < columns.crates)
    is_unchanged = columns.crates == other.level.columns.crates
    crates = jnp.where(is_unchanged, other.level.crate_themes, jnp.where(stacked, 0, NONE))
    game = dynamics.start(world.Level(columns, crates, patrols, other.level.look), enemies)
    x, y = (own + (place - 1) for own, place in zip(game.player[:2], layout.player, strict=True))
    return with_look(game._replace(player=game.player._replace(x=x, y=y)), other)


def with_look(game: Scene, other: Scene) -> Scene:
    """The n-th crate or enemy takes the theme of the other's n-th, counting round and round."""

    def matched(own: Array, is_there: Array, theirs: Array, are_there: Array) -> Array:
        listed = theirs.ravel()[jnp.argsort(~are_there.ravel(), stable=True)]
        places = (jnp.cumsum(is_there) - 1) % jnp.maximum(are_there.sum(), 1)
        return jnp.where(is_there, jnp.maximum(listed[places], 0).reshape(own.shape), own)

    both = game.level, other.level
    crates = [part for own in both for part in (own.crate_themes.T, own.crate_themes.T != NONE)]
    enemies = [p for own in both for p in (own.patrols.themes, world.enemies_present(own.patrols))]
    patrols = game.level.patrols._replace(themes=matched(*enemies))
    level = world.Level(game.level.columns, matched(*crates).T, patrols, other.level.look)
    return game._replace(level=level)


def turning_points(layout: CoinRunLayout, xs: Any, rows: Any, xp: Any) -> tuple[Any, Any]:
    """For enemies at those tiles, the nearest columns to each side that turn them."""
    columns, index, row = columns_of(layout, xp), np.arange(SIZE), rows[..., None]
    is_fence = (row == columns.fence) & (row != columns.coin) & ~world.is_lava(columns, row)
    turns = world.is_wall(columns, row) | is_fence
    left = xp.where(turns & (index <= xs[..., None]), index, 0).max(axis=-1)
    return left, xp.where(turns & (index >= xs[..., None]), index, SIZE - 1).min(axis=-1)


def faults(layout: CoinRunLayout, xp: Any) -> list[Fault]:
    columns, index = columns_of(layout, xp), np.arange(SIZE)

    def by_column(cause: str, holds: Any, rows: Any) -> Fault:
        return Fault(cause, holds.any(), (holds.argmax(), xp.asarray(rows)[holds.argmax()]))

    def is_buried(place: Any) -> Any:
        filled = world.is_wall(columns, place[1]) | world.is_lava(columns, place[1])
        return ~(~filled & (index == place[0])).any()

    rows, is_edge = xp.stack(layout[:6]), (index == 0) | (index == SIZE - 1)
    present, xs = layout.enemy_directions != 0, layout.enemy_columns
    ys = layout.enemy_rows[:, None] + 0 * xs
    left, right = turning_points(layout, xs, ys, xp)
    group = np.arange(len(xs)).repeat(xs.shape[1])
    present, xs, ys, left, right = (own.ravel() for own in (present, xs, ys, left, right))
    pairs, same = present & present[:, None], group == group[:, None]
    meet = (left + 1 < right[:, None]) & (left[:, None] + 1 < right)

    def by_enemy(cause: str, holds: Any) -> Fault:
        return Fault(cause, holds.any(), (xs[holds.argmax()], ys[holds.argmax()]))

    too_many = (layout.crates > MAX_STACK_HEIGHT) | (xp.cumsum(layout.crates) > MOST_CRATES)
    return [
        by_column(
            f"a row must be from 0 to {SIZE}", ((rows < 0) | (rows > SIZE)).any(0), index * 0
        ),
        by_column("every column needs ground", layout.ground < 1, index * 0),
        by_column(
            "the first and the last column must be walls",
            is_edge & (layout.ground < SIZE),
            layout.ground,
        ),
        by_column(
            f"a stack has at most {MAX_STACK_HEIGHT} crates, and a layout {MOST_CRATES}",
            too_many,
            layout.ground,
        ),
        by_column(
            "a saw is in a wall", (layout.saw > 0) & world.is_wall(columns, layout.saw), layout.saw
        ),
        Fault(
            "the player is in a wall, in lava or outside", is_buried(layout.player), layout.player
        ),
        Fault(
            "the player needs a free tile above it",
            is_buried(layout.player + np.array([0, 1])),
            layout.player,
        ),
        Fault("the coin is in a wall, in lava or outside", is_buried(layout.coin), layout.coin),
        by_enemy(
            "an enemy's direction must be -1, 0 or 1", abs(layout.enemy_directions.ravel()) > 1
        ),
        by_enemy(
            "an enemy is in a wall or a fence, or has no room to walk", present & (right - left < 3)
        ),
        by_enemy(
            "a group's enemies must share their turning points", (pairs & same & ~meet).any(1)
        ),
        by_enemy(
            "enemies in different rows cannot walk over the same column",
            (pairs & ~same & meet).any(1),
        ),
    ]
