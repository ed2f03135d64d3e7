"""The agents that ship in the package. Each stands in for a run's folder, as `expert:GAME`."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from iape.errors import choose
from iape.games import GAMES
from iape.storage.checkpoints import VARIABLES, Checkpoint
from iape.storage.config import Config
from iape.storage.files import local_path, replacing
from iape.storage.migrations import migrated_config
from iape.storage.run_dir import CONFIG, RunDir

PREFIX, FOLDER = "expert:", Path(__file__).parents[1] / "experts"


@dataclass(frozen=True)
class Expert(RunDir):
    """Its `path` only takes what is made from it, such as evaluations and films."""

    game: str
    holds_own_results = False

    def __str__(self) -> str:
        return f"{PREFIX}{self.game}"

    @property
    def location(self) -> str:
        return str(self)

    def config(self, name: str = CONFIG) -> Config:
        return Config.from_json(migrated_config(json.loads(self._arrays()[CONFIG].item())))

    def checkpoint(self, total_steps: int = 0) -> Checkpoint:
        arrays = self._arrays().items()
        weights = {k: v.astype(np.float32) for k, v in arrays if k.startswith(VARIABLES)}
        return Checkpoint(self.config().settings.total_steps, weights)

    def rows(self) -> list[dict[str, Any]]:
        return []

    def _arrays(self) -> dict[str, np.ndarray]:
        with np.load(FOLDER / f"{self.game}.npz") as file:
            return dict(file)


def find_run(label: str, named: str | Path) -> RunDir:
    """A folder, or an expert. `label` is what an error calls it."""
    text = str(named).strip()
    if not text.lower().startswith(PREFIX):
        return RunDir(local_path(label, named))
    game = choose("the expert", text[len(PREFIX) :], GAMES)
    return Expert(Path("runs") / f"expert-{game}", game)


def ship(run: RunDir, folder: Path = FOLDER) -> None:
    """Makes a finished run its game's expert: its config, and its weights in float16."""
    config = dataclasses.replace(run.config(), fingerprints={})
    arrays = run.checkpoint(config.settings.total_steps).arrays.items()
    weights = {k: v.astype(np.float16) for k, v in arrays if k.startswith(f"{VARIABLES}params.")}
    with replacing(folder / f"{config.settings.env}.npz") as file:
        np.savez_compressed(file, **weights, **{CONFIG: json.dumps(config.to_json()).encode()})  # type: ignore[arg-type]
