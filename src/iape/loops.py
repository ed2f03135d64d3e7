"""For loops of small steps. Each kernel costs microseconds, however little it does."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array


def fused_scan(
    step: Callable[[Any, Any], Any], carry: Any, items: Any, unroll: int, reverse: bool = False
) -> Any:
    """As `lax.scan`. An accelerator takes `unroll` steps a turn, and a CPU one."""
    scan = partial(jax.lax.scan, step, reverse=reverse)
    return jax.lax.platform_dependent(carry, items, cpu=scan, default=partial(scan, unroll=unroll))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Bundle:
    """A tree whose leaves of one rank are one array, which a scan stores with one kernel."""

    joined: Array  # int32 [leaves, ...]
    others: list[Any]  # With None in each one's place.
    layout: Any = field(metadata={"static": True})

    @staticmethod
    def of(tree: Any, rank: int = 1) -> "Bundle":
        leaves, structure = jax.tree.flatten(tree)
        fits = [leaf.ndim == rank and leaf.dtype in (bool, "int32", "float32") for leaf in leaves]
        joined = [leaf for leaf, own in zip(leaves, fits, strict=True) if own]
        words = [v.astype(jnp.int32) if v.dtype == bool else v.view(jnp.int32) for v in joined]
        others = [None if own else leaf for leaf, own in zip(leaves, fits, strict=True)]
        return Bundle(jnp.stack(words), others, (structure, tuple(v.dtype for v in joined)))

    def opened(self) -> Any:
        """After the scan, which has put its own axis first."""
        structure, types = self.layout
        rows = zip(jnp.unstack(self.joined, axis=1), types, strict=True)
        joined = (row != 0 if kind == "bool" else row.view(kind) for row, kind in rows)
        return structure.unflatten(next(joined) if leaf is None else leaf for leaf in self.others)


def by_device(function: Callable[[Any, Any], Any], shared: Any, rows: Any) -> Any:
    """`function(shared, rows)`, where each device loops over its own share of the rows.

    Left to the compiler, every device would make every turn of such a loop.
    """
    leaves = jax.tree.leaves(rows)
    mesh = max((jax.typeof(leaf).sharding.mesh for leaf in leaves), key=lambda own: own.size)
    if mesh.size < 2 or mesh.auto_axes != mesh.axis_names or len(leaves[0]) % mesh.size:
        return function(shared, rows)
    split = jax.P(mesh.axis_names)
    specs: Any = {"in_specs": (jax.P(), split), "out_specs": split}
    return jax.shard_map(function, mesh=mesh, check_vma=False, **specs)(shared, rows)
