"""Builds a level from its number. The order of the picks is Procgen's, and must not change."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from iape.games.coinrun import world
from iape.games.coinrun.world import NONE, SIZE, Columns, Enemies, Level, Look, Patrols
from iape.games.engine.mersenne import first_outputs
from iape.games.engine.rng import Rng

OUTPUTS = 128  # A level makes at most 124 picks.
FIRST_COLUMN = 5
LAVA_PITS, SAW_PITS, ENEMY_PITS = range(3)
ALWAYS_DROP_HEIGHT = 20
MAY_DROP_HEIGHT = 5
ENEMY_SPEED = 0.15


class Plan(NamedTuple):
    difficulty: Array
    sections: Array
    hazard: Array


class Section(NamedTuple):
    """Where a section lies. `built` is false for the places past a level's last section."""

    start: Array
    width: Array
    height: Array
    built: Array


class Squad(NamedTuple):
    """A section's enemies, which start in neighbouring columns."""

    size: Array
    column: Array
    row: Array
    vx: Array
    themes: Array


class Site(NamedTuple):
    """A level under construction."""

    columns: Columns
    crate_themes: Array
    column: Array
    height: Array
    cursor: Array


@partial(jax.jit, static_argnames="hard")
def generate(number: Array, *, hard: bool) -> tuple[Level, Enemies, Array]:
    """The last is the number of outputs used."""
    outputs = first_outputs(number, OUTPUTS)
    look, rng = _pick_look(outputs, hard)
    difficulty = rng.pick(3) + 1
    plan = Plan(difficulty, rng.pick(difficulty) + difficulty, rng.pick(3))
    site, squads = jax.lax.scan(
        partial(_add_section, outputs, plan, hard),
        _empty_site(rng.cursor),
        jnp.arange(world.MAX_SECTIONS) < plan.sections,
    )
    index = jnp.arange(SIZE)
    columns = _write(site.columns, index == site.column, ground=site.height, coin=site.height)
    columns = _write(columns, index > site.column, ground=SIZE)
    x = squads.column[:, None] + jnp.arange(world.MAX_SECTION_ENEMIES) + 0.5
    patrols = jax.vmap(partial(patrol, columns))(squads)
    enemies = Enemies(x.astype(jnp.float32), squads.vx)
    return Level(columns, site.crate_themes, patrols, look), enemies, site.cursor


def _pick_look(outputs: Array, hard: bool) -> tuple[Look, Rng]:
    rng = Rng(outputs)
    (offset,) = rng.fractions(1, 1)
    background = rng.pick(world.BACKGROUNDS)
    rng.cursor += 2
    if not hard:
        return Look(jnp.int32(0), offset, jnp.int32(0), jnp.int32(0)), rng
    return Look(
        background, offset, rng.pick(world.PLAYER_THEMES), rng.pick(world.GROUND_THEMES)
    ), rng


def _empty_site(cursor: Array) -> Site:
    zeros, nothing = jnp.zeros(SIZE, jnp.int8), jnp.full(SIZE, NONE, jnp.int8)
    ground = jnp.ones(SIZE, jnp.int8).at[0].set(SIZE)
    columns = Columns(
        ground, lava=zeros, island=nothing, fence=nothing, coin=nothing, saw=nothing, crates=zeros
    )
    themes = jnp.full((world.CRATE_STACKS, world.MAX_STACK_HEIGHT, SIZE), NONE, jnp.int8)
    return Site(columns, themes, jnp.int32(FIRST_COLUMN), jnp.int32(1), cursor)


def _add_section(
    outputs: Array, plan: Plan, hard: bool, site: Site, built: Array
) -> tuple[Site, Squad]:
    rng = Rng(outputs, site.cursor)
    extra = plan.difficulty // 3
    rise = rng.pick(4) + 1 + extra
    must_drop = site.height >= ALWAYS_DROP_HEIGHT
    may_drop = ~must_drop & (site.height >= MAY_DROP_HEIGHT)
    drops = must_drop | (may_drop & (rng.pick(2, may_drop) == 1))
    width = rng.pick(2 * plan.difficulty) + 3 + extra
    height = jnp.maximum(site.height + jnp.where(drops, -rise, rise), 1)
    may_be_pit = (width > 7) & (height > 3)
    is_pit = may_be_pit & (rng.pick(20, may_be_pit) >= plan.difficulty)

    index = jnp.arange(SIZE)
    end = site.column + width
    columns = _write(site.columns, built & (index >= site.column) & (index < end), ground=height)
    flat = Section(site.column, width, height, built & ~is_pit)
    columns, crate_themes, flat_squad = _add_flat(rng, plan, hard, flat, columns, site.crate_themes)
    columns, pit_squad = _add_pit(rng, plan, flat._replace(built=built & is_pit), columns)
    # A wall or the coin in the same tile hides a fence: see `tile_at`.
    columns = _write(columns, built & ((index == site.column - 1) | (index == end)), fence=height)
    squad = jax.tree.map(partial(jnp.where, is_pit), pit_squad, flat_squad)
    column, height = jnp.where(built, end, site.column), jnp.where(built, height, site.height)
    return Site(columns, crate_themes, column, height, rng.cursor), squad


def _add_flat(
    rng: Rng, plan: Plan, hard: bool, section: Section, columns: Columns, crate_themes: Array
) -> tuple[Columns, Array, Squad]:
    def spot(when: Array) -> Array:
        return jnp.where(when, section.start + 1 + rng.pick(section.width - 2, when), NONE)

    index = jnp.arange(SIZE)
    roomy = section.built & (section.width > 3)
    saw = spot(roomy & (rng.pick(10, section.built) < 2 * plan.difficulty))
    columns = _write(columns, index == saw, saw=section.height)
    has_enemy = roomy & (rng.pick(10, section.built) < plan.difficulty) & hard
    enemy = spot(has_enemy)
    squad = _pick_squad(rng, has_enemy.astype(jnp.int32), enemy, section.height)
    stacks = []
    for earlier in crate_themes:
        column = spot(section.built)
        placed = section.built & (rng.pick(2, section.built) == 1)
        placed &= (column != saw) & (column != enemy)
        count = placed * (rng.pick(world.MAX_STACK_HEIGHT, placed) + 1)
        themes = rng.picks([world.CRATE_THEMES] * world.MAX_STACK_HEIGHT, count)
        columns = _write(columns, index == column, crates=jnp.maximum(columns.crates, count))
        here = (jnp.arange(world.MAX_STACK_HEIGHT) < count)[:, None] & (index == column)
        stacks.append(jnp.where(here, themes[:, None].astype(jnp.int8), earlier))
    return columns, jnp.stack(stacks), squad


def _add_pit(rng: Rng, plan: Plan, section: Section, columns: Columns) -> tuple[Columns, Squad]:
    left_bank = rng.pick(3, section.built) + 1
    gap = section.width - left_bank - (rng.pick(3, section.built) + 1)
    depth = rng.pick(section.height - 3, section.built) + 1
    start = section.start + left_bank
    into_gap = jnp.arange(SIZE) - start
    in_gap = section.built & (into_gap >= 0) & (into_gap < gap)
    columns = _write(columns, in_gap, ground=1)
    columns = _write(columns, in_gap & (plan.hazard == LAVA_PITS), lava=depth)
    columns = _write(columns, in_gap & (plan.hazard == SAW_PITS), saw=1)
    count = jnp.where(section.built & (plan.hazard == ENEMY_PITS), gap, 0)
    squad = _pick_squad(rng, count, start, jnp.int32(1))

    has_island = section.built & (gap > 4)
    offset = rng.pick(2, has_island) + jnp.where(gap == 5, 1, 2)
    toss = rng.pick(2, has_island)
    length = jnp.where(gap == 7, 5 - offset - toss, toss + 1)
    on_island = has_island & (into_gap >= offset) & (into_gap < offset + length)
    return _write(columns, on_island, island=section.height - 1), squad


def _pick_squad(rng: Rng, count: Array, column: Array, row: Array) -> Squad:
    picks = rng.picks([2, world.ENEMY_THEMES] * world.MAX_SECTION_ENEMIES, 2 * count)
    directions = (jnp.arange(world.MAX_SECTION_ENEMIES) < count) * (2 * picks[::2] - 1)
    vx = ENEMY_SPEED * directions.astype(jnp.float32)
    return Squad(count, column, row, vx, picks[1::2].astype(jnp.int8))


def patrol(columns: Columns, squad: Squad) -> Patrols:
    index = jnp.arange(SIZE)
    tiles = world.tile_at(columns, squad.row)
    turns = world.is_wall(columns, squad.row) | (tiles == world.FENCE)
    left = jnp.where(turns & (index < squad.column), index, 0).max()
    right = jnp.where(turns & (index > squad.column), index, SIZE - 1).min()
    return Patrols(
        squad.size,
        squad.row,
        edges=jnp.array([left + 1, right], jnp.float32),
        hard_edges=jnp.array([tiles[left], tiles[right]], jnp.int32) == world.WALL_BODY,
        crate_by_edge=world.is_crate(columns, squad.row)[jnp.array([left + 2, right - 2])],
        themes=squad.themes,
    )


def _write(columns: Columns, mask: Array, **values: Array | int) -> Columns:
    return columns._replace(
        **{
            name: jnp.where(mask, jnp.asarray(value, jnp.int8), getattr(columns, name))
            for name, value in values.items()
        }
    )
