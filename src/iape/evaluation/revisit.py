"""Evaluates a run again from its saved weights."""

import dataclasses
import sys
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from iape.agents.agent import open_run
from iape.analysis.caveats import about_clipping
from iape.config.fields import MAX_EVALUATED_EPISODES
from iape.config.settings import Settings
from iape.environment import MAX_LEVEL
from iape.errors import InputError
from iape.evaluation import looks as new_looks
from iape.evaluation import recording, scoring
from iape.evaluation.episodes import jobs_for
from iape.evaluation.stage import stage_for, taking_distribution_mode
from iape.hardware import machine
from iape.hardware.limits import check_evaluation
from iape.hardware.sharding import Layout
from iape.jax_settings import usual_jax
from iape.parts.fingerprints import digest
from iape.parts.typed import read_count
from iape.storage import results
from iape.storage.experts import find_run
from iape.storage.files import local_path, replacing, safe_name, writing
from iape.storage.locks import locked
from iape.storage.run_dir import RunDir

MAX_NAME = 100


@usual_jax()
@taking_distribution_mode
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
    looks: bool = False,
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
    `probe` probes the belief for the level, `looks` splits the gap into that of new looks and that
    of new layouts, and `record` saves every step in that .npz file.
    Only a finished run that is evaluated as it was trained, with as many episodes, has its own
    results replaced. All other results go to `out`, or to a folder under `evaluations/`.
    """
    folder = find_run("the run", run)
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
        if looks:
            new_looks.check_has_looks(stage)
        repeats = settings.episodes if episodes is None else episodes
        settings = dataclasses.replace(settings, episodes=repeats, evaluate_heads=heads)  # type: ignore[arg-type]
        splits, chosen = _splits(settings, levels, test_start, test_levels)
        if looks and chosen:
            raise InputError("--looks plays the run's own levels, so it takes no others")
        plays = settings.episodes + settings.heads * (heads and settings.heads > 1)
        count = plays * sum(map(len, splits.values()))
        check_evaluation(count, environment.num_actions, Layout(devices[:1]))
        changes = [*changes, *chosen, *(["greedy"] if greedy else [])]
        if target is None:
            is_usual = settings.episodes == agent.settings.episodes
            named = changes if is_usual else [*changes, f"episodes={settings.episodes}"]
            is_own = not named and agent.steps == settings.total_steps and folder.holds_own_results
            other = folder.path / "evaluations" / _name(settings, named, agent.steps)
            target = folder.path if is_own else other
        print(machine.describe(devices, len(devices)), flush=True)
        evaluator = stage.evaluator(count, devices[0].platform, greedy)
        play = partial(stage.play, devices[0].platform, greedy=greedy)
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
            if looks:
                own = stage._replace(settings=settings)
                tables[results.LOOKS] = new_looks.look_rows(own, devices[0].platform, greedy)
            results.write(target, summary, tables, keeps_others=target == folder.path)
    print(f"Results: {target}", file=sys.stderr)
    extras = {"probe": results.PROBE, "looks": results.LOOKS}
    return summary | {key: tables[name] for key, name in extras.items() if name in tables}


@usual_jax()
@taking_distribution_mode
def record(
    run: str | Path,
    levels: Iterable[int | str] | None = None,
    *,
    env: Any = None,
    env_options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    greedy: bool = False,
    episodes: int | str = 1,
    pixels: bool = False,
    encoder: Any = None,
    memory: Any = None,
    loss: Any = None,
    images: str | Path | None = None,
) -> dict[str, np.ndarray]:
    """Arrays with one row a step, of the very episodes that `evaluate` plays on those levels.

    `pixels` adds the game's real frames, whatever the agent sees.
    """
    agent, config, _ = open_run(find_run("the run", run), encoder, memory, loss)
    stage = stage_for(agent, config, env, env_options, mode, images)
    settings = dataclasses.replace(stage.settings, episodes=episodes)  # type: ignore[arg-type]
    splits, _ = _splits(settings, levels, None, None)
    play = partial(stage.play, jax.default_backend(), greedy=greedy)
    if not pixels or stage.env.in_pixels().spec != stage.env.spec:
        return _recorded(play, splits, settings, *["pixels"] * pixels)
    steps = _recorded(play, splits, settings)
    return steps | {"pixels": steps["observations"]}


def _recorded(
    play: recording.Play, splits: scoring.Splits, settings: Settings, *more: str
) -> dict[str, Any]:
    jobs = jobs_for(np.concatenate([*splits.values()]), settings.episodes)
    return recording.steps_of(play, jobs, (*recording.RECORDED, *more))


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
