"""A whole run: chunks of training, with logs, checkpoints and Ctrl-C between them."""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np

from iape.analysis.figures import draw_run_curve
from iape.errors import Interrupted, RunError
from iape.runs import checkpoints, folder, logs, machine, results
from iape.runs.experiment import Experiment, build
from iape.runs.files import write_json
from iape.runs.settings import Settings
from iape.training.drivers import Driver
from iape.training.loop import TrainState
from iape.training.sharding import Layout, from_leader, on_any_process

CURVE = "curve.png"


def train(
    settings: Settings,
    out: str | Path | None = None,
    *,
    loss: Any = None,
    platform: str = "auto",
    images: str | Path | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Trains or resumes the run in the folder `out`, evaluates it, and returns its summary.

    `loss` is a function or `iape.losses.Loss` to use in place of the one that the settings name.
    With several hosts, process 0 writes and evaluates, and the others return an empty summary.
    """
    experiment, layout, devices = check(settings, loss=loss, platform=platform, images=images)
    path = Path(out).expanduser() if out is not None else folder.default_folder(experiment.settings)
    config = folder.make_config(experiment)
    leads = jax.process_index() == 0
    if leads:
        folder.check_same_run(path, config)
    print(machine.describe(devices, len(layout.devices)), flush=True)
    machine.use_compile_cache()
    with ExitStack() as stack:
        stack.enter_context(jax.default_device(machine.local_device(devices)))
        if leads:
            stack.enter_context(folder.locked(path))
            folder.check_same_run(path, config)  # Another process may have written since.
            print(f"Run: {path}", flush=True)
        try:
            driver = stack.enter_context(closing(experiment.driver(layout)))
            return Run(experiment, driver, path if leads else None, devices, progress).finish(
                config
            )
        except OSError as error:
            raise RunError(
                f"{path} cannot be written to ({error}); its checkpoints are kept"
            ) from error


def check(
    settings: Settings,
    *,
    loss: Any = None,
    platform: str = "auto",
    images: str | Path | None = None,
) -> tuple[Experiment, Layout, list[Any]]:
    """Raises InputError if this machine cannot start the run."""
    devices = machine.find_devices(platform)
    experiment = build(settings, loss=loss, images=images)
    layout = machine.make_layout(experiment.settings, devices)
    machine.check_memory(
        experiment.settings, experiment.env.spec, experiment.env.num_actions, layout
    )
    return experiment, layout, devices


class Run:
    """`path` is None on every process but the one that writes."""

    def __init__(
        self,
        experiment: Experiment,
        driver: Driver,
        path: Path | None,
        devices: list[Any],
        progress: bool,
    ) -> None:
        self._settings, self._driver, self._path = experiment.settings, driver, path
        self._progress = progress
        learner = experiment.learner
        self._examiner = results.Examiner(
            self._settings,
            experiment.env,
            learner.network,
            learner.loss.evaluate,
            devices[0].platform,
        )

    def finish(self, config: dict[str, Any]) -> dict[str, Any]:
        settings, path = self._settings, self._path
        with _deferred_signals() as signals:
            state = self._first_state(config)
            iteration = int(state.progress.iteration)
            variables = state.progress.learner.variables
            if iteration < settings.iterations:
                variables = self._train(state, iteration, signals)
        if path is None:
            return {}
        summary = folder.finished_summary(path, settings)
        if summary is None:
            draw_run_curve(logs.read_rows(path), path / CURVE)
            print("Evaluating", file=sys.stderr, flush=True)
            summary = self._examiner.examine(variables, settings.total_steps, path)
        return summary

    def _first_state(self, config: dict[str, Any]) -> TrainState:
        path = self._path
        # Rows with no checkpoint mean that the checkpoints were lost: `newest` then refuses.
        resumes = path is not None and bool(checkpoints.steps(path) or logs.read_rows(path))
        if not on_any_process(resumes):
            if path is not None:
                write_json(path / folder.CONFIG, config)
            state = self._driver.initial(self._settings.seed)
            self._save(0, state)
            return state
        state = self._driver.blank()
        if path is not None:
            checkpoint = checkpoints.newest(path)
            state = checkpoint.state(like=state)
            checkpoints.set_aside_after(path, checkpoint.step)
            if checkpoint.step < self._settings.total_steps:
                print(f"Resuming from step {checkpoint.step}", flush=True)
                for name in (folder.SUMMARY, results.EPISODES, results.POLICIES, results.HEADS):
                    (path / name).unlink(missing_ok=True)
                write_json(path / folder.CONFIG, config)
        return from_leader(state)

    def _train(self, state: TrainState, iteration: int, signals: list[int]) -> Any:
        settings, driver = self._settings, self._driver
        driver.load(state)
        saved = iteration * settings.rollout_steps
        with ExitStack() as stack:
            log = None
            if self._path is not None:
                log = logs.Log(self._path, saved, settings.total_steps, progress=self._progress)
                stack.callback(log.close)
            while iteration < settings.iterations:
                stops = [
                    next_stop(settings, iteration, every)
                    for every in (
                        settings.log_every,
                        settings.curve_every,
                        settings.checkpoint_every,
                    )
                ]
                count, iteration = min(stops) - iteration, min(stops)
                step = iteration * settings.rollout_steps
                started = time.perf_counter()
                sums = driver.advance(count)
                speed = count * settings.rollout_steps / (time.perf_counter() - started)
                row = logs.make_row(step, sums, count, speed)
                _require_finite(
                    {name: row[name] for name in ("loss", "gradient_norm")}, step, saved
                )
                if iteration == stops[1]:
                    variables = driver.variables()
                    row.update(self._examiner.curve_point(variables) if log else {})
                if log:
                    log.write(row)
                stopping = on_any_process(bool(signals))
                if stopping or iteration == stops[2]:
                    state = driver.snapshot()
                    _require_finite({"state of the learner": state.progress.learner}, step, saved)
                    self._save(step, state)
                    saved = step
                if stopping:
                    raise Interrupted(
                        f"interrupted, with a checkpoint at step {step}: "
                        "run the same command to resume"
                    )
        return state.progress.learner.variables

    def _save(self, step: int, state: TrainState) -> None:
        if self._path is not None:
            checkpoints.save(self._path, step, state)


def next_stop(settings: Settings, iteration: int, every: int) -> int:
    """The first iteration after this one to reach a multiple of `every` steps, or the last.

    It does not depend on where the run was resumed, so neither do the logs.
    """
    multiple = (iteration * settings.rollout_steps // every + 1) * every
    return min(-(-multiple // settings.rollout_steps), settings.iterations)


def _require_finite(trees: dict[str, Any], step: int, saved: int) -> None:
    for name, tree in trees.items():
        if not all(np.isfinite(array).all() for array in jax.tree.leaves(tree)):
            raise RunError(
                f"the {name.replace('_', ' ')} is not finite (NaN or infinite) by step {step}; "
                f"the last good checkpoint, at step {saved}, is kept"
            )


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Holds Ctrl-C and SIGTERM until the chunk ends. A second Ctrl-C acts at once."""
    received: list[int] = []
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()

    def note(number: int, _: Any) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
