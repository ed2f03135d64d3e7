"""Counts the work in a jaxpr that a TPU does one piece at a time."""

import math
from typing import NamedTuple

from jax.extend import core


class Work(NamedTuple):
    indices: float  # Gathered, scattered or sliced. One that picks a whole row counts once.
    turns: float  # Of loops. Infinite if their number depends on the data.


def count_work(jaxpr: core.Jaxpr) -> Work:
    indices = turns = 0.0
    for equation in jaxpr.eqns:
        name = equation.primitive.name
        if name == "gather" or name.startswith("scatter"):
            indices += math.prod(equation.invars[1].aval.shape[:-1])  # type: ignore[attr-defined]
        indices += name in ("dynamic_slice", "dynamic_update_slice")
        # Of a branch, the costliest side.
        inner = max(map(count_work, core.jaxprs_in_params(equation.params)), default=Work(0, 0))
        if name == "while":
            return Work(math.inf, math.inf)
        repeats = equation.params["length"] if name == "scan" else 1
        indices += repeats * inner.indices
        turns += repeats * (inner.turns + (name == "scan"))
    return Work(indices, turns)
