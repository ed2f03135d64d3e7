"""A part is known by what it does: by what a probe of it gives on fixed inputs.

So an edit is seen however the code reaches it: by a default, a closure or a helper.
"""

import ast
import functools
import hashlib
import inspect
import math
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

KEY = jax.ShapeDtypeStruct((2,), np.uint32)
LEARNER_VERSION = 3  # It rises when the same settings give other updates.
QUICK_TO_COMPILE: Any = {"xla_backend_optimization_level": 0}
TOLERANCE, LOW_PRECISION_TOLERANCE, NOISE = 1e-3, 0.1, 1e-5  # Processors round differently.


class Probe(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    told: Any = None  # All else that the part was given, such as its options.


class Fingerprint(NamedTuple):
    """What is not known of a part is None."""

    source: str | None = None  # The hash of a user's file.
    told: str | None = None  # Only probes that were told the same compare.
    numbers: Any = None  # For each result of the probe: its norm, and a projection of it.
    tolerance: float = TOLERANCE
    program: str | None = None  # The hash of all that the probe computes, or of a game's code.
    compiler: str | None = None  # Another one spells the same program differently.
    label: str | None = None  # What a release without fingerprints knew the part by.

    def differs_from(self, other: "Fingerprint") -> bool:
        """Whether the two are known to be of different code, by the best evidence there is."""
        compares = self.told is not None and self.told == other.told
        if compares and self.program and self.compiler == other.compiler:
            return self.program != other.program
        if self.has_other_source(other) or not compares:
            return self.has_other_source(other)
        if len(self.numbers) != len(other.numbers):
            return True
        own, theirs = (np.reshape(found.numbers, (-1, 2)) for found in (self, other))
        return bool(np.any(np.abs(own - theirs) > self.tolerance * own[:, :1] + NOISE))

    def has_other_source(self, other: "Fingerprint") -> bool:
        return bool(self.source and other.source and self.source != other.source)


def trace(probe: Probe) -> Any:
    with jax.default_matmul_precision("highest"):
        return jax.jit(probe.function).trace(*probe.arguments)


def take(probe: Probe, traced: Any, is_users: bool, source: str | None = None) -> Fingerprint:
    """Running the probe is also the last check of a user's part."""
    with jax.default_matmul_precision("highest"):
        lowered = traced.lower()
        results = lowered.compile(QUICK_TO_COMPILE)(*probe.arguments)
        numbers = [_summary(np.asarray(leaf, float)) for leaf in jax.tree.leaves(results)]
    text = lowered.as_text() if is_users else ""
    shapes = [(np.shape(leaf), str(leaf.dtype)) for leaf in jax.tree.leaves(probe.arguments)]
    releases = jax.default_backend(), *map(version, ("jax", "flax", "iape"))
    return Fingerprint(
        source,
        digest((probe.told, shapes, LEARNER_VERSION)),
        numbers,
        LOW_PRECISION_TOLERANCE if "f16>" in text else TOLERANCE,
        *((digest(text), " ".join(releases)) if is_users else (None, None)),
    )


@functools.cache
def of_code(kind: type) -> Fingerprint:
    """Of the statements of a built-in class's file or folder, and of its bases'.

    It shows an edit only within one release.
    """
    homes = [Path(inspect.getfile(own)) for own in kind.__mro__ if own.__module__.count(".") > 1]
    package = Path(__file__).parents[1]
    files = {
        file
        for home in homes
        for file in (home.parent.glob("*.py") if home.parents[2] == package else [home])
    }
    trees = [ast.dump(ast.parse(file.read_bytes())) for file in sorted(files)]
    release = f"{version('iape')} {sys.version_info[:2]}"
    return Fingerprint(told=kind.__name__, numbers=[], program=digest(trees), compiler=release)


def made_up(shapes: Any, seed: int = 0) -> Any:
    """Fixed arrays of those shapes and types. NumPy never changes this generator's numbers."""
    random = np.random.RandomState(seed)

    def array(like: Any) -> np.ndarray:
        count = min(math.prod(like.shape), 10_007)  # A prime, so that no two rows are the same.
        values: Any = random.normal(size=count)
        if not jax.dtypes.issubdtype(like.dtype, np.floating):
            values = random.randint(256 if like.dtype == np.uint8 else 2, size=count)
        return np.resize(values.astype(like.dtype), like.shape)

    return jax.tree.map(array, shapes)


def digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def _summary(values: np.ndarray) -> list[float]:
    values = np.nan_to_num(values.ravel(), posinf=0, neginf=0)
    direction = made_up(values, seed=1)
    return [float(f"{number:.7g}") for number in (np.linalg.norm(values), values @ direction)]
