"""Finds a free spot for a new body, with all the tries at once."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from iape.games.engine.bodies import Bodies, make, touches
from iape.games.engine.rng import Rng, as_fractions, first_true

ENGINE_TRIES = 101  # The last of them stands, free or not.


def free_spot(
    rng: Rng, body: Bodies, area: tuple[Any, ...], others: Bodies, tries: int = 32
) -> Bodies:
    """`area` is a left edge, a bottom edge, a width and a height. A dead body uses no outputs."""
    halves = body.half_width, body.half_height
    # Along an axis with no room, the body is centred, and no output is used.
    uses = [jnp.int32(length > 2 * half) for length, half in zip(area[2:], halves, strict=True)]

    def coordinates(axis: int) -> Any:
        start, length, half = area[axis], area[2 + axis], halves[axis]
        fractions = as_fractions(rng.ahead(sum(uses) * np.arange(tries) + axis * uses[0]))
        spread = (length - 2 * half) * fractions + half + start
        return jnp.where(uses[axis], spread, start + length / 2)

    spots = make(coordinates(0), coordinates(1), halves)
    first = first_true(~touches(spots, others))
    kept = jnp.minimum(first, tries - 1)
    rng.skip(body.alive * sum(uses) * (kept + 1))
    rng.run_out(body.alive & (first == tries) & (tries < ENGINE_TRIES))
    return body.set(x=spots.x[kept], y=spots.y[kept])
