"""A study's grid. A cell is one run."""

import hashlib
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from iape.config.fields import FIELDS, KINDS, defaults, nested, read_setting
from iape.config.presets import METHODS
from iape.config.settings import Settings, make_settings
from iape.errors import InputError
from iape.games import GAMES
from iape.parts.options import literal, spelled
from iape.parts.typed import flag, split_words
from iape.storage.files import safe_name

# These are in a cell's name even with one value, so a study that grows keeps its folders.
AXES = ("env", "loss", "train_levels", "heads")
MAX_CELLS, MAX_NAME = 100_000, 255
Given = dict[str, Any]  # With options under names such as `loss.beta`.


class Cell(NamedTuple):
    name: str
    given: Given
    unswept_name: str  # Its name in a study that has one value for each of the other settings.
    swept: tuple[str, ...] = ()
    preset_values: dict[str, Any] | None = None  # If the study began with others than today's.

    def settings(self) -> Settings:
        settings = make_settings(**nested(self.given))
        return settings if self.preset_values is None else settings.with_preset(self.preset_values)


def make_cells(
    methods: Sequence[str], seeds: int, typed: Mapping[str, Sequence[Any]]
) -> list[Cell]:
    """Seed by seed, so that a study that is stopped early still compares like with like."""
    named = split_words("--env", typed["env"]) if typed.get("env") else []
    others = [word for word in named if not _means_all(word)]
    every = list(GAMES) if len(others) < len(named) else []
    typed = {**typed, "env": [*every, *others]} if every else typed
    grid = {name: _read_values(name, words) for name, words in typed.items()}
    only_by_all = set(every) - set(grid.get("env", [])[len(every) :])
    first_seed, *more = grid.pop("seed", [0])
    if more:
        raise InputError("--seed is the first seed: give their number as --seeds N")
    entries = [_read_entry(word) for word in split_words("--methods", methods)]
    if seeds * len(entries) * math.prod(map(len, grid.values())) > MAX_CELLS:
        raise InputError(
            f"--seeds {seeds} makes more than the {MAX_CELLS:,} cells that are allowed"
        )
    lacking, kinds = _parts_without(grid, entries), _option_types(grid, entries)
    for name in grid:
        if kinds.get(name) in ({int}, {float}):
            grid[name] = split_words(flag(name), grid[name], kinds[name] == {float})
    texts = {name for name, own in kinds.items() if str in own}
    cells: dict[str, dict[str, Cell]] = defaultdict(dict)
    for seed, values, entry in itertools.product(
        range(first_seed, first_seed + seeds), itertools.product(*grid.values()), entries
    ):
        own = _for_method(dict(zip(grid, values, strict=True)), entry["method"], entries)
        parts = {**defaults(), **METHODS[entry["method"]], **own, **entry}
        own = {
            k: v for k, v in own.items() if parts.get(k.partition(".")[0]) not in lacking.get(k, ())
        }
        if parts["env"] in only_by_all and parts["mode"] not in GAMES[parts["env"]].modes:
            continue
        axes = {name: value for name, value in own.items() if name in AXES}
        swept = {name: value for name, value in own.items() if len(grid[name]) > 1}
        given = {"evaluate_heads": True, **own, **entry, "seed": seed}
        cell = Cell(_name(axes | swept | entry, seed), given, _name(axes | entry, seed), (*swept,))
        meant = _plain(given) | {name: given[name] for name in texts & given.keys()}
        cells[cell.name].setdefault(repr(sorted(meant.items())), cell)
    # A name leaves out what a file system may not take, so two cells can have the same one.
    return [
        cell._replace(name=f"{name[: MAX_NAME - 7]}-{_digest(meant)}") if len(alike) > 1 else cell
        for name, alike in cells.items()
        for meant, cell in alike.items()
    ]


def notes_on_games(typed: Mapping[str, Sequence[Any]], cells: list[Cell]) -> list[str]:
    """Which games `--env all` stands for, in each mode that only some have."""
    if not typed.get("env") or not any(map(_means_all, split_words("--env", typed["env"]))):
        return []
    modes = dict.fromkeys(cell.given.get("mode", defaults()["mode"]) for cell in cells)
    having = {mode: [name for name in GAMES if mode in GAMES[name].modes] for mode in modes}
    return [
        f"in {mode} mode, --env all is the {len(names)} games that have it: {', '.join(names)}"
        for mode, names in having.items()
        if len(names) < len(GAMES)
    ]


def _means_all(word: Any) -> bool:
    return str(word).strip().lower() == "all"


def _for_method(values: Given, method: str, entries: list[Given]) -> Given:
    """Leaves out what would turn a baseline into another method under the baseline's name."""
    own = METHODS[method].keys()
    others = {name for entry in entries for name in METHODS[entry["method"]]} - own
    # The loss is the exception: it is what the method `ppo` is, and any other method may take one.
    skipped = others - {"loss"} | own & {"loss"}
    return {name: value for name, value in values.items() if name not in skipped}


def _parts_for(option: str, grid: dict[str, list[Any]], entries: list[Given]) -> set[str]:
    kind = option.partition(".")[0]
    named = [{**METHODS[entry["method"]], **entry}.get(kind) for entry in entries]
    return {*grid.get(kind, [defaults()[kind]]), *filter(None, named)}


def _parts_without(grid: dict[str, list[Any]], entries: list[Given]) -> dict[str, list[str]]:
    """For each option, the study's parts that do not have it, if another does."""
    found = {}
    for name in (name for name in grid if "." in name):
        kind, _, option = name.partition(".")
        parts = _parts_for(name, grid, entries)
        having = {part for part in parts - {"auto"} if _has_option(kind, part, option)}
        found[name] = list(parts - having) if having else []
    return found


def _option_types(grid: dict[str, list[Any]], entries: list[Given]) -> dict[str, set[type]]:
    """Those of each option's defaults, in the study's parts."""
    found = {}
    for name in (name for name in grid if "." in name):
        kind, _, option = name.partition(".")
        own = (KINDS[kind].load(p).defaults() for p in _parts_for(name, grid, entries) - {"auto"})
        found[name] = {type(known[option]) for known in own if option in known}
    return found


def _has_option(kind: str, name: str, option: str) -> bool:
    part = KINDS[kind].load(name)
    return option in part.defaults() or bool(getattr(part.found, "reads_own_options", False))


def _read_values(name: str, words: Sequence[Any]) -> list[Any]:
    if not words:
        raise InputError(f"{flag(name)} needs at least one value")
    is_text = "." in name or name == "init_from"  # A comma may be part of it.
    is_real = name in FIELDS and FIELDS[name].type in (float, float | None)
    words = words if is_text else split_words(flag(name), words, is_real)
    return [_read(name, word)[1] for word in words]


def _read(name: str, value: Any) -> tuple[str, Any]:
    kind, dot, option = name.partition(".")
    return (f"{kind}.{spelled(option)}", value) if dot else read_setting(name, value)


def _read_entry(word: str) -> Given:
    method, *changes = re.split(r":(?=[\w.-]+=)", word)
    pairs = [("method", method), *(change.split("=", 1) for change in changes)]
    entry = dict(_read(name, value) for name, value in pairs)
    if "seed" in entry:
        raise InputError(f"--methods {word} cannot set the seed: use --seed and --seeds")
    return entry


def _plain(given: Given) -> Given:
    """So that 0.1 and 1e-1 are one value of an option."""
    return {name: literal(value) if "." in name else value for name, value in given.items()}


def _name(own: Given, seed: int) -> str:
    own, usual = _plain(own), {**defaults(), **METHODS[own["method"]]}
    for name, value in own.items():  # A whole path could be too long for a name.
        if "/" in str(value) and not (name == "env" and KINDS["env"].built_in(value)):
            own[name] = f"{str(value).rpartition('/')[2]}-{_digest(str(value))}"
    parts = [own.pop("env", usual["env"]), own.pop("method")]
    parts += [
        f"{name}={value}"
        for name, value in sorted(own.items())
        if name not in AXES or value != usual[name]
    ]
    name = safe_name("-".join([*parts, f"seed{seed}"]))
    return name if len(name) <= MAX_NAME else f"{name[: MAX_NAME - 7]}-{_digest(name)}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:6]
