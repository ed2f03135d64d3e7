"""Compiles training for an H100, on any machine. Nothing runs, so there are no times."""

import importlib
import importlib.util
import logging
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import topologies

from iape.config.settings import make_settings
from iape.errors import InputError
from iape.experiments.speed import hlo
from iape.experiments.speed.suites import PLAIN_PPO
from iape.games import GAMES
from iape.parts.fingerprints import KEY
from iape.runs.build import build
from iape.storage.files import write_text
from iape.training.step import step

# An H100 with 80 GB, as XLA's GpuTargetConfigProto.
H100 = """
platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info { major: 9 minor: 12 } runtime_version { major: 13 }
gpu_device_info {
  cuda_compute_capability { major: 9 } core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  device_memory_size: 85000000000 memory_bandwidth: 3352320000000 l2_cache_size: 52428800
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472 registers_per_block_limit: 65536 registers_per_core_limit: 65536
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
}
"""


class Program(NamedTuple):
    """`kind` is iape or rejax, for an iteration of training, or step, for one of the game."""

    kind: str
    given: dict[str, Any]
    saved_as: str | None = None


PAPER = {"preset": "paper", "precision": "bf16"}
PROGRAMS = {
    "paper": Program("iape", PAPER, "paper.hlo"),
    "quick": Program("iape", {}, "quick.hlo"),
    "quick, unbounded": Program("iape", {"unbounded": True}),
    "ppo": Program("iape", PLAIN_PPO),
    "rejax": Program("rejax", PLAIN_PPO),
    **{f"{name} step": Program("step", {**PAPER, "env": name}) for name in GAMES},
}


def findings(results: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    """Each figure beside the most that it should be."""

    def figure(name: str, quantity: str = "kernels") -> float:
        return results.get(name, {}).get(quantity, math.nan)

    rows = [
        ("paper, kernels", figure("paper"), 110_000),
        ("quick, kernels", figure("quick"), 4500),
        ("quick, unbounded, waits in 16 steps", figure("quick, unbounded", "waits") / 2, 1),
        ("ppo, kernels over Rejax's", figure("ppo") / figure("rejax"), 0.8),
    ]
    for name in GAMES:
        # More than it takes, since CoinRun's share is not taken off.
        memory = figure("paper", "device_gb") + figure(f"{name} step", "device_gb")
        rows += [(f"{name}, kernels a step", figure(f"{name} step"), 400)]
        rows += [(f"{name}, GB with paper's learner", memory, 12)]
    return [
        {"title": title, "found": found, "target": f"<= {most}", "met": found <= most}
        for title, found, most in rows
        if not math.isnan(found)
    ]


def check_compiler() -> None:
    if importlib.util.find_spec("jax_cuda13_plugin") is None:
        raise InputError("XLA's GPU compiler is missing: install the extra `kernels`")


def measure(program: Program, folder: Path) -> dict[str, Any]:
    """It needs a process of its own, in which JAX has not started."""
    logging.getLogger("jax._src.xla_bridge").disabled = True  # The plugin finds no card.
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_compilation_cache", False)
    function, shapes = _traced(program)
    (card,) = topologies.get_topology_desc(
        "h100", "cuda", target_config=H100, topology="1x1x1"
    ).devices
    place = jax.sharding.SingleDeviceSharding(card)
    shapes = jax.tree.map(lambda s: jax.ShapeDtypeStruct(s.shape, s.dtype, sharding=place), shapes)
    lowered, started = jax.jit(function, donate_argnums=1).lower(*shapes), time.process_time()
    compiled = lowered.compile({"xla_gpu_autotune_level": "0"})
    seconds, text = time.process_time() - started, str(compiled.as_text())
    if program.saved_as:
        write_text(folder / program.saved_as, text)
    sizes: Any = compiled.memory_analysis()
    memory = sizes.temp_size_in_bytes + sizes.argument_size_in_bytes + sizes.output_size_in_bytes
    memory -= sizes.alias_size_in_bytes
    return {**hlo.count(text)._asdict(), "device_gb": memory / 1e9, "compile_seconds": seconds}


def _traced(program: Program) -> tuple[Callable[..., Any], Any]:
    """A function, and its arguments' shapes: tables, the state, and perhaps more."""
    experiment = build(make_settings(**program.given), {})
    if program.kind == "rejax":
        algorithm = importlib.import_module("iape.experiments.peers.rejax_ppo").make_ppo(experiment)
        state = jax.eval_shape(algorithm.init_state, KEY)
        return lambda _, state: algorithm.train_iteration(state), (None, state)
    loop = experiment.loop("gpu")
    batch, tables = loop.batch, loop.batch.table_shapes()
    if program.kind == "step":

        def play(tables: Any, states: Any, actions: Any) -> Any:
            env = batch.env.with_tables(tables.own)
            states, *results = jax.vmap(env.step)(states, actions)
            return states, jax.vmap(env.observe)(states), results

        numbers = np.zeros(batch.size, np.int32)
        return play, (tables, jax.eval_shape(jax.vmap(batch.env.reset), numbers), numbers)

    def first(tables: Any, key: Any) -> Any:
        own = loop.with_tables(tables)
        state = own.init(key)
        games = batch.resume(state.games, state.actor.returns)
        return state._replace(games=games._replace(stock=own.empty_stock()))

    def iterate(tables: Any, state: Any, rates: Any) -> Any:
        return step(loop.plan, rates, batch.with_tables(tables), state)

    return iterate, (
        tables,
        jax.eval_shape(first, tables, KEY),
        jax.tree.map(np.float32, loop.rates),
    )
