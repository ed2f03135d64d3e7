"""The visitors that a level of StarPilot will bring, in the order in which they enter."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.games.engine.rng import Rng, as_fractions, first_true, modulo

SIDE = 16
SHIP, METEOR, CLOUD, TURRET, FAST_SHIP = range(4, 9)
SHIP_HALF, LARGE_HALF = 0.5, 2
FAST_SPEED, SLOW_SPEED = 0.6, 0.2
LAST_TIME = 500
# The chance that any level needs more groups or visitors is below 1e-9.
MOST_GROUPS, MOST_MEMBERS, MOST_VISITORS = 40, 5, 160
LONGEST_STRETCH = 16
NEVER = 1000


class Queue(NamedTuple):
    numbers: Array  # int16 [visitors, 4]: the step of entry, the kind, the theme and the delay.
    motion: Array  # [visitors, 3]: y, vx and vy.


def is_ship(kind: Array) -> Array:
    return (kind == SHIP) | (kind == FAST_SHIP)


def make_queue(rng: Rng, only_ships: bool, ship_speed: float) -> Queue:
    def group(rng: Rng, time: Array, _: Any) -> tuple[Array, Any]:
        """Only finds where its members' outputs begin."""
        comes = time <= LAST_TIME
        weight = rng.fraction(comes) * (3 if only_ships else 7)
        kind = SHIP + jnp.sum(weight > np.arange(3, 7))
        ships = is_ship(kind)
        size, theme = rng.picks([MOST_MEMBERS, 7], 2 * (comes & ships))
        size, half = comes * (1 + ships * size), jnp.where(ships, SHIP_HALF, LARGE_HALF)
        y, first = (SIDE - 2 * half) * rng.fraction(comes) + half, rng.cursor
        rng.skip(size * (4 + (kind == TURRET)))
        return time + 10 + rng.pick(20, comes), (time, kind, size, theme, y, first)

    end, groups = rng.scan(group, 11 + rng.pick(20), np.arange(MOST_GROUPS))
    sizes = groups[2]
    rng.run_out((end <= LAST_TIME) | (sizes.sum() > MOST_VISITORS))
    made = np.arange(MOST_VISITORS)
    index = jnp.sum(jnp.cumsum(sizes) <= made[:, None], axis=1)
    time, kind, _, theme, y, first = (values[index] for values in groups)
    member = made - (jnp.cumsum(sizes) - sizes)[index]
    outputs = rng.outputs[first + 4 * member + np.arange(5)[:, None]]

    ships, turret = is_ship(kind), kind == TURRET
    delay = jnp.where(turret, 20 + modulo(outputs[3], 10), 10 + modulo(outputs[0], 90))
    course = (as_fractions(outputs[1]) - 0.5) * (np.pi / 2) * (ships & (outputs[2] % 2 == 0))
    from_left = ships & (as_fractions(outputs[3]) > 0.9) & (not only_ships)
    own_theme = modulo(
        jnp.where(turret, outputs[4], outputs[3]), jnp.where(turret, 2, 8 + (kind == CLOUD))
    )
    speed = jnp.where(kind == SHIP, ship_speed, jnp.where(ships, FAST_SPEED, SLOW_SPEED))
    vx = jnp.where(from_left, speed, -speed) * jnp.cos(course)
    entry = jnp.where(made < sizes.sum(), time + 5 * member, NEVER)
    numbers = jnp.column_stack([entry, kind, jnp.where(ships, theme, own_theme), delay])
    order = _order(entry, sizes.sum())
    return Queue(
        numbers.astype(jnp.int16)[order], jnp.column_stack([y, vx, speed * jnp.sin(course)])[order]
    )


def _order(entries: Array, count: Array) -> Array:
    """By entry. Ties are as the engine's unstable sort leaves them, which can change a reward."""
    places = jnp.arange(MOST_VISITORS)

    def cut(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        row, lengths = carry  # A stretch's length stands at its first place.
        low = first_true(lengths > LONGEST_STRETCH)
        high = low + lengths[low]
        choices = jnp.array([low + 1, low + (high - low) // 2, high - 1])
        a, b, c = entries[row[choices]]
        median = choices[
            jnp.where(a > b, jnp.where(b > c, 1, 2 * (a > c)), jnp.where(a > c, 0, 1 + (b > c)))
        ]
        row = row[jnp.where(places == low, median, jnp.where(places == median, low, places))]

        inside, pivot = (places > low) & (places < high), entries[row[low]]
        lefts, rights = inside & (entries[row] <= pivot), inside & (entries[row] >= pivot)
        left_ranks, right_ranks = jnp.cumsum(lefts) - 1, rights.sum() - jnp.cumsum(rights)
        from_left, from_right = _listed(lefts, left_ranks, NEVER), _listed(rights, right_ranks, -1)
        pairs = jnp.sum(from_left < from_right)
        partners = jnp.where(rights & (right_ranks < pairs), from_left[right_ranks], places)
        partners = jnp.where(lefts & (left_ranks < pairs), from_right[left_ranks], partners)
        second = jnp.minimum(from_left[pairs], jnp.where(pairs > 0, from_right[pairs - 1], NEVER))
        lengths = jnp.where(
            places == low, second - low, jnp.where(places == second, high - second, lengths)
        )
        return row[partners], lengths

    whole = jnp.where(places == 0, jnp.minimum(count, MOST_VISITORS), 0)
    row, _ = jax.lax.while_loop(
        lambda carry: carry[1].max() > LONGEST_STRETCH, cut, (places, whole)
    )
    return row[255 - jnp.sort(entries[row] * 256 + 255 - places) % 256]


def _listed(marked: Array, ranks: Array, otherwise: int) -> Array:
    """The places of the marked, by rank."""
    slots = jnp.full(MOST_VISITORS, otherwise).at[jnp.where(marked, ranks, NEVER)]
    return slots.set(np.arange(MOST_VISITORS), mode="drop")
