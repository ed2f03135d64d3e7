"""The one owner of a run's folder."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from iape.config.settings import Settings
from iape.errors import InputError, warn
from iape.storage import checkpoints, logs, results
from iape.storage.config import Config
from iape.storage.files import read_json, write_json
from iape.storage.locks import locked
from iape.storage.migrations import check_format, migrated_config

CONFIG, SPARE_CONFIG, CURVE = "config.json", ".config.spare", "curve.png"
SHAPING_THE_RESULTS = ("episodes", "evaluate_heads", "max_episode_steps")
SHAPING_THE_RESULTS += ("validation_levels", "validation_start")  # type: ignore[assignment]


@dataclass(frozen=True, order=True)
class RunDir:
    path: Path
    holds_own_results: ClassVar[bool] = True

    def __str__(self) -> str:
        return str(self.path)

    @staticmethod
    def under(folder: Path, above: tuple[Path, ...] = ()) -> Iterator["RunDir"]:
        """Every run there, and every broken link. Links are followed, but never in a circle."""
        if not folder.exists():
            yield RunDir(folder)
        elif folder.resolve() not in above:
            if any((folder / name).exists() for name in (CONFIG, "checkpoints", logs.METRICS)):
                yield RunDir(folder)
            for inner in sorted(folder.iterdir()):
                is_folder = inner.is_dir() or (inner.is_symlink() and not inner.exists())
                if is_folder and inner.name != "checkpoints":
                    yield from RunDir.under(inner, (*above, folder.resolve()))

    @property
    def location(self) -> str:
        """What names it from any working directory."""
        return str(self.path.resolve())

    @property
    def has_config(self) -> bool:
        return (self.path / CONFIG).is_file()

    def config(self, name: str = CONFIG) -> Config:
        """In today's format. The file is left as it is."""
        path = self.path / name
        if not path.is_file():
            raise InputError(f"{self} is not a run's folder: it has no {CONFIG}")
        try:
            saved = read_json(path)
        except InputError as error:
            if name == CONFIG and (self.path / SPARE_CONFIG).is_file():
                raise InputError(f"{error}; copy its spare, {SPARE_CONFIG}, over it") from error
            raise
        check_format(self.path, saved)
        try:
            return Config.from_json(migrated_config(saved))
        except KeyError as error:
            raise InputError(f"{path} is not the config of a run: it has no {error}") from error

    def saved_config(self) -> Config | None:
        """From the spare, if the file is missing. None if no run has begun here."""
        names = (name for name in (CONFIG, SPARE_CONFIG) if (self.path / name).is_file())
        return next(map(self.config, names), None)

    def write_config(self, config: Config) -> None:
        for name in (CONFIG, SPARE_CONFIG):
            write_json(self.path / name, config.to_json())

    def locked(self) -> AbstractContextManager[None]:
        return locked(self.path)

    def rows(self) -> list[dict[str, Any]]:
        """Of metrics.jsonl."""
        return logs.read_rows(self.path)

    def summary(self) -> dict[str, Any]:
        return read_json(self.path / results.SUMMARY)

    def results(self, config: Config) -> results.Results:
        settings = config.settings
        return results.read(self.path, settings.ranges, config.num_actions, settings.heads)

    @property
    def finished_steps(self) -> int | None:
        return results.finished_steps(self.path)

    def has_results(self, saved: Config | None, settings: Settings) -> bool:
        """Whether it holds the very results that these settings ask for, whole."""
        if saved is None or self.finished_steps != settings.total_steps:
            return False
        if any(getattr(saved.settings, n) != getattr(settings, n) for n in SHAPING_THE_RESULTS):
            return False
        try:
            found = self.results(saved)
        except InputError as error:
            warn(f"the results in {self} must be made again: {error}")
            return False
        return bool(found.heads) or not (settings.evaluate_heads and settings.heads > 1)

    @property
    def newest_step(self) -> int:
        """Of its checkpoints; -1 if it has none."""
        return max(checkpoints.steps(self.path), default=-1)

    def checkpoint(self, total_steps: int = 0) -> checkpoints.Checkpoint:
        """The newest that is whole. It warns if that is short of `total_steps`."""
        checkpoint = checkpoints.newest(self.path)
        if checkpoint.step < total_steps:
            warn(
                f"this run is unfinished: its weights are from step {checkpoint.step:,} "
                f"of {total_steps:,}"
            )
        return checkpoint

    def save_checkpoint(self, step: int, state: Any, keep: int) -> None:
        """The weights behind the folder's results stay for as long as those do."""
        checkpoints.save(self.path, step, state, keep, spared=self.finished_steps)

    def check_is_free(self) -> None:
        if self.newest_step >= 0:
            raise InputError(
                f"{self} has checkpoints but no {CONFIG}, so nothing says which run they belong "
                "to: put the file back, or choose another folder"
            )
        if self.path.is_file() or any(not p.name.startswith(".") for p in self.path.glob("*")):
            raise InputError(f"--out {self} is not empty and holds no run: choose another folder")

    def check_steps(self, settings: Settings) -> None:
        if settings.total_steps < (newest := self.newest_step):
            finished = self.finished_steps
            kept = f" (its results are from step {finished})" if finished else ""
            raise InputError(
                f"--out {self} has a checkpoint at step {newest}{kept}, so --steps can only rise, "
                f"or fall as far as that, and not to {settings.steps}"
            )
