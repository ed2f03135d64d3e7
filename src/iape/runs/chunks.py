"""Training in chunks, with logs, curve points, checkpoints and Ctrl-C between them."""

import copy
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from iape import signals
from iape.analysis.health import ValueBound
from iape.config.settings import Settings
from iape.errors import Interrupted, RunError, warn
from iape.evaluation import scoring
from iape.evaluation.episodes import Evaluator
from iape.hardware import hosts
from iape.runs.progress import Bar
from iape.storage import logs
from iape.storage.run_dir import RunDir
from iape.training.drivers import Driver
from iape.training.plan import Rates
from iape.training.step import TrainState

Callback = Callable[[dict[str, Any]], Any]


@dataclass(frozen=True)
class Chunks:
    """What one run does between chunks."""

    settings: Settings
    rates: Rates
    driver: Driver
    evaluator: Evaluator
    folder: RunDir | None  # None on every process but the one that writes.
    callback: Callback | None
    knows_rewards: bool  # A user's `prepare` hook may pay rewards of its own.

    def check_values(self, bound: ValueBound, row: dict[str, Any]) -> None:
        settings = self.settings
        if self.knows_rewards and (why := bound.why_passed(row, settings.gamma)):
            cause = "a lower --learning-rate may help"
            if settings.heads > 1 and not settings.control_variate:
                cause = (
                    "Eq. 31 as printed does that when its mean weight is above 1, as with a "
                    "small --n, and --control-variate prevents it"
                )
            raise RunError(f"{why}; {cause}")

    def save(self, step: int, state: TrainState) -> None:
        with hosts.together():
            if self.folder is not None:
                self.folder.save_checkpoint(step, state, self.settings.keep_checkpoints)


def train_in_chunks(runs: list[Chunks], states: list[TrainState], bar: Bar) -> list[TrainState]:
    """One run, or several seeds of it that share a driver and stand at the same step."""
    settings, driver, iteration = (
        runs[0].settings,
        runs[0].driver,
        int(states[0].progress.iteration),
    )
    saved, left_out = iteration * settings.rollout_steps, set[str]()
    intervals = settings.log_every, settings.curve_every, settings.checkpoint_every

    def of_each(tree: Any) -> list[Any]:
        if len(runs) == 1:
            return [tree]
        return [jax.tree.map(itemgetter(index), tree) for index in range(len(runs))]

    with ExitStack() as stack:
        with bar.waiting("Compiling"):
            stacked = jax.tree.map(lambda *a: np.stack(a), *states) if runs[1:] else states[0]
            driver.load(stacked, runs[0].rates)
        received = stack.enter_context(signals.deferred())
        with hosts.together():
            folders = [run.folder for run in runs if run.folder]
            opened = [stack.enter_context(closing(logs.Log(own.path, saved))) for own in folders]
            bounds = [ValueBound().after(own.rows()) for own in folders]
        while iteration < settings.iterations:
            stops = [next_stop(settings, iteration, every) for every in intervals]
            count, iteration = min(stops) - iteration, min(stops)
            step, started = iteration * settings.rollout_steps, time.perf_counter()
            sums = of_each(driver.advance(count))
            speed = count * settings.rollout_steps / (time.perf_counter() - started)
            rows = [
                _finite_part(logs.make_row(step, s, count, speed), saved, left_out) for s in sums
            ]
            if iteration == stops[1]:
                with bar.waiting("Evaluating"):
                    for run, row, own in zip(runs, rows, of_each(driver.variables()), strict=True):
                        row |= scoring.mean_returns(
                            run.evaluator, own, run.settings, settings.curve_levels
                        )
            with hosts.together():
                for log, row in zip(opened, rows, strict=False):
                    log.write(row)
                bounds = [bound.after([row]) for bound, row in zip(bounds, rows, strict=False)]
                for run, bound, row in zip(runs, bounds, rows, strict=False):
                    run.check_values(bound, row)
                bar.show(rows[0])
            stopping = any(hosts.from_all(bool(received)))
            if stopping or iteration == stops[2]:
                snapshot = driver.snapshot()
                if not all(
                    np.isfinite(a).all() for a in jax.tree.leaves(snapshot.progress.learner)
                ):
                    raise _not_finite("state of the learner", step, saved)
                states, saved = of_each(snapshot), step
                for run, state in zip(runs, states, strict=True):
                    run.save(step, state)
            with hosts.together():
                for run, row in zip(runs, rows, strict=True):
                    if run.folder and run.callback:
                        run.callback(copy.deepcopy(row))
            if stopping or (saved == step and any(hosts.from_all(bool(received)))):
                raise Interrupted(
                    f"interrupted, with a checkpoint at step {step}: run the same command to resume"
                )
    return states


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
