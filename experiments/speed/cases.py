"""The things that are timed. Each lives in its own process, so that its peak memory is its own."""

import importlib
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import psutil

from iape.config.parts import make_env
from iape.config.settings import Settings, make_settings
from iape.environment import Environment, HostBatch
from iape.envs.batching import DeviceBatch
from iape.envs.player import DeviceAsHostBatch
from iape.experiments.speed.commands import SweepTimer
from iape.hardware import machine
from iape.hardware.cores import split_pixels_over_cores
from iape.procgen import ProcgenEnv
from iape.runs.build import build

COMPILE_EVENT = "/jax/core/compile/backend_compile_duration"
PEERS = ("plain_torch", "recurrent_ppo")
COMMANDS = ("study", "train")


class Case(NamedTuple):
    """`kind` is iape, one_device, rejax or one of PEERS, which train; env, which steps with random
    actions, or bare, which does so with no resets, or procgen, which does so through `ProcgenEnv`;
    or one of COMMANDS, which run a sweep.
    """

    kind: str
    given: dict[str, Any]
    iterations: int  # Rollouts in one timing.


class Timer:
    def __init__(self, case: Case, platform: str) -> None:
        self._compiles = compile_times()
        settings, self._devices = make_settings(**case.given), machine.find_devices(platform)
        jax.config.update("jax_default_device", self._devices[0])
        self._steps, self._iterations = case.iterations * settings.rollout_steps, case.iterations
        self._advance: Callable[[int], Any]
        rejax = case.kind == "rejax" and importlib.import_module("iape.experiments.peers.rejax_ppo")
        started = time.perf_counter()
        if rejax:
            self._advance = rejax.Trainer(build(settings, {})).advance
        elif case.kind in ("iape", "one_device"):
            self._advance = _train(settings, self._devices)
        elif case.kind == "procgen":
            self._advance = _play_as_procgen(settings)
        elif case.kind in ("env", "bare"):
            self._advance = play(settings, self._devices, resets=case.kind == "env")
        else:
            self._advance = _train_peer(case.kind, settings, self._devices[0].platform)
        self._advance(1)
        self._early, self._start_seconds = len(self._compiles), time.perf_counter() - started

    def steps_per_second(self) -> float:
        started = time.perf_counter()
        self._advance(self._iterations)
        return self._steps / (time.perf_counter() - started)

    def totals(self) -> dict[str, Any]:
        on_device = (self._devices[0].memory_stats() or {}).get("peak_bytes_in_use")
        if "torch" in sys.modules and on_device:
            on_device += sys.modules["torch"].cuda.max_memory_allocated()
        return {
            "compile_seconds": sum(self._compiles),
            "start_seconds": self._start_seconds,
            "late_compiles": len(self._compiles) - self._early,
            "peak_gb": _peak_bytes() / 1e9,
            "peak_device_gb": on_device and on_device / 1e9,
            "devices": machine.describe(self._devices, len(self._devices)),
        }


def compile_times() -> list[float]:
    """From now on, the list gets the seconds of each compilation. No cache spares any."""
    jax.config.update("jax_enable_compilation_cache", False)
    seconds: list[float] = []

    def note(event: str, duration_secs: float, **_: Any) -> None:
        if event == COMPILE_EVENT:
            seconds.append(duration_secs)

    jax.monitoring.register_event_duration_secs_listener(note)
    return seconds


def _peak_bytes() -> float:
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


_timers: list[Timer | SweepTimer] = []  # The one that this process serves.


def start(case: Case, platform: str) -> None:
    machine.keep_to(platform)
    if case.kind == "iape":  # As the command `train` does.
        split_pixels_over_cores(make_settings(**case.given))
    is_command = case.kind in COMMANDS
    _timers.append(SweepTimer(*case[:2], platform) if is_command else Timer(case, platform))


def ask(question: str) -> Any:
    return getattr(_timers[0], question)()


def _train(settings: Settings, devices: list[Any]) -> Callable[[int], Any]:
    driver = build(settings, {}).driver(machine.make_layout(settings, devices))
    driver.load(driver.initial(settings.seed))
    return driver.advance


def _train_peer(name: str, settings: Settings, platform: str) -> Callable[[int], Any]:
    experiment = build(settings, {})
    trainer = importlib.import_module(f"iape.experiments.peers.{name}").Trainer(
        experiment.settings,
        experiment.env.spec,
        experiment.env.num_actions,
        _host_batch(experiment.env, settings),
        "cuda" if platform == "gpu" else "cpu",
    )
    return lambda iterations: [trainer.iterate() for _ in range(iterations)]


def _host_batch(env: Any, settings: Settings) -> HostBatch:
    size, levels = settings.num_envs, settings.drawn_range
    if isinstance(env, Environment):
        return DeviceAsHostBatch(DeviceBatch(env, size, levels), jax.random.PRNGKey(0))
    return env.batch(size, levels, np.random.SeedSequence(0))


def _play_as_procgen(settings: Settings) -> Callable[[int], Any]:
    size, random = settings.num_envs, np.random.default_rng(0)
    games = ProcgenEnv(size, settings.env, distribution_mode=settings.mode, rand_seed=0)

    def advance(count: int) -> None:
        for actions in random.integers(games.action_space.n, size=(count * settings.rollout, size)):
            games.step(actions)

    return advance


def play(settings: Settings, devices: list[Any], resets: bool) -> Callable[[int], Any]:
    """Every observation is made and stored."""
    env, shape = make_env(settings, {})[0], (settings.rollout, settings.num_envs)
    random = np.random.default_rng(0)

    def draw() -> np.ndarray:
        return random.integers(env.num_actions, size=shape, dtype=np.int32)

    if not isinstance(env, Environment):
        # EnvPool alone, without our reset between episodes.
        pool = env.pool(settings.drawn_range, list(range(settings.num_envs)))  # type: ignore[attr-defined]
        pool.reset()
        return lambda count: [len(pool.step(actions)) for _ in range(count) for actions in draw()]
    layout = machine.make_layout(settings, devices)
    on_cpu = devices[0].platform == "cpu"
    batch = DeviceBatch(env, settings.num_envs, settings.drawn_range, stocks_up=not on_cpu)
    tables = layout.place(batch.make_tables(), layout.replicated)

    def start(tables: Any, key: jax.Array) -> Any:
        own = batch.with_tables(tables)
        return own.reset(key)[0]._replace(stock=own.empty_stock(settings.rollout))

    def rollout(tables: Any, games: Any, actions: jax.Array, storage: Any) -> Any:
        own = batch.with_tables(tables)

        def bare_step(states: Any, row: jax.Array) -> Any:
            states, *results = jax.vmap(own.env.step)(states, row)
            return states, (jax.vmap(own.env.observe)(states), *results)

        if not resets:  # Each rollout starts from the same states.
            return games, jax.lax.scan(bare_step, games.games.states, actions)[1]

        def body(step: Any, carry: Any, time: jax.Array) -> Any:
            games, outcome = step(carry[1], actions[time])
            return (None, games), outcome

        (_, games), outcomes = own.scan(body, None, games, len(actions))
        return games, outcomes

    games = jax.jit(start, out_shardings=layout.sharded)(tables, jax.random.PRNGKey(0))
    # As in training, each rollout is stored over the last. Fresh pages can cost more than drawing.
    placed = layout.sharded, layout.sharded_after_time
    jitted = jax.jit(rollout, out_shardings=placed, donate_argnums=3, keep_unused=True)
    shapes = jax.eval_shape(rollout, tables, games, draw(), None)[1]
    storage = layout.place(jax.tree.map(lambda s: np.zeros(s.shape, s.dtype), shapes), placed[1])

    def advance(count: int) -> None:
        nonlocal games, storage
        for _ in range(count):
            games, storage = jax.block_until_ready(jitted(tables, games, draw(), storage))

    return advance
