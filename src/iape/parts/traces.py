"""A digest of what a function computes, from its jaxpr and its constants.

It sees an edit however the code reaches it. But another JAX, or another iape, traces the same code
differently, so two traces compare only within one context.
"""

import functools
import hashlib
import re
from collections.abc import Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend import core

Trace = dict[str, str]
KEY = jax.ShapeDtypeStruct((2,), np.uint32)


def trace_of(function: Callable[..., Any], shapes: tuple[Any, ...], given: Any) -> Trace:
    """`given` is all else that the function was told, such as its options."""
    around = jax.__version__, version("flax"), jax.default_backend(), _own_source(), shapes, given
    return {"context": _digest(repr(around)), "sha256": _digest(jax.make_jaxpr(function)(*shapes))}


def has_changed(saved: Trace | None, trace: Callable[[], Trace]) -> bool:
    """Code that traces differently each time proves nothing by differing."""
    if saved is None:
        return False
    found = trace()
    return found["context"] == saved["context"] and found != saved and trace() == found


@functools.cache
def _own_source() -> str:
    return _digest([path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))])


def _digest(value: Any) -> str:
    digest = hashlib.sha256()
    for piece in _pieces(value):
        digest.update(piece if isinstance(piece, bytes) else f"{piece}\0".encode())
    return digest.hexdigest()


def _pieces(value: Any) -> Iterator[str | bytes]:
    if isinstance(value, core.ClosedJaxpr):  # From JAX 0.11, this is `Jaxpr` and its own `jaxpr`.
        yield from _pieces(value.consts)
        yield from _equations(value.jaxpr)
    elif isinstance(value, core.Jaxpr):
        yield from _equations(value)
    elif isinstance(value, tuple | list):
        yield str(len(value))
        for entry in value:
            yield from _pieces(entry)
    elif isinstance(value, bytes):
        yield value
    elif hasattr(value, "__array__") and not isinstance(value, type):
        is_key = jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
        yield np.asarray(jax.random.key_data(value) if is_key else value).tobytes()
    elif isinstance(value, set | frozenset):
        yield from sorted(map(repr, value))
    elif isinstance(value, type) or not callable(value):  # Others are rules and callbacks.
        yield re.sub(r" at \S+", "", repr(value))  # No address and no path.


def _equations(jaxpr: core.Jaxpr) -> Iterator[str | bytes]:
    numbers: dict[Any, int] = {}

    def named(variables: Any) -> list[Any]:
        return [
            (
                str(v.aval),
                v.val if isinstance(v, core.Literal) else numbers.setdefault(v, len(numbers)),
            )
            for v in variables
        ]

    yield from _pieces(named([*jaxpr.constvars, *jaxpr.invars]))
    for step in jaxpr.eqns:
        operands = named([*step.invars, *step.outvars])
        yield from _pieces([step.primitive.name, operands, sorted(step.params.items())])
    yield from _pieces(named(jaxpr.outvars))
