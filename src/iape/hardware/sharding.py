"""Games are split over the devices, and everything else is replicated."""

import os
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

CPU_OPTIONS = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}
LEVEL = "xla_backend_optimization_level"


class Layout:
    def __init__(self, devices: Sequence[Any]) -> None:
        # By process, so that each process's games are one run of rows.
        self.devices = sorted(devices, key=lambda device: (device.process_index, device.id))
        mesh = Mesh(np.array(self.devices), ("envs",))
        self.replicated = NamedSharding(mesh, PartitionSpec())
        self.sharded = NamedSharding(mesh, PartitionSpec("envs"))
        self.sharded_after_time = NamedSharding(mesh, PartitionSpec(None, "envs"))
        # The CPU's default order of work keeps twice the activations alive, and is no quicker.
        on_cpu = self.devices[0].platform == "cpu"
        self.compiler_options = CPU_OPTIONS if on_cpu else None
        # This halves the time to compile. A level that the user has set stays.
        is_free = on_cpu and LEVEL not in os.environ.get("XLA_FLAGS", "")
        self.options_for_one_call = {LEVEL: 1} if is_free else None
        self._gather = jax.jit(lambda tree: tree, out_shardings=self.replicated)

    def place(self, tree: Any, sharding: NamedSharding) -> Any:
        """Arrays that every process holds whole -> device arrays."""
        if jax.process_count() == 1:
            return jax.device_put(tree, sharding)
        return jax.tree.map(
            lambda array: jax.make_array_from_callback(array.shape, sharding, array.__getitem__),
            jax.tree.map(np.asarray, tree),
        )

    def fetch(self, tree: Any) -> Any:
        """Device arrays -> whole NumPy arrays, on every process."""
        return jax.tree.map(np.array, tree if jax.process_count() == 1 else self._gather(tree))

    def join_rows(self, tree: Any) -> Any:
        """Each process's own games -> arrays over all games."""
        if jax.process_count() == 1:
            return jax.device_put(tree, self.sharded)
        return jax.tree.map(
            lambda rows: jax.make_array_from_process_local_data(self.sharded, rows), tree
        )

    def own_rows(self, array: jax.Array) -> np.ndarray:
        shards = sorted(array.addressable_shards, key=lambda shard: shard.index[0].start or 0)
        return np.concatenate([np.asarray(shard.data) for shard in shards])
