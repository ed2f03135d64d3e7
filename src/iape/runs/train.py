"""A whole run: open it, train it, evaluate it."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from iape.analysis.caveats import about_training
from iape.config.settings import Settings
from iape.envs.registry import blind_return_of
from iape.evaluation import scoring
from iape.hardware import hosts
from iape.jax_settings import usual_jax
from iape.runs.chunks import Callback, Chunks, train_in_chunks
from iape.runs.opening import Opened, open_for_training
from iape.runs.programs import Programs
from iape.runs.progress import Bar
from iape.runs.sameness import MAY_CHANGE
from iape.storage import checkpoints, logs, results
from iape.storage.config import Config
from iape.storage.files import writing
from iape.storage.run_dir import CURVE, RunDir
from iape.training.step import TrainState


@usual_jax()
def train(
    settings: Settings,
    out: str | Path | None = None,
    *,
    env: Any = None,
    encoder: Any = None,
    memory: Any = None,
    loss: Any = None,
    bonus: Any = None,
    callback: Callback | None = None,
    platform: str = "auto",
    images: str | Path | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Trains or resumes the run in the folder `out`, evaluates it, and returns its summary.

    The parts, from `env` on, are objects to use in place of those that the settings name.
    `callback` gets each row of metrics.jsonl once it is written. With several hosts, one process
    writes and calls back, and the others return an empty summary.
    """
    with open_for_training(
        settings,
        out,
        Programs(),
        callback,
        platform=platform,
        images=images,
        env=env,
        encoder=encoder,
        memory=memory,
        loss=loss,
        bonus=bonus,
    ) as run:
        return finish_run(run, progress)


def finish_run(run: Opened, progress: bool) -> dict[str, Any]:
    (state,) = train_together([run], progress and run.chunks.folder is not None)
    return _conclude(state, run.chunks, run.saved, run.config)


def train_together(runs: list[Opened], visible: bool) -> list[TrainState]:
    """To their last checkpoints. Several must be seeds of one program, at the same step."""
    step, total = runs[0].step, runs[0].chunks.settings.total_steps
    with closing(Bar(step, total, visible and step < total)) as bar:
        with bar.waiting("Compiling"):
            states = [run.first_state() for run in runs]
        return train_in_chunks([r.chunks for r in runs], states, bar) if step < total else states


def _conclude(
    state: TrainState, chunks: Chunks, saved: Config | None, config: Config
) -> dict[str, Any]:
    """Evaluates, unless the folder has these very results, and repairs what else is missing."""
    settings, run, progress = chunks.settings, chunks.folder, state.progress
    before = saved.settings if saved else settings
    with hosts.together():
        due = run is not None and not run.has_results(saved, settings)
    scores = None
    if any(hosts.from_all(due)):
        print("Evaluating", file=sys.stderr, flush=True)
        splits = scoring.own_splits(settings)
        notes = scoring.notes_on_levels(config, settings, splits, progress.played)
        notes += about_training(run.rows() if run else [], settings.total_steps)
        variables = progress.learner.variables
        scores = scoring.score(
            chunks.evaluator, variables, settings.total_steps, settings, splits, notes
        )
    with hosts.together():
        if run is not None:
            _write_up(run, settings, scores, before.max_episode_steps == settings.max_episode_steps)
            has_changed = any(getattr(before, n) != getattr(settings, n) for n in MAY_CHANGE)
            if has_changed or not run.has_config:
                run.write_config(config)
    return run.summary() if run else {}


def _write_up(
    run: RunDir, settings: Settings, scores: scoring.Scores | None, keeps_others: bool
) -> None:
    # Matplotlib is slow to load, and would delay the first step.
    from iape.reporting.figures import draw_run_curve

    path = run.path
    if any(row["step"] > settings.total_steps for row in run.rows()):
        logs.drop_rows_after(path, settings.total_steps)
    if scores or not (path / CURVE).exists():
        with writing(path / CURVE):
            levels = settings.test_range.numbers()[: settings.curve_levels]
            blind = blind_return_of(settings.env, settings.mode, settings.env_options, levels)
            summary = scores.summary if scores else run.summary()
            draw_run_curve(run.rows(), path / CURVE, blind, summary, settings.curve_levels)
    if scores:
        results.write(path, *scores, keeps_others)
        checkpoints.prune(path, settings.keep_checkpoints)
