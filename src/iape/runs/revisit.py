"""Evaluates a run again from its saved weights."""

import dataclasses
import functools
import hashlib
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from iape.analysis.caveats import about_clipping
from iape.config.fields import MAX_EVALUATED_EPISODES, read_value
from iape.config.resolve import refuse_unused
from iape.config.settings import Settings
from iape.envs.check import trace_env
from iape.envs.interface import MAX_LEVEL, Environment, HostEnvironment
from iape.envs.registry import ENV
from iape.errors import InputError, warn
from iape.parts.options import spelled
from iape.parts.traces import has_changed
from iape.parts.typed import read_count
from iape.runs import machine, scoring
from iape.runs.agent import Agent, not_named, open_run
from iape.runs.memory import check_evaluation
from iape.runs.parts import make_env
from iape.runs.sameness import is_same_part
from iape.storage import logs, results
from iape.storage.files import local_path, safe_name
from iape.storage.format import CONFIG, Config
from iape.storage.locks import locked
from iape.training.sharding import Layout

MAX_NAME = 100


class Stage(NamedTuple):
    """The environment that an agent is put in, and how it differs from the run's own."""

    settings: Settings
    env: Environment | HostEnvironment
    changes: list[str]


def evaluate(
    run: str | Path,
    *,
    env: Any = None,
    env_options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    levels: Iterable[int | str] | None = None,
    test_start: int | str | None = None,
    test_levels: int | str | None = None,
    greedy: bool = False,
    episodes: int | str | None = None,
    heads: bool = False,
    out: str | Path | None = None,
    encoder: Any = None,
    memory: Any = None,
    loss: Any = None,
    platform: str = "auto",
    images: str | Path | None = None,
) -> dict[str, Any]:
    """Plays each of the run's levels `episodes` times, and returns the summary.

    `levels`, or a range of test levels, are played alone. `heads` also plays each head alone.
    Only a finished run that is evaluated as it was trained, with as many episodes, has its own
    results replaced. All other results go to `out`, or to a folder under `evaluations/`.
    """
    path = local_path("the run", run)
    target = None if out is None else local_path("--out", out)
    if target and (target / CONFIG).exists():
        raise InputError(f"--out {target} holds a run, whose results would be replaced")
    devices = machine.find_devices(platform)
    machine.use_compile_cache()
    with jax.default_device(machine.local_device(devices)):
        agent, config, checkpoint = open_run(path, encoder, memory, loss)
        settings, environment, changes = stage_for(agent, config, env, env_options, mode, images)
        repeats = settings.episodes if episodes is None else episodes
        settings = dataclasses.replace(settings, episodes=repeats, evaluate_heads=heads)  # type: ignore[arg-type]
        splits, chosen = _splits(settings, levels, test_start, test_levels)
        plays = settings.episodes + settings.heads * (heads and settings.heads > 1)
        count = plays * sum(map(len, splits.values()))
        check_evaluation(count, environment.num_actions, Layout(devices[:1]))
        changes = [*changes, *chosen, *(["greedy"] if greedy else [])]
        if target is None:
            is_usual = settings.episodes == agent.settings.episodes
            named = changes if is_usual else [*changes, f"episodes={settings.episodes}"]
            is_own = not named and agent.steps == settings.total_steps
            target = path if is_own else path / "evaluations" / _name(settings, named, agent.steps)
        print(machine.describe(devices, len(devices)), flush=True)
        evaluator = scoring.make_evaluator(
            settings,
            splits,
            environment,
            devices[0].platform,
            network=agent.network,
            policy=agent.policy,
            greedy=greedy,
            format_1_repeats=config["format_1_repeats"],
        )
        notes = scoring.notes_on_levels(config, agent.settings, splits, checkpoint.played())
        notes += about_clipping(logs.read_rows(path), agent.steps)
        with locked(target):
            summary, tables = scoring.score(
                evaluator, agent.variables, agent.steps, settings, splits, notes
            )
            if changes:
                summary |= {"greedy": bool(greedy), "env_options": settings.env_options}
            results.write(target, summary, tables, keeps_heads=target == path)
    print(f"Results: {target}", file=sys.stderr)
    return summary


def stage_for(
    agent: Agent,
    config: Config,
    env: Any,
    env_options: Mapping[str, Any] | None,
    mode: str | None,
    images: str | Path | None,
) -> Stage:
    trained = agent.settings
    if env is None and (ENV.built_in(trained.env) is None or trained.env.count(":") > 1):
        raise not_named("env", trained.env)
    part = ENV.load(trained.env if env is None else env)
    is_same, options = is_same_part(config, part), trained.env_options
    if not is_same:
        if part.name == trained.env:
            warn(f"{part.label} has changed since this run was trained")
        options = {name: value for name, value in options.items() if name in part.defaults()}
    options = options | {spelled(name): value for name, value in (env_options or {}).items()}
    values = trained.values() | {"env": part.name}
    if mode is not None and part.identity is not None:
        options["mode"] = mode
    elif mode is not None:
        values["mode"] = read_value("mode", mode)
        refuse_unused({"env": part.name, "mode": values["mode"]})
    for option, name in (
        getattr(part.found, "setting_names", {}).items() if not part.identity else ()
    ):
        values[name] = options.pop(option, values[name])
    settings = Settings(
        origin={**trained.origin, "preset": {}}, **values | {"env_options": options}
    )
    made, options = make_env(settings, {"env": part} if part.identity else {}, images)
    settings = dataclasses.replace(settings, env_options=options)

    spec, actions = agent.network.spec, agent.network.num_actions
    if (made.spec.shape, made.spec.dtype, made.num_actions) != (spec.shape, spec.dtype, actions):
        raise InputError(
            f"{part.label} has observations of shape {list(made.spec.shape)} and "
            f"{made.num_actions} actions, but the agent was trained on {list(spec.shape)} "
            f"and {actions}"
        )
    before, now = (
        {**s.values(), "env": None, "env_options": None, **s.env_options}
        for s in (trained, settings)
    )
    changes = [f"{name}={value}" for name, value in now.items() if before.get(name) != value]
    if is_same and str(made.version) != str(config["env_version"]):
        changes.append(f"version={made.version}")
    if not is_same:
        changes.append((part.identity or "")[:6])
    elif isinstance(made, Environment):
        trace = functools.partial(trace_env, made, options)
        if has_changed(config["traces"].get("env"), trace):
            warn(f"{part.label} has changed since this run was trained")
            changes.append(trace()["sha256"][:6])
    return Stage(settings, made, changes)


def _splits(
    settings: Settings, levels: Any, start: Any, count: Any
) -> tuple[scoring.Splits, list[str]]:
    """The levels to play, and a name for them if they are not the run's own."""
    if levels is None and start is None and count is None:
        return scoring.own_splits(settings), []
    if levels is None:
        start, count = (
            a if a is not None else b
            for a, b in zip((start, count), settings.test_range, strict=True)
        )
        tested = dataclasses.replace(settings, test_start=start, test_levels=count).test_range
        return {"test": tested.numbers()}, [f"test={tested.start}+{tested.size}"]
    if start is not None or count is not None:
        raise InputError("--levels lists the levels, so --test-start and --test-levels cannot")
    numbers = list(dict.fromkeys(read_count("--levels", level, 0, MAX_LEVEL) for level in levels))
    if not 0 < len(numbers) * settings.episodes <= MAX_EVALUATED_EPISODES:
        raise InputError(f"--levels must make from 1 to {MAX_EVALUATED_EPISODES:,} episodes")
    return {"chosen": np.array(numbers, np.int32)}, [f"levels={'+'.join(map(str, numbers))}"]


def _name(settings: Settings, changes: list[str], step: int) -> str:
    whole = "-".join(filter(None, [settings.env, *changes]))
    name = safe_name(whole)
    if len(name) > MAX_NAME or any(safe_name(change) != change for change in changes):
        name = f"{name[-MAX_NAME:]}-{hashlib.sha256(whole.encode()).hexdigest()[:6]}"
    return f"{name}-step{step}"
