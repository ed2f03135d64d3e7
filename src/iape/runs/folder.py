"""Which folder a command means, and what it means there."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from iape.config.fields import KINDS, ONLY_RECORDED, OPTIONS
from iape.config.parts import Parts
from iape.config.settings import Settings
from iape.errors import InputError, warn
from iape.runs.build import Experiment, build
from iape.runs.sameness import differences
from iape.storage import checkpoints, results
from iape.storage.files import safe_name
from iape.storage.format import CONFIG, SPARE_CONFIG, Config, read_config, settings_of, spec_of

RUNS = Path("runs")
MAX_NAME = 160
SHAPING_THE_RESULTS = (
    *("episodes", "evaluate_heads", "max_episode_steps", "validation_levels", "validation_start"),
)
DECIDED_LATE = {"steps", "passes", *KINDS, *OPTIONS}


def saved_config(folder: Path) -> Config | None:
    for name in (CONFIG, SPARE_CONFIG):
        if (folder / name).is_file():
            return read_config(folder, name)
    return None


def check_is_free(folder: Path) -> None:
    if checkpoints.steps(folder):
        raise InputError(
            f"{folder} has checkpoints but no {CONFIG}, so nothing says which run they belong to: "
            "put the file back, or choose another folder"
        )
    if folder.is_file() or any(not path.name.startswith(".") for path in folder.glob("*")):
        raise InputError(f"--out {folder} is not empty and holds no run: choose another folder")


def as_begun(settings: Settings, saved: Config | None) -> Settings:
    """With the folder's preset, and with what it records unless the command says otherwise."""
    settings = _with_its_preset(settings, saved)
    if saved is None:
        return settings
    follows_steps = {"curve_every"} - set(saved["asked"])
    kept = {name: saved[name] for name in ONLY_RECORDED - follows_steps}
    return Settings(origin={**settings.origin, "given": kept | settings.origin["given"]})


def _with_its_preset(settings: Settings, saved: Config | None) -> Settings:
    if saved is None or saved["preset"] != settings.preset:
        return settings
    if saved["env"] != settings.env and KINDS["env"].built_in(settings.env):
        return settings
    return settings.with_preset(saved["preset_values"])


def build_for(
    folder: Path, saved: Config | None, settings: Settings, parts: Parts, images: str | Path | None
) -> Experiment:
    """The run that the command asks for, which must be the folder's own if it has one."""
    experiment = build(as_begun(settings, saved), parts, images, spec_of(saved) if saved else None)
    if saved and (changes := differences(saved, experiment)):
        raise different_run(folder, changes)
    return experiment


def different_run(folder: Path, changes: list[str]) -> InputError:
    return InputError(
        f"--out {folder} holds a different run ({'; '.join(changes)}): "
        "choose another folder, or repeat that run's settings"
    )


def check_steps(folder: Path, settings: Settings) -> None:
    newest = max(checkpoints.steps(folder), default=0)
    if settings.total_steps < newest:
        finished = results.finished_steps(folder)
        kept = f" (its results are from step {finished})" if finished else ""
        raise InputError(
            f"--out {folder} has a checkpoint at step {newest}{kept}, so --steps can only rise, "
            f"or fall as far as that, and not to {settings.steps}"
        )


def differ(one: Settings, other: Settings, names: Iterable[str]) -> bool:
    return any(getattr(one, name) != getattr(other, name) for name in names)


def has_results(folder: Path, saved: Config | None, settings: Settings) -> bool:
    """Whether the folder holds the very results that these settings ask for, whole."""
    if saved is None or results.finished_steps(folder) != settings.total_steps:
        return False
    if differ(settings_of(saved), settings, SHAPING_THE_RESULTS):
        return False
    try:
        found = results.read(folder, settings.ranges, saved["num_actions"], settings.heads)
    except InputError as error:
        warn(f"the results in {folder} must be made again: {error}")
        return False
    # Before format 3, `evaluate --episodes` replaced them.
    if len(found.played["test"].levels) < settings.episodes * settings.test_levels:
        return False
    return bool(found.heads) or not (settings.evaluate_heads and settings.heads > 1)


def default_folder(
    settings: Settings, parts: Parts, images: str | Path | None
) -> tuple[Path, Config | None, Experiment | None]:
    """The one under runs/ that holds this command's run, at any number of steps, or else a new one.

    It is found by what it holds, so no new setting and no retuned preset can hide it. Only a
    build can tell for certain, so the one that told comes with it.
    """
    stem = safe_name(f"{settings.env}-{settings.method}-seed{settings.seed}")[-MAX_NAME:]
    agent = {k: v for k, v in settings.values().items() if k not in ("steps", *ONLY_RECORDED)}
    text = json.dumps([agent, settings.drawn_range], sort_keys=True, default=str)
    likely = []
    for folder in sorted(RUNS.glob(f"{stem}-{'[0-9a-f]' * 6}")):
        with suppress(InputError):
            if saved := saved_config(folder):
                then, now = settings_of(saved).values(), _with_its_preset(settings, saved).values()
                unlike = {name for name in now if now[name] != then[name]}
                if unlike <= DECIDED_LATE | ONLY_RECORDED:
                    likely.append((len(unlike & ONLY_RECORDED), folder, saved))
    for _, folder, saved in sorted(likely):
        with suppress(InputError):
            return folder, saved, build_for(folder, saved, settings, parts, images)
    # A folder of that name holds another run, such as one whose loss has been edited since.
    while saved_config(own := RUNS / f"{stem}-{hashlib.sha256(text.encode()).hexdigest()[:6]}"):
        text += " "
    return own, None, None


def newest_checkpoint(path: Path, settings: Settings) -> checkpoints.Checkpoint:
    checkpoint = checkpoints.newest(path)
    if checkpoint.step < settings.total_steps:
        warn(
            f"this run is unfinished: its weights are from step {checkpoint.step:,} "
            f"of {settings.total_steps:,}"
        )
    return checkpoint
