"""A whole run: find its folder, check it, train it, evaluate it."""

import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import jax

from iape.config.fields import ONLY_RECORDED
from iape.config.settings import Settings
from iape.envs.check import PROBED_LEVELS, check_episodes, probe
from iape.envs.interface import HostEnvironment
from iape.envs.registry import facts_of
from iape.errors import InputError, warn
from iape.reporting.figures import draw_run_curve
from iape.runs import folder, machine, scoring, signals, warm_start
from iape.runs.build import Experiment
from iape.runs.chunks import Callback, Chunks
from iape.runs.identity import make_config
from iape.runs.memory import check_memory
from iape.runs.parts import load_parts
from iape.runs.progress import Bar
from iape.storage import checkpoints, logs, results
from iape.storage.files import local_path, read_json, writing
from iape.storage.format import CONFIG, Config, extended, settings_of, write_config
from iape.storage.locks import FolderInUse, locked
from iape.training import hosts
from iape.training.loop import TrainState

CURVE = "curve.png"


def train(
    settings: Settings,
    out: str | Path | None = None,
    *,
    env: Any = None,
    encoder: Any = None,
    loss: Any = None,
    callback: Callback | None = None,
    platform: str = "auto",
    images: str | Path | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Trains or resumes the run in the folder `out`, evaluates it, and returns its summary.

    `env`, `encoder` and `loss` are objects to use in place of those that the settings name.
    `callback` gets each row of metrics.jsonl once it is written. With several hosts, one process
    writes and calls back, and the others return an empty summary.
    """
    devices = machine.find_devices(platform)
    with hosts.together():
        if callback is not None and not callable(callback):
            raise InputError("callback must be a function that takes a row of metrics")
        settings, parts = load_parts(settings, env=env, encoder=encoder, loss=loss)
        path = (
            folder.default_folder(settings, parts, images)
            if out is None
            else local_path("--out", out)
        )
        saved = folder.saved_config(path)
    # Hosts may share no disk, and their order may change, so the one with the newest work leads.
    ranks = hosts.from_all((max(checkpoints.steps(path), default=-1), saved is not None))
    leader = ranks.index(max(ranks))
    leads, saved = leader == jax.process_index(), hosts.from_one(leader, saved)

    with (
        signals.acting_at_once(),
        jax.default_device(machine.local_device(devices)),
        ExitStack() as stack,
    ):
        with hosts.together():
            experiment = folder.build_for(path, saved, settings, parts, images)
            settings, config = experiment.settings, make_config(experiment, saved)
            layout = machine.make_layout(settings, devices)
            check_memory(experiment, layout)
            machine.use_compile_cache()
            warm = _check_start(path, saved, experiment, config) if leads else None
            print(machine.describe(devices, len(layout.devices)), flush=True)
            if leads:
                stack.enter_context(locked(path))
                if folder.saved_config(path) != saved:
                    raise FolderInUse(f"{path} is in use by another process")
                _announce(path, experiment, config)
            learner = experiment.trainer.learner
            evaluator = scoring.make_evaluator(
                settings,
                scoring.own_splits(settings),
                experiment.env,
                devices[0].platform,
                network=learner.network,
                policy=learner.loss.hooks.evaluate,
                format_1_repeats=config["format_1_repeats"],
            )
            checkpoint = _checkpoint_to_resume(path, saved, config) if leads else None
        driver = stack.enter_context(closing(experiment.driver(layout)))
        chunks = Chunks(settings, driver, evaluator, path if leads else None, callback)
        checkpoint, warm = hosts.from_one(leader, (checkpoint, warm))
        state = _train_from(checkpoint, warm, chunks, progress and leads)
        return _conclude(state, chunks, saved, config)


def _check_start(
    path: Path, saved: Config | None, experiment: Experiment, config: Config
) -> warm_start.WarmStart | None:
    """The last checks, which read other folders or play. What they find goes into `config`."""
    settings, env = experiment.settings, experiment.env
    if saved is None:
        folder.check_is_free(path)
    folder.check_steps(path, settings)
    if checkpoints.steps(path):
        return None
    warm = warm_start.load(experiment)
    config["initial_weights"] = warm and warm.record
    levels = settings.train_range.numbers()[: len(PROBED_LEVELS)].tolist()
    found = None
    if isinstance(env, HostEnvironment) and not env.trusted:
        found = probe(env, levels)
    elif "env" in experiment.parts:
        found = check_episodes(experiment.parts["env"].label, env, levels)
    config["notes"] = list(filter(None, [found and found.why_no_levels()]))
    return warm


def _announce(path: Path, experiment: Experiment, config: Config) -> None:
    print(f"Run: {path}", flush=True)
    env, settings = experiment.env, experiment.settings
    spec = experiment.trainer.learner.network.spec
    if isinstance(env, HostEnvironment) and env.reading:
        how = env.reading if spec == env.spec else "the observation as it did when it began"
        scale = "by running statistics" if settings.scale_observations else None
        scale = scale or ("by 1/255" if spec.dtype == "uint8" else "not at all")
        print(f"Reading {how}. Encoder: {settings.encoder}. Scaled {scale}.", flush=True)
    splits = scoring.own_splits(settings)
    for note in scoring.notes_on_levels(config, settings, splits, played=None):
        warn(note)


def _checkpoint_to_resume(
    path: Path, saved: Config | None, config: Config
) -> checkpoints.Checkpoint | None:
    # Rows with no checkpoint mean that the checkpoints were lost: `newest` then refuses.
    if saved is None or not (checkpoints.steps(path) or logs.read_rows(path)):
        write_config(path, config)
        return None
    checkpoint, total = checkpoints.newest(path), settings_of(config).total_steps
    checkpoints.set_aside_after(path, checkpoint.step)
    config["extensions"] = extended(saved, checkpoint.step, total)
    if saved["loss_sha256"] and "loss" not in saved["identities"]:
        warn("this folder is of format 1, which did not record its loss's defaults or arrays")
    if checkpoint.step < total:
        print(f"Resuming from step {checkpoint.step}", flush=True)
        write_config(path, config)
    return checkpoint


def _train_from(
    checkpoint: checkpoints.Checkpoint | None,
    warm: warm_start.WarmStart | None,
    chunks: Chunks,
    visible: bool,
) -> TrainState:
    settings, step = chunks.settings, checkpoint.step if checkpoint else 0
    with closing(Bar(step, settings.total_steps, visible and step < settings.total_steps)) as bar:
        with bar.waiting("Compiling"):
            if checkpoint is None:
                state = chunks.driver.initial(settings.seed)
                if warm is not None:
                    state = _with_variables(
                        state, warm.applied_to(state.progress.learner.variables)
                    )
                chunks.save(0, state)
            else:
                like = chunks.driver.blank()
                if checkpoint.played() is None:
                    like = like._replace(progress=like.progress._replace(played=None))
                state = checkpoint.state(like)
        return chunks.train(state, bar) if step < settings.total_steps else state


def _with_variables(state: TrainState, variables: Any) -> TrainState:
    learner = state.progress.learner._replace(variables=variables)
    return state._replace(progress=state.progress._replace(learner=learner))


def _conclude(
    state: TrainState, chunks: Chunks, saved: Config | None, config: Config
) -> dict[str, Any]:
    """Evaluates, unless the folder has these very results, and repairs what else is missing."""
    settings, path, progress = chunks.settings, chunks.folder, state.progress
    before = settings_of(saved) if saved else settings
    with hosts.together():
        due = path is not None and not folder.has_results(path, saved, settings)
    scores = None
    if any(hosts.from_all(due)):
        print("Evaluating", file=sys.stderr, flush=True)
        splits = scoring.own_splits(settings)
        notes = scoring.notes_on_levels(config, settings, splits, progress.played)
        variables = progress.learner.variables
        scores = scoring.score(
            chunks.evaluator, variables, settings.total_steps, settings, splits, notes
        )
    with hosts.together():
        if path is not None:
            _write_up(path, settings, scores)
            if (
                folder.differ(before, settings, {"steps", *ONLY_RECORDED})
                or not (path / CONFIG).exists()
            ):
                write_config(path, config)
    return read_json(path / results.SUMMARY) if path else {}


def _write_up(path: Path, settings: Settings, scores: scoring.Scores | None) -> None:
    if any(row["step"] > settings.total_steps for row in logs.read_rows(path)):
        logs.drop_rows_after(path, settings.total_steps)
    if scores or not (path / CURVE).exists():
        with writing(path / CURVE):
            blind = facts_of(settings.env, settings.mode).blind_return
            draw_run_curve(logs.read_rows(path), path / CURVE, blind)
    if scores:
        results.write(path, *scores)
        checkpoints.prune(path, settings.keep_checkpoints)
