"""Checks a study's cells against its folder, and runs them."""

import dataclasses
import json
import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from iape.config.fields import KINDS
from iape.config.parts import load_parts
from iape.config.settings import Settings
from iape.environment import Environment
from iape.errors import InputError, warn
from iape.runs import finding
from iape.runs.build import Experiment, build
from iape.runs.memory import check_memory, check_side_by_side, is_small
from iape.runs.sameness import differences
from iape.storage import manifest
from iape.storage.config import Config
from iape.storage.run_dir import RunDir
from iape.studies import workers
from iape.studies.cells import Cell
from iape.studies.hardware import Hardware, Slot
from iape.studies.worker import Worker


class Checker:
    """Builds each cell once for all its seeds."""

    def __init__(self, hardware: Hardware, images: Path | None) -> None:
        self._hardware, self._images = hardware, images
        self._built: dict[str, Experiment] = {}
        self._largest: Experiment | None = None
        self.runs_that_fit = math.inf

    def experiment(self, cell: Cell, saved: Config | None) -> Experiment:
        """Raises InputError if this machine cannot start the cell."""
        settings = finding.as_begun(cell.settings(), saved)
        spec = saved.observation_spec if saved else None
        key = json.dumps([{**settings.values(), "seed": None}, str(spec)], default=str)
        if key not in self._built:
            built = build(*load_parts(settings), self._images, spec)
            fit = check_memory(built, self._hardware.room(built.settings))
            if fit < self.runs_that_fit:
                self.runs_that_fit, self._largest = fit, built
            self._built[key] = built
        return self._built[key]

    def check_room(self, workers: int, together: int) -> None:
        if self._largest is not None:
            room = self._hardware.room(self._largest.settings)
            check_side_by_side(self._largest, room, self._hardware.in_one_room(workers), together)

    def seeds_together(self, cell: Cell, asked: int | None) -> int:
        """By default, as many as fit if the run would leave an accelerator idle, and else one."""
        if asked is None and self._hardware.platform == "cpu":
            return 1
        try:
            experiment = self.experiment(cell, None)
        except InputError:  # The cell itself will fail, and say why.
            return 1
        room = self._hardware.room(experiment.settings)
        if not isinstance(experiment.env, Environment):
            return 1
        return asked or (int(self.runs_that_fit) if is_small(experiment, room) else 1)

    def differences(self, cell: Cell, saved: Config) -> list[str]:
        experiment = self.experiment(cell, saved)
        if saved.settings.seed == cell.given["seed"]:  # It was built with another's.
            settings = dataclasses.replace(saved.settings, seed=experiment.settings.seed)
            saved = dataclasses.replace(saved, settings=settings)
        return differences(saved, experiment)


def place_cells(
    cells: list[Cell], out: Path, checker: Checker
) -> tuple[list[Cell], dict[str, str]]:
    """The cells as this folder has begun them, and why each that cannot start cannot.

    It raises if none can, or if the folder holds other runs under their names.
    """
    if out.is_file() or RunDir(out).has_config:
        raise InputError(f"--out {out} is a file or a single run: choose another folder")
    for kind, name in {
        (k, c.given[k]) for c in cells for k in KINDS if c.given.get(k, "auto") != "auto"
    }:
        KINDS[kind].load(name)
    presets = _presets_as_begun(out)
    placed, refused, taken = [], {}, {cell.name for cell in cells}
    for cell in cells:
        changes = []
        try:
            settings = cell.settings()
            cell = cell._replace(preset_values=presets.get(_preset_key(settings)))
            saved = _saved(out / cell.name)
            may_adopt = not saved and cell.unswept_name not in taken
            earlier = _saved(out / cell.unswept_name) if may_adopt else None
            if (
                earlier
                and _has_swept_values(cell, earlier)
                and not checker.differences(cell, earlier)
            ):
                cell, saved = cell._replace(name=cell.unswept_name), earlier
                taken.add(cell.name)
            settings = checker.experiment(cell, saved).settings
            changes = checker.differences(cell, saved) if saved else []
        except InputError as error:
            refused[cell.name] = str(error)
        if changes:
            raise finding.different_run(RunDir(out / cell.name), changes)
        if cell.name not in refused:
            RunDir(out / cell.name).check_steps(settings)
        placed.append(cell)
    if len(refused) == len(cells):
        raise InputError(refused[placed[0].name])
    for name, cause in refused.items():
        warn(f"{name} cannot run: {cause}")
    return placed, refused


def _has_swept_values(cell: Cell, saved: Config) -> bool:
    """Even those that a run may change, such as its steps: to a sweep, they make another cell."""
    values = saved.settings.values()
    return all(values[name] == cell.given[name] for name in cell.swept if name in values)


def _saved(path: Path) -> Config | None:
    with suppress(InputError):  # The cell itself will fail, and say why.
        return RunDir(path).saved_config()
    return None


def _preset_key(settings: Settings) -> tuple[Any, ...]:
    return settings.preset, settings.env, settings.mode, settings.observation == "pixels"


def _presets_as_begun(out: Path) -> dict[tuple[Any, ...], dict[str, Any]]:
    """So that cells which start later can be compared with those that came first."""
    configs = filter(None, (_saved(out / name) for name in manifest.read_manifest(out)))
    return {_preset_key(c.settings): c.settings.request.preset_values for c in [*configs][::-1]}


def is_finished(cell: Cell, out: Path) -> bool:
    with suppress(InputError):
        run = RunDir(out / cell.name)
        saved = run.config()
        return run.has_results(saved, finding.as_begun(cell.settings(), saved))
    return False


def run_cells(
    cells: list[Cell],
    chosen: list[Cell],
    out: Path,
    slots: list[Slot],
    together: Callable[[Cell], int],
    **options: Any,
) -> dict[str, str]:
    """Runs the chosen cells, and returns why each that is still unfinished is.

    `together` says how many of a cell's seeds may train as one program.
    """
    manifest.record(out, listed=[cell.name for cell in cells])
    jobs: dict[str, list[Cell]] = {}
    latest: dict[str, list[Cell]] = {}
    for number, cell in enumerate(chosen, 1):
        heading = f"[{number}/{len(chosen)}] {cell.name}"
        unseeded = json.dumps({**cell.given, "seed": None}, sort_keys=True, default=str)
        if is_finished(cell, out):
            print(f"{heading}: already finished, skipped")
        elif unseeded in latest and len(latest[unseeded]) < together(cell):
            latest[unseeded].append(cell)
        else:
            jobs[heading] = latest[unseeded] = [cell]
    jobs = {h + (f", and {len(j) - 1} more seeds" if j[1:] else ""): j for h, j in jobs.items()}
    # With several workers on GPUs, this process may have kept to the CPU.
    if len(slots) > 1 and (len(jobs) > 1 or slots[0].gpu):
        causes = workers.run_side_by_side(jobs, slots, {"out": out, **options})
    else:
        causes, worker = {}, Worker(out, progress=True, **options)
        for heading, job in jobs.items():
            print(heading, flush=True)
            causes |= worker.run([cell for cell in job if not is_finished(cell, out)])
    return {
        cell.name: cause
        for cell in chosen
        if (cause := causes.get(cell.name)) and not is_finished(cell, out)
    }
