"""Which folder a command means, and what it means there."""

import json
from contextlib import suppress
from pathlib import Path

from iape.config.fields import KINDS, ONLY_RECORDED, OPTIONS
from iape.config.parts import Parts
from iape.config.settings import Settings
from iape.errors import InputError
from iape.parts.fingerprints import digest
from iape.runs.build import Experiment, build
from iape.runs.sameness import MAY_CHANGE, differences
from iape.storage.config import Config
from iape.storage.files import safe_name
from iape.storage.run_dir import RunDir

RUNS = Path("runs")
MAX_NAME = 160
DECIDED_LATE = {"passes", *KINDS, *OPTIONS}


def as_begun(settings: Settings, saved: Config | None) -> Settings:
    """With the folder's preset, and with what it records unless the command says otherwise."""
    if saved is None:
        return settings
    request, then = _with_its_preset(settings, saved).asked, saved.settings.request.given
    kept = {name: then[name] for name in ONLY_RECORDED & then.keys()}
    return Settings.of(request._replace(given=kept | request.given))


def _with_its_preset(settings: Settings, saved: Config) -> Settings:
    is_other_game = saved.settings.env != settings.env and KINDS["env"].built_in(settings.env)
    if is_other_game or saved.settings.preset != settings.preset:
        return settings
    return settings.with_preset(saved.settings.request.preset_values)


def build_for(
    run: RunDir, saved: Config | None, settings: Settings, parts: Parts, images: str | Path | None
) -> Experiment:
    """The run that the command asks for, which must be the folder's own if it has one."""
    experiment = build(
        as_begun(settings, saved), parts, images, saved.observation_spec if saved else None
    )
    if saved and (changes := differences(saved, experiment)):
        raise different_run(run, changes)
    return experiment


def different_run(run: RunDir, changes: list[str]) -> InputError:
    return InputError(
        f"--out {run} holds a different run ({'; '.join(changes)}): "
        "choose another folder, or repeat that run's settings"
    )


def default_folder(
    settings: Settings, parts: Parts, images: str | Path | None
) -> tuple[RunDir, Config | None, Experiment | None]:
    """The one under runs/ that holds this command's run, at any number of steps, or else a new one.

    It is found by what it holds, so no new setting and no retuned preset can hide it. Only a
    build can tell for certain, so the one that told comes with it.
    """
    stem = safe_name(f"{settings.env}-{settings.method}-seed{settings.seed}")[-MAX_NAME:]
    likely = []
    for run in map(RunDir, RUNS.glob(f"{stem}-{'[0-9a-f]' * 6}")):
        with suppress(InputError):
            if saved := run.saved_config():
                then, now = saved.settings.values(), _with_its_preset(settings, saved).values()
                unlike = {name for name in now if now[name] != then[name]}
                if unlike <= DECIDED_LATE | MAY_CHANGE:
                    likely.append((len(unlike & ONLY_RECORDED), run, saved))
    for _, run, saved in sorted(likely):
        with suppress(InputError):
            return run, saved, build_for(run, saved, settings, parts, images)
    agent = {k: v for k, v in settings.asked.plain.items() if k not in MAY_CHANGE}
    text = json.dumps(agent, sort_keys=True, default=str)
    # A folder of that name holds another run, such as one whose loss has been edited since.
    while (run := RunDir(RUNS / f"{stem}-{digest(text)[:6]}")).saved_config():
        text += " "
    return run, None, None
