"""Whether a device plays the recorded games as Procgen did, and learns as the CPU does."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from tqdm.contrib.concurrent import thread_map

from iape import envs
from iape.config.settings import Settings, make_settings
from iape.environment import Levels
from iape.envs.batching import DeviceBatch
from iape.games import GAMES
from iape.hardware import machine
from iape.networks.network import exact_products
from iape.runs.build import make_loop
from iape.training import collect
from iape.training.learn import LearnerState, objective
from iape.training.minibatches import Minibatch, take_minibatch
from iape.training.optimizers import make_optimizer
from iape.training.step import Loop

RECORDINGS = Path(__file__).with_name("recordings")
MAX_PIXEL_ERROR, MAX_THREADS = 0.1, 8
# Relative to their length. Adam's first step is nearly a sign, so it magnifies small differences.
TOLERANCES = {"f32": {"gradient": 1e-3, "step": 0.05}, "bf16": {"gradient": 0.1, "step": 0.5}}
Arrays = Mapping[str, np.ndarray]


class Finding(NamedTuple):
    title: str
    found: str
    agrees: bool


def check(platform: str) -> list[Finding]:
    machine.keep_to(platform)
    device = machine.find_devices(platform)[0]

    def on_the_device(name: str, mode: str) -> Finding:
        with jax.default_device(device):
            return replay(name, mode, "pixels", *recorded(name, mode))

    # Nearly all of the time goes to compiling, which threads do side by side.
    modes = [(name, mode) for name, game in GAMES.items() for mode in game.modes]
    threads = min(MAX_THREADS, os.cpu_count() or 1)
    findings = thread_map(
        on_the_device, *zip(*modes, strict=True), max_workers=threads, unit="mode"
    )
    return findings + check_updates(device) + check_levels(device)


def check_updates(device: Any) -> list[Finding]:
    findings = []
    for preset, precision in (("quick", "f32"), ("paper", "f32"), ("paper", "bf16")):
        small = {"precision": precision, "num_envs": 8, "minibatch": 8, "rollout": 32}
        loop, (state, batch) = first_minibatch(make_settings(preset=preset, **small))
        expected, found = (
            one_update(loop, state, batch, where) for where in (jax.devices("cpu")[0], device)
        )
        findings.append(compare(f"Update of {preset}, {precision}", expected, found, precision))
    return findings


def check_levels(device: Any) -> list[Finding]:
    """An accelerator has two ways of its own to get the next level. Both must give the CPU's."""
    env = envs.make("bigfish")  # Random play ends its episodes soon.
    actions = np.random.default_rng(0).integers(env.num_actions, size=(256, 64), dtype=np.int32)

    def play(levels: Levels, stocks_up: bool, where: Any) -> Any:
        batch = DeviceBatch(env, actions.shape[1], levels, stocks_up=stocks_up)

        def body(step: Any, carry: Any, time: jax.Array) -> Any:
            games, outcome = step(carry[1], jnp.asarray(actions)[time])
            return (None, games), (outcome.levels, outcome.rewards, outcome.done)

        def rollout(tables: Any) -> Any:
            own = batch.with_tables(tables)
            return own.scan(body, None, own.reset(jax.random.PRNGKey(0))[0], len(actions))[1]

        with jax.default_device(where):
            return jax.device_get(jax.jit(rollout)(batch.make_tables()))

    findings = []
    for title, levels in (("Kept levels", Levels(0, 200)), ("Levels in stock", Levels(0, 10**9))):
        expected, found = play(levels, False, jax.devices("cpu")[0]), play(levels, True, device)
        same = np.all(np.equal(expected, found), axis=(0, 1))
        text = f"{same.sum()} of {same.size} games, with {expected[2].sum()} endings"
        findings.append(Finding(title, text, bool(same.all() and expected[2].any())))
    return findings


def recorded(name: str, mode: str) -> list[Arrays]:
    return [dict(np.load(RECORDINGS / name / f"{k}_{mode}.npz")) for k in ("episodes", "frames")]


def replay(name: str, mode: str, observation: str, episodes: Arrays, frames: Arrays) -> Finding:
    env: Any = envs.make(name, mode=mode, observation=observation)
    step, tables = jax.jit(jax.vmap(env.step)), jax.device_put(env.tables())
    observe = jax.jit(lambda tables, states: jax.vmap(env.with_tables(tables).observe)(states))
    states, count = jax.jit(jax.vmap(env.reset))(episodes["level"]), len(episodes["level"])
    lengths, paid, errors = np.zeros(count, int), np.zeros(count), []
    which, when = frames["episode_step"].T
    for time in range(episodes["length"].max()):
        if observation == "pixels" and (shown := when == time).any():
            pictures = np.asarray(observe(tables, states), int)[which[shown]]
            errors += list(np.abs(pictures - frames["rgb"][shown]).mean(axis=(1, 2, 3)))
        states, rewards, done = step(states, episodes["actions"][:, time].astype(np.int32))
        paid += np.where(lengths == 0, rewards, 0)
        lengths[np.asarray(done) & (lengths == 0)] = time + 1
    returns = (
        episodes["rewards" if "rewards" in episodes else "reward"].reshape(count, -1).sum(axis=1)
    )
    same = np.sum((lengths == episodes["length"]) & np.isclose(paid, returns, 0, 1e-3))
    drawn = f"pixel error {np.mean(errors):.4f}" if errors else "no pixels"
    agrees = same == count and (not errors or np.mean(errors) <= MAX_PIXEL_ERROR)
    return Finding(f"{name}, {mode}", f"{same} of {count} episodes, {drawn}", bool(agrees))


def first_minibatch(settings: Settings) -> tuple[Loop, tuple[LearnerState, Minibatch]]:
    """Collected on the CPU."""
    loop = make_loop(settings)

    def first(key: jax.Array) -> tuple[LearnerState, Minibatch]:
        progress, actor, games = loop.init(key)
        start = actor, loop.batch, loop.batch.resume(games, actor.returns), key
        rollout = collect.rollout(loop.plan, loop.rates, progress.learner.variables, *start)[0]
        # A new agent seldom meets a reward, and without one the loss is nearly flat.
        rewards = jax.random.bernoulli(key, 0.05, rollout.steps.entropy.shape).astype(float)
        paid = rollout.steps._replace(trajectory=rollout.steps.trajectory._replace(rewards=rewards))
        rollout = rollout._replace(steps=paid)
        return progress.learner, take_minibatch(rollout, np.zeros(settings.minibatch, int))  # type: ignore[arg-type]

    with jax.default_device(jax.devices("cpu")[0]):
        return loop, jax.device_get(jax.jit(first)(jax.random.PRNGKey(0)))


def one_update(loop: Loop, state: LearnerState, batch: Minibatch, device: Any) -> Any:
    def update(state: LearnerState, batch: Minibatch) -> Any:
        params, key = state.variables["params"], jax.random.PRNGKey(0)

        def total(params: Any) -> jax.Array:
            return objective(
                loop.plan, loop.rates, batch, key, state.variables | {"params": params}
            )[0]

        with exact_products():
            gradient = jax.grad(total)(params)
            optimizer = make_optimizer(loop.plan, loop.rates, loop.plan.passes)
            step, _ = optimizer.update(gradient, state.optimizer, params)
        return {"gradient": gradient, "step": step}

    return jax.device_get(jax.jit(update)(*jax.device_put((state, batch), device)))


def compare(title: str, expected: Any, found: Any, precision: str) -> Finding:
    def distance(name: str) -> float:
        difference = optax.tree.sub(found[name], expected[name])
        return float(optax.tree.norm(difference) / optax.tree.norm(expected[name]))

    distances = {name: distance(name) for name in expected}
    text = ", ".join(f"{name} off by {value:.1e}" for name, value in distances.items())
    return Finding(title, text, all(distances[k] <= v for k, v in TOLERANCES[precision].items()))
