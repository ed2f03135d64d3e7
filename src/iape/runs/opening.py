"""All that comes before training: find the folder, check the run, lock it, make its state."""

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
from iape.runs import folder, warm_start
from iape.runs.build import Experiment
from iape.runs.chunks import Callback, Chunks
from iape.runs.memory import check_memory
from iape.runs.programs import Programs
from iape.runs.sameness import make_config
from iape.storage import checkpoints, logs
from iape.storage.files import local_path
from iape.storage.format import Config, extended, learner_since, settings_of, write_config
from iape.storage.locks import FolderInUse, locked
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
            learner = state.progress.learner
            learner = learner._replace(variables=self.warm.applied_to(learner.variables))
            state = state._replace(progress=state.progress._replace(learner=learner))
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
            path, own, built = folder.default_folder(settings, parts, images)
        else:
            path, built = local_path("--out", out), None
            own = folder.saved_config(path)
    # Hosts may share no disk, and their order may change, so the one with the newest work leads.
    ranks = hosts.from_all((max(checkpoints.steps(path), default=-1), own is not None))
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
            experiment = built or folder.build_for(path, saved, settings, parts, images)
            settings, config = experiment.settings, make_config(experiment, saved)
            layout = machine.make_layout(settings, devices)
            check_memory(experiment, Room.of(layout))
            machine.use_compile_cache()
            warm = _check_start(path, saved, experiment, config) if leads else None
            print(machine.describe(devices, len(layout.devices)), flush=True)
            # 3. Go: nothing has been written before this.
            if leads:
                stack.enter_context(locked(path))
                if folder.saved_config(path) != saved:
                    raise FolderInUse(f"{path} is in use by another process")
                _announce(path, experiment, config)
            checkpoint = _checkpoint_to_resume(path, saved, config) if leads else None
        driver, evaluator = programs.get(experiment, config, layout)
        stack.enter_context(closing(driver))
        loss, writes_to = experiment.plan.loss, path if leads else None
        knows_rewards = loss.is_built_in or loss.hooks.prepare is None
        chunks = Chunks(
            settings, experiment.rates, driver, evaluator, writes_to, callback, knows_rewards
        )
        yield Opened(chunks, saved, config, *hosts.from_one(leader, (checkpoint, warm)))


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
    spec = experiment.plan.network.spec
    if isinstance(env, HostEnvironment) and env.reading:
        how = env.reading if spec == env.spec else "the observation as it did when it began"
        scale = "by running statistics" if settings.scale_observations else None
        scale = scale or ("by 1/255" if spec.dtype == "uint8" else "not at all")
        print(f"Reading {how}. Encoder: {settings.encoder}. Scaled {scale}.", flush=True)
    if "bonus_weight" in experiment.asked and experiment.plan.bonus is None:
        warn("--bonus-weight does nothing without --bonus")
    splits = scoring.own_splits(settings)
    for note in scoring.notes_on_levels(config, settings, splits, played=None):
        warn(note)


def _checkpoint_to_resume(
    path: Path, saved: Config | None, config: Config
) -> checkpoints.Checkpoint | None:
    # Rows with no checkpoint mean that the checkpoints were lost: `newest` then refuses.
    if saved is None or not (checkpoints.steps(path) or logs.read_rows(path)):
        config["learner_since"] = learner_since(config, 0)
        write_config(path, config)
        return None
    checkpoint, total = checkpoints.newest(path), settings_of(config).total_steps
    checkpoints.set_aside_after(path, checkpoint.step)
    config["extensions"] = extended(saved, checkpoint.step, total)
    if saved["loss_sha256"] and "loss" not in saved["identities"]:
        warn("this folder is of format 1, which did not record its loss's defaults or arrays")
    if checkpoint.step < total:
        print(f"Resuming from step {checkpoint.step}", flush=True)
        config["learner_since"] = learner_since(config, checkpoint.step)
        if config["learner_since"] != saved["learner_since"]:
            warn("this run began with an older learner, and goes on with today's")
        write_config(path, config)
    return checkpoint
