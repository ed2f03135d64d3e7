"""Evaluates a run again from its saved weights."""

import dataclasses
import sys
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from iape.agents.actions import in_games_actions
from iape.agents.agent import Agent, not_named, open_run
from iape.analysis.caveats import about_clipping
from iape.config.fields import MAX_EVALUATED_EPISODES, read_value
from iape.config.parts import env_fingerprint, make_env
from iape.config.request import refuse_unused
from iape.config.sameness import has_changed, has_name
from iape.config.settings import Settings
from iape.environment import MAX_LEVEL, Environment, HostEnvironment
from iape.envs.registry import ENV
from iape.errors import InputError, warn
from iape.evaluation import recording, scoring
from iape.evaluation.episodes import Evaluator, Jobs, Watch, jobs_for
from iape.hardware import machine
from iape.hardware.limits import check_evaluation
from iape.hardware.sharding import Layout
from iape.jax_settings import usual_jax
from iape.parts.fingerprints import digest
from iape.parts.options import spelled
from iape.parts.typed import read_count
from iape.storage import results
from iape.storage.config import Config
from iape.storage.files import local_path, replacing, safe_name, writing
from iape.storage.locks import locked
from iape.storage.run_dir import RunDir

MAX_NAME = 100


class Stage(NamedTuple):
    """An agent in an environment, and how that differs from the run's own."""

    agent: Agent
    config: Config
    settings: Settings
    env: Environment | HostEnvironment
    changes: list[str]

    def evaluator(self, episodes: int, platform: str, greedy: bool, keeps: Any = ()) -> Evaluator:
        given = self.settings, self.config, self.env, self.agent.network, self.agent.policy
        return scoring.make_evaluator(*given, episodes, platform, greedy=greedy, keeps=keeps)

    def play(self, platform: str, greedy: bool, jobs: Jobs, keeps: Any, watch: Watch) -> None:
        evaluator = self.evaluator(len(jobs.levels), platform, greedy, keeps)
        evaluator.play(self.agent.variables, jobs, self.settings.seed, watch)


@usual_jax()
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
    probe: bool = False,
    record: str | Path | None = None,
    out: str | Path | None = None,
    encoder: Any = None,
    memory: Any = None,
    loss: Any = None,
    platform: str = "auto",
    images: str | Path | None = None,
) -> dict[str, Any]:
    """Plays each of the run's levels `episodes` times, and returns the summary.

    `levels`, or a range of test levels, are played alone. `heads` also plays each head alone,
    `probe` probes the belief for the level, and `record` saves every step in that .npz file.
    Only a finished run that is evaluated as it was trained, with as many episodes, has its own
    results replaced. All other results go to `out`, or to a folder under `evaluations/`.
    """
    folder = RunDir(local_path("the run", run))
    target = None if out is None else local_path("--out", out)
    record = None if record is None else local_path("--record", record)
    if record and record.suffix != ".npz":
        raise InputError(f"--record {record} must end in .npz")
    if probe and greedy:
        raise InputError("--probe needs episodes that differ, so it cannot be --greedy")
    if target and RunDir(target).has_config:
        raise InputError(f"--out {target} holds a run, whose results would be replaced")
    devices = machine.find_devices(platform)
    machine.use_compile_cache()
    with jax.default_device(machine.local_device(devices)):
        agent, config, checkpoint = open_run(folder, encoder, memory, loss)
        stage = stage_for(agent, config, env, env_options, mode, images)
        _, _, settings, environment, changes = stage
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
            other = folder.path / "evaluations" / _name(settings, named, agent.steps)
            target = folder.path if is_own else other
        print(machine.describe(devices, len(devices)), flush=True)
        evaluator = stage.evaluator(count, devices[0].platform, greedy)
        play = partial(stage.play, devices[0].platform, greedy)
        if record is not None:
            steps = _recorded(play, splits, settings)
            with writing(record):
                record.parent.mkdir(parents=True, exist_ok=True)
            with replacing(record) as file:
                np.savez_compressed(file, **steps)  # type: ignore[arg-type]
        notes = scoring.notes_on_levels(config, agent.settings, splits, checkpoint.played())
        notes += about_clipping(folder.rows(), agent.steps)
        with locked(target):
            summary, tables = scoring.score(
                evaluator, agent.variables, agent.steps, settings, splits, notes
            )
            if changes:
                summary |= {"greedy": bool(greedy), "env_options": settings.env_options}
            if probe:
                tables[results.PROBE] = recording.probe_rows(play, settings)
            results.write(target, summary, tables, keeps_others=target == folder.path)
    print(f"Results: {target}", file=sys.stderr)
    return summary | ({"probe": tables[results.PROBE]} if probe else {})


@usual_jax()
def record(
    run: str | Path,
    levels: Iterable[int | str] | None = None,
    *,
    env: Any = None,
    env_options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    greedy: bool = False,
    episodes: int | str = 1,
    encoder: Any = None,
    memory: Any = None,
    loss: Any = None,
    images: str | Path | None = None,
) -> dict[str, np.ndarray]:
    """Arrays with one row a step, of the very episodes that `evaluate` plays on those levels."""
    agent, config, _ = open_run(RunDir(local_path("the run", run)), encoder, memory, loss)
    stage = stage_for(agent, config, env, env_options, mode, images)
    settings = dataclasses.replace(stage.settings, episodes=episodes)  # type: ignore[arg-type]
    splits, _ = _splits(settings, levels, None, None)
    play = partial(stage.play, jax.default_backend(), greedy)
    return _recorded(play, splits, settings)


def _recorded(play: recording.Play, splits: scoring.Splits, settings: Settings) -> dict[str, Any]:
    jobs = jobs_for(np.concatenate([*splits.values()]), settings.episodes)
    steps = recording.steps_of(play, jobs)
    if choices := settings.agents_actions:
        steps["actions"] = np.array(choices, np.int32)[steps["actions"]]
        steps["logits"] = in_games_actions(choices, steps["logits"])
    return steps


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
    options = trained.env_options
    if part.is_users or part.name != trained.env:
        options = {name: value for name, value in options.items() if name in part.defaults()}
    options = options | {spelled(name): value for name, value in (env_options or {}).items()}
    values: dict[str, Any] = trained.values() | {"env": part.name}
    if mode is not None and part.is_users:
        options["mode"] = mode
    elif mode is not None:
        values["mode"] = read_value("mode", mode)
        refuse_unused({"env": part.name, "mode": values["mode"]})
    for option, name in (
        getattr(part.found, "setting_names", {}).items() if not part.is_users else ()
    ):
        values[name] = options.pop(option, values[name])
    values["env_options"] = options
    settings = dataclasses.replace(trained, **values)
    made, options = make_env(settings, {"env": part} if part.is_users else {}, images)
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
    then, take = config.fingerprint("env"), partial(env_fingerprint, settings, part, made)
    found = take()
    if not has_name(part, trained.env, then, found):
        changes.append((found.program or found.source or "")[:6])
    elif str(made.version) != str(config.env_version):
        changes.append(f"version={made.version}")
    elif has_changed(then, found, take):
        warn(f"{part.label} has changed since this run was trained")
        changes.append(digest(found)[:6])
    return Stage(agent, config, settings, made, changes)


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
    levels = [levels] if isinstance(levels, str) or not np.iterable(levels) else levels
    numbers = list(dict.fromkeys(read_count("--levels", level, 0, MAX_LEVEL) for level in levels))
    if not 0 < len(numbers) * settings.episodes <= MAX_EVALUATED_EPISODES:
        raise InputError(f"--levels must make from 1 to {MAX_EVALUATED_EPISODES:,} episodes")
    return {"chosen": np.array(numbers, np.int32)}, [f"levels={'+'.join(map(str, numbers))}"]


def _name(settings: Settings, changes: list[str], step: int) -> str:
    whole = "-".join(filter(None, [settings.env, *changes]))
    name = safe_name(whole)
    if len(name) > MAX_NAME or any(safe_name(change) != change for change in changes):
        name = f"{name[-MAX_NAME:]}-{digest(whole)[:6]}"
    return f"{name}-step{step}"
