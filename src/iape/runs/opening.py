"""All that comes before training: find the folder, check the run, lock it, make its state."""

import dataclasses
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import jax

from iape import signals
from iape.config.parts import load_parts
from iape.config.settings import Settings
from iape.environment import HostEnvironment
from iape.envs.check import PROBED_LEVELS, check_episodes, probe
from iape.errors import InputError, warn
from iape.evaluation import scoring
from iape.hardware import hosts, machine
from iape.hardware.limits import Room
from iape.runs import finding, warm_start
from iape.runs.build import Experiment
from iape.runs.chunks import Callback, Chunks
from iape.runs.memory import check_memory
from iape.runs.programs import Programs
from iape.runs.sameness import make_config
from iape.storage import checkpoints
from iape.storage.config import Config
from iape.storage.files import local_path
from iape.storage.locks import FolderInUse
from iape.storage.run_dir import RunDir
from iape.training.step import TrainState


class Opened(NamedTuple):
    chunks: Chunks
    saved: Config | None
    config: Config
    checkpoint: checkpoints.Checkpoint | None
    warm: warm_start.WarmStart | None

    @property
    def step(self) -> int:
        return self.checkpoint.step if self.checkpoint else 0

    def first_state(self) -> TrainState:
        driver, checkpoint = self.chunks.driver, self.checkpoint
        if checkpoint is not None:
            like = driver.blank()
            if checkpoint.played() is None:
                like = like._replace(progress=like.progress._replace(played=None))
            return checkpoint.state(like)
        state = driver.initial(self.chunks.settings.seed)
        if self.warm is not None:
            variables = self.warm.applied_to(state.progress.learner.variables)
            state = state._replace(progress=state.progress.with_variables(variables))
        with signals.deferred() as received:  # Orbax's threads go on writing if it is cut short.
            self.chunks.save(0, state)
        if received:
            raise KeyboardInterrupt
        return state


@contextmanager
def open_for_training(
    settings: Settings,
    out: str | Path | None,
    programs: Programs,
    callback: Callback | None = None,
    *,
    platform: str,
    images: str | Path | None,
    **objects: Any,
) -> Iterator[Opened]:
    """`objects` are parts to use in place of those that the settings name."""
    devices = machine.find_devices(platform)
    with hosts.together():
        if callback is not None and not callable(callback):
            raise InputError("callback must be a function that takes a row of metrics")
        settings, parts = load_parts(settings, **objects)
        # 1. Read the folder.
        if out is None:
            run, own, built = finding.default_folder(settings, parts, images)
        else:
            run, built = RunDir(local_path("--out", out)), None
            own = run.saved_config()
    # Hosts may share no disk, and their order may change, so the one with the newest work leads.
    ranks = hosts.from_all((run.newest_step, own is not None))
    leader = ranks.index(max(ranks))
    leads, saved = leader == jax.process_index(), hosts.from_one(leader, own)

    with (
        signals.acting_at_once(),
        jax.default_device(machine.local_device(devices)),
        ExitStack() as stack,
    ):
        with hosts.together():
            # 2. Settle the settings, build once, and compare with the folder's run.
            built = built if saved == own else None
            experiment = built or finding.build_for(run, saved, settings, parts, images)
            settings, config = experiment.settings, make_config(experiment, saved)
            layout = machine.make_layout(settings, devices)
            check_memory(experiment, Room.of(layout))
            machine.use_compile_cache()
            warm = checkpoint = None
            if leads:
                config, warm = _check_start(run, saved, experiment, config)
            print(machine.describe(devices, len(layout.devices)), flush=True)
            # 3. Go: nothing has been written before this.
            if leads:
                stack.enter_context(run.locked())
                if run.saved_config() != saved:
                    raise FolderInUse(f"{run} is in use by another process")
                _announce(run, experiment, config)
                config, checkpoint = _resume(run, saved, config)
        driver, evaluator = programs.get(experiment, config, layout)
        stack.enter_context(closing(driver))
        loss, writes_to = experiment.plan.loss, run if leads else None
        knows_rewards = loss.is_built_in or loss.hooks.prepare is None
        chunks = Chunks(
            settings, experiment.rates, driver, evaluator, writes_to, callback, knows_rewards
        )
        yield Opened(chunks, saved, config, *hosts.from_one(leader, (checkpoint, warm)))


def _check_start(
    run: RunDir, saved: Config | None, experiment: Experiment, config: Config
) -> tuple[Config, warm_start.WarmStart | None]:
    """The last checks, which read other folders or play, and the config with what they find."""
    settings, env = experiment.settings, experiment.env
    if saved is None:
        run.check_is_free()
    run.check_steps(settings)
    if run.newest_step >= 0:
        return config, None
    warm = warm_start.load(experiment)
    levels = settings.train_range.numbers()[: len(PROBED_LEVELS)].tolist()
    found = None
    if isinstance(env, HostEnvironment) and not env.trusted:
        found = probe(env, levels)
    elif "env" in experiment.parts:
        found = check_episodes(experiment.parts["env"].label, env, levels)
    notes = list(filter(None, [found and found.why_no_levels()]))
    return dataclasses.replace(config, initial_weights=warm and warm.record, notes=notes), warm


def _announce(run: RunDir, experiment: Experiment, config: Config) -> None:
    print(f"Run: {run}", flush=True)
    env, settings = experiment.env, experiment.settings
    spec = experiment.plan.network.spec
    if isinstance(env, HostEnvironment) and env.reading:
        how = env.reading if spec == env.spec else "the observation as it did when it began"
        scale = "by running statistics" if settings.scale_observations else None
        scale = scale or ("by 1/255" if spec.dtype == "uint8" else "not at all")
        print(f"Reading {how}. Encoder: {settings.encoder}. Scaled {scale}.", flush=True)
    if "bonus_weight" in settings.request.given and experiment.plan.bonus is None:
        warn("--bonus-weight does nothing without --bonus")
    for name, usual in (("use_monochrome_assets", False), ("center_agent", True)):
        if settings.observation != "pixels" and settings.env_options.get(name, usual) != usual:
            warn(f"--env.{name} changes only the picture, and this agent sees tiles")
    splits = scoring.own_splits(settings)
    for note in scoring.notes_on_levels(config, settings, splits, played=None):
        warn(note)


def _resume(
    run: RunDir, saved: Config | None, config: Config
) -> tuple[Config, checkpoints.Checkpoint | None]:
    """The config as it now stands in the folder, and the checkpoint to go on from."""
    # Rows with no checkpoint mean that the checkpoints were lost: `checkpoint` then refuses.
    if saved is None or not (run.newest_step >= 0 or run.rows()):
        run.write_config(config := config.with_todays_learner(0))
        return config, None
    checkpoint, total = run.checkpoint(), config.settings.total_steps
    checkpoints.set_aside_after(run.path, checkpoint.step)
    config = dataclasses.replace(config, extensions=saved.extended(checkpoint.step, total))
    if checkpoint.step < total:
        print(f"Resuming from step {checkpoint.step}", flush=True)
        config = config.with_todays_learner(checkpoint.step)
        if config.learner_since != saved.learner_since:
            warn("this run began with an older learner, and goes on with today's")
        if any(
            (found.label or found.source) and not found.told
            for found in saved.fingerprints.values()
        ):
            warn("this folder has no fingerprint of a part of yours, so an edit could go unseen")
        run.write_config(config)
    return config, checkpoint
