"""A study's grid. A cell is one run, and its name does not depend on the other cells."""

import hashlib
import itertools
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from iape.errors import InputError
from iape.runs.folder import safe_name
from iape.runs.presets import METHODS, make_settings, read_setting
from iape.runs.settings import THOUSANDS, Settings, flag

AXES = ("env", "loss", "train_levels", "heads")
MAX_CELLS = 100_000


class Cell(NamedTuple):
    name: str
    given: dict[str, Any]

    def settings(self) -> Settings:
        return make_settings(**self.given)


def make_cells(methods: Sequence[str], seeds: int, given: dict[str, Any]) -> list[Cell]:
    """Seed by seed, so that a study that is stopped early still compares like with like.

    In `given`, each of AXES holds several values.
    """
    axes = {
        name: [read_setting(name, word)[1] for word in _words(name, given[name])]
        for name in AXES
        if name in given
    }
    common = dict(read_setting(name, value) for name, value in given.items() if name not in AXES)
    entries = [_read_entry(word) for word in _words("methods", methods)]
    if seeds * len(entries) * math.prod(map(len, axes.values())) > MAX_CELLS:
        raise InputError(
            f"--seeds {seeds} makes more than the {MAX_CELLS:,} cells that are allowed"
        )
    first_seed = common.pop("seed", 0)
    any_ensemble = any("heads" in METHODS[entry["method"]] for entry in entries)
    cells: dict[str, Cell] = {}
    for seed, values, entry in itertools.product(
        range(first_seed, first_seed + seeds), itertools.product(*axes.values()), entries
    ):
        varied, method = dict(zip(axes, values, strict=True)), METHODS[entry["method"]]
        # These two would turn a baseline into another method under the baseline's name.
        if any_ensemble and "heads" not in method:
            varied.pop("heads", None)
        if "loss" in method:
            varied.pop("loss", None)
        settings = {"evaluate_heads": True, **common, **varied, **entry, "seed": seed}
        cell = Cell(_name({**varied, **entry}, seed), settings)
        if cells.setdefault(cell.name, cell) != cell:
            raise InputError(f"two different cells would share the folder {cell.name}")
    return list(cells.values())


def _words(name: str, typed: Sequence[Any]) -> list[str]:
    """Values set apart by spaces or by commas."""
    for word in typed:
        if re.fullmatch(THOUSANDS, str(word)):
            raise InputError(
                f"{flag(name)} {word} may be one number or several: leave out the comma"
            )
    words = [part for word in typed for part in str(word).split(",") if part.strip()]
    if not words:
        raise InputError(f"{flag(name)} needs at least one value")
    return words


def _read_entry(word: str) -> dict[str, Any]:
    method, *changes = re.split(r":(?=[\w-]+=)", word)
    pairs = [("method", method), *(change.split("=", 1) for change in changes)]
    entry = dict(read_setting(name, value) for name, value in pairs)
    if "seed" in entry:
        raise InputError(f"--methods {word} cannot set the seed: use --seed and --seeds")
    return entry


def _name(own: dict[str, Any], seed: int) -> str:
    own, usual = dict(own), {**vars(Settings()), **METHODS[own["method"]]}
    if "/" in own.get("loss", ""):  # A whole path could be too long for a name.
        digest = hashlib.sha256(own["loss"].encode()).hexdigest()[:6]
        own["loss"] = f"{own['loss'].rpartition('/')[2]}-{digest}"
    parts = [own.pop("env", usual["env"]), own.pop("method")]
    parts += [
        f"{name}={value}"
        for name, value in sorted(own.items())
        if name not in AXES or value != usual[name]
    ]
    return safe_name("-".join([*parts, f"seed{seed}"]))
