"""Training in chunks, with logs, curve points, checkpoints and Ctrl-C between them."""

import copy
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from iape.config.settings import Settings
from iape.errors import Interrupted, RunError, warn
from iape.runs import scoring, signals
from iape.runs.progress import Bar
from iape.storage import checkpoints, logs, results
from iape.training import hosts
from iape.training.drivers import Driver
from iape.training.evaluate import Evaluator
from iape.training.loop import TrainState

Callback = Callable[[dict[str, Any]], Any]


@dataclass(frozen=True)
class Chunks:
    settings: Settings
    driver: Driver
    evaluator: Evaluator
    folder: Path | None  # None on every process but the one that writes.
    callback: Callback | None

    def train(self, state: TrainState, bar: Bar) -> TrainState:
        settings, iteration = self.settings, int(state.progress.iteration)
        saved, left_out = iteration * settings.rollout_steps, set[str]()
        intervals = settings.log_every, settings.curve_every, settings.checkpoint_every
        with ExitStack() as stack:
            with bar.waiting("Compiling"):
                self.driver.load(state)
            received = stack.enter_context(signals.deferred())
            with hosts.together():
                log = self.folder and stack.enter_context(closing(logs.Log(self.folder, saved)))
            while iteration < settings.iterations:
                stops = [next_stop(settings, iteration, every) for every in intervals]
                count, iteration = min(stops) - iteration, min(stops)
                step = iteration * settings.rollout_steps
                row = _finite_part(self._advance(step, count), saved, left_out)
                if iteration == stops[1]:
                    with bar.waiting("Evaluating"):
                        row |= scoring.curve_point(
                            self.evaluator, self.driver.variables(), settings
                        )
                with hosts.together():
                    if log:
                        log.write(row)
                        bar.show(row)
                stopping = any(hosts.from_all(bool(received)))
                if stopping or iteration == stops[2]:
                    state = self.driver.snapshot()
                    if not all(
                        np.isfinite(a).all() for a in jax.tree.leaves(state.progress.learner)
                    ):
                        raise _not_finite("state of the learner", step, saved)
                    self.save(step, state)
                    saved = step
                with hosts.together():
                    if log and self.callback:
                        self.callback(copy.deepcopy(row))
                if stopping or (saved == step and any(hosts.from_all(bool(received)))):
                    raise Interrupted(
                        f"interrupted, with a checkpoint at step {step}: "
                        "run the same command to resume"
                    )
        return state

    def save(self, step: int, state: TrainState) -> None:
        with hosts.together():
            if self.folder is not None:
                # The weights behind the folder's results stay for as long as those do.
                spared = results.finished_steps(self.folder)
                checkpoints.save(self.folder, step, state, self.settings.keep_checkpoints, spared)

    def _advance(self, step: int, count: int) -> dict[str, Any]:
        started = time.perf_counter()
        sums = self.driver.advance(count)
        speed = count * self.settings.rollout_steps / (time.perf_counter() - started)
        return logs.make_row(step, sums, count, speed)


def next_stop(settings: Settings, iteration: int, every: int) -> int:
    """The first iteration after this one to reach a multiple of `every` steps, or the last.

    It does not depend on where the run was resumed, so neither do the logs.
    """
    multiple = (iteration * settings.rollout_steps // every + 1) * every
    return min(-(-multiple // settings.rollout_steps), settings.iterations)


def _finite_part(row: dict[str, Any], saved: int, left_out: set[str]) -> dict[str, Any]:
    """A diagnostic that is not finite is left out, with one warning. All else stops the run."""
    broken = [name for name, value in row.items() if not np.isfinite(value).all()]
    for name in ("loss", "gradient_norm", "episode_return", "entropy"):
        if name in broken:
            raise _not_finite(name.replace("_", " "), row["step"], saved)
    for name in set(broken) - left_out:
        warn(f"the metric {name} is not finite at step {row['step']}; such values are not logged")
        left_out.add(name)
    return {name: value for name, value in row.items() if name not in broken}


def _not_finite(what: str, step: int, saved: int) -> RunError:
    return RunError(
        f"the {what} is not finite (NaN or infinite) by step {step}; "
        f"the last good checkpoint, at step {saved}, is kept"
    )
