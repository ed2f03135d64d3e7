"""What the commands share: reading flags, and ending on one clear sentence."""

import dataclasses
import gc
import itertools
import os
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import tyro

from iape import signals
from iape.config.fields import COMMON, DECLARED, FIELDS, GROUPS, KINDS, OPTIONS
from iape.config.settings import make_settings
from iape.envs.registry import ENV
from iape.errors import InputError, Interrupted, RunError, UserCodeError, choose, warn
from iape.parts.loading import Part
from iape.parts.options import NoValue, spelled
from iape.parts.source import is_users
from iape.parts.typed import TRUTHS, flag

YOUNG_OBJECTS = 100_000  # Tracing makes so many that the usual 700 a collection slow it down.
INTERRUPTED_STATUS = 130
# Numbers may be typed as 2M or 2,000,000, so they arrive as text, for `iape.parts.typed` to read.
Number = Annotated[str, tyro.conf.arg(metavar="N")]
Typed = dict[str, list[str]]  # The words after each flag of a setting or an option.
Flags = TypeVar("Flags")
NOT_TYPED = ("\0",)  # Not None, which tyro would also read from the word, as in `--memory None`.


@dataclass(frozen=True, kw_only=True)
class RunFlags:
    """What a command that trains takes, besides the settings."""

    out: Path | None = None
    """The folder to write to; by default, one under runs/ that is named after the settings."""
    platform: str = "auto"
    """cpu, gpu or tpu, which is an error if there is none; auto takes the best there is."""
    images: Path | None = None
    """A copy of Procgen's `assets` folder, for pixels without envpool-assets."""


def parse(kind: type[Flags], arguments: Sequence[str] | None) -> Flags:
    return tyro.cli(kind, args=_tidy(kind, _words(arguments), {}))


def parse_with_options(
    kind: type[Flags],
    arguments: Sequence[str] | None,
    parts: Sequence[str],
    aliases: Mapping[str, str] | None = None,
) -> tuple[Flags, Typed]:
    """The flags, and the options of those kinds of part, such as `--env.doors 3`."""
    words, options = _take_options(_words(arguments), parts)
    return tyro.cli(kind, args=_tidy(kind, words, aliases or {})), options


def parse_run(
    kind: type[Flags],
    arguments: Sequence[str] | None,
    aliases: Mapping[str, str] | None = None,
    sweeps: bool = False,
) -> tuple[Flags, Typed]:
    """The command's own flags, and the settings and options that were typed.

    If it `sweeps`, a setting or an option that is repeated has all of its values.
    """
    words, options = _take_options(_words(arguments), list(KINDS), sweeps)
    own = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    names = [name for name in FIELDS if name not in OPTIONS and flag(name) not in (aliases or {})]
    shown = make_settings().values()
    whole: Any = dataclasses.make_dataclass(
        "Flags", [_flag_of(name, shown[name]) for name in names], bases=(kind,), frozen=True
    )
    words = _tidy(whole, words, aliases or {}, sweeps)
    if "--help" in words or "-h" in words:
        about = "\n\n".join([kind.__doc__ or "", *_options_help(words)])
        tyro.cli(_in_groups(kind, names, shown), args=["--help"], description=about)
    found = vars(tyro.cli(whole, args=words))
    unset = (name for name in names if FIELDS[name].default is None and found[name] == ("None",))
    found |= dict.fromkeys(unset, NOT_TYPED)
    typed = {name: list(found[name]) for name in names if found[name] != NOT_TYPED}
    return kind(**{name: found[name] for name in own}), typed | options


def single(typed: Typed) -> dict[str, str]:
    for name, words in typed.items():
        if len(words) != 1:
            raise InputError(
                f"{flag(name)} takes one value here; the command `study` takes several"
            )
    return {name: words[0] for name, words in typed.items()}


def run(command: Callable[[], int | None]) -> None:
    gc.set_threshold(YOUNG_OBJECTS)
    try:
        with signals.acting_at_once():
            try:
                sys.exit(command())
            finally:
                sys.stdout.flush()
    except BrokenPipeError:  # As after `| head`. Python would flush once more on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (Interrupted, KeyboardInterrupt) as error:
        print(str(error) or "interrupted", file=sys.stderr)
        sys.exit(INTERRUPTED_STATUS)
    except (InputError, RunError) as error:
        if isinstance(error, UserCodeError) and error.__cause__:
            frames = filter(is_users, traceback.extract_tb(error.__cause__.__traceback__))
            lines = "".join(traceback.format_list(list(frames)))
            print(f"Traceback (most recent call last):\n{lines}", end="", file=sys.stderr)
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)


def _words(arguments: Sequence[str] | None) -> list[str]:
    """Spells `--steps=8` as `--steps 8`."""
    given = sys.argv[1:] if arguments is None else arguments
    return [part for word in given for part in word.split("=", 1 if word.startswith("--") else 0)]


def _take_options(
    words: list[str], parts: Sequence[str], sweeps: bool = False
) -> tuple[list[str], Typed]:
    rest: list[str] = []
    options: Typed = {}
    for name, *values in _phrases(words):
        if not (name.startswith("--") and "." in name):
            rest += [name, *values]
            continue
        kind, _, option = name[2:].partition(".")
        name = f"{choose(f'in {name}, the part', kind, parts)}.{spelled(option)}"
        values, earlier = values or [NoValue("true")], options.get(name, [])
        if not sweeps:
            _note_if_replaced(flag(name), earlier, values, sweeps)
        options[name] = earlier + values if sweeps else values
    return rest, options


def _phrases(words: list[str]) -> list[list[str]]:
    """Each flag with the words that follow it."""
    phrases: list[list[str]] = []
    for word in words:
        if not phrases or word.startswith("--") or word == "-h":
            phrases.append([])
        phrases[-1].append(word)
    return phrases


def _note_if_replaced(name: str, earlier: list[str], values: list[str], sweeps: bool) -> None:
    """Overriding a flag is usual. But in a study, where others add up, it is worth a warning."""
    if earlier and earlier != values:
        text = f"{name} is given twice, so {' '.join(values)} replaces {' '.join(earlier)}"
        warn(text) if sweeps else print(f"note: {text}")


def _without_repeats(words: list[str], lists: set[str], sweeps: bool) -> list[str]:
    """A flag that takes a list gathers its values. Of any other, the last counts."""
    seen: Typed = {}
    found = []
    for name, *values in _phrases(words):
        if name not in lists:
            _note_if_replaced(name, seen.get(name, [])[:1], values[:1], sweeps)
        seen[name] = seen.get(name, []) + values if name in lists else values
        found += [name, *seen[name]]
    return found


def _tidy(
    kind: Any, words: list[str], aliases: Mapping[str, str], sweeps: bool = False
) -> list[str]:
    """Spells every flag in one way, and gives every switch the form that its type takes."""
    fields = dataclasses.fields(kind)
    switches = {flag(field.name) for field in fields if field.type is bool}
    truths = {flag(field.name) for field in fields if field.metadata.get("is_truth")}
    known = [*(flag(f.name) for f in fields), *(f"--no-{name[2:]}" for name in switches | truths)]
    tidy: list[str] = []
    for word, following in zip(words, [*words[1:], "--"], strict=False):
        if word.startswith("--") and word != "--help":
            word = "--mode" if spelled(word[2:]) == "distribution_mode" else aliases.get(word, word)
            word = choose("the flag", word, known, list_all=False)
        if tidy and tidy[-1] in switches and word.lower() in TRUTHS:
            tidy[-1] = tidy[-1] if TRUTHS[word.lower()] else f"--no-{tidy[-1][2:]}"
        elif word.startswith("--no-") and f"--{word[5:]}" in truths:
            tidy += [f"--{word[5:]}", "false"]
        else:
            tidy += [word, "true"] if word in truths and following.startswith("-") else [word]
    singles = (
        () if sweeps else [f.name for f in fields if "is_truth" in f.metadata]
    )  # The settings.
    lists = {flag(f.name) for f in fields if "tuple[" in str(f.type) and f.name not in singles}
    return _without_repeats(tidy, lists, sweeps)


def _flag_of(name: str, shown: Any) -> tuple[str, Any, Any]:
    """A setting as a flag that takes words. The setting's own declaration reads them."""
    declared, kind = DECLARED[name], FIELDS[name].type
    metavars: dict[Any, str] = {bool: "[true|false]", int: "N", int | None: "N"}
    metavars |= {float: "X", float | None: "X"}
    metavar = "|".join(declared.choices or ()) or metavars.get(kind, "NAME")
    text = declared.help + (f" Also --no-{flag(name)[2:]}." if kind is bool else "")
    argument = tyro.conf.arg(metavar=metavar, help=text, help_behavior_hint=f"(default: {shown})")
    field = dataclasses.field(default=NOT_TYPED, kw_only=True, metadata={"is_truth": kind is bool})
    return name, Annotated[tuple[str, ...], argument], field


def _in_groups(kind: Any, names: list[str], shown: dict[str, Any]) -> Any:
    """The same flags, as --help lists them."""
    groups: dict[str, list[str]] = {"common": [name for name in COMMON if name in names]}
    for title, group in GROUPS.items():
        own = (field.name for field in dataclasses.fields(group))
        groups[title] = [name for name in own if name in names and name not in COMMON]
    made = [
        (title, dataclasses.make_dataclass(title, [_flag_of(n, shown[n]) for n in own]))
        for title, own in groups.items()
    ]
    made.insert(1, ("command", kind))
    for _, group in made[:1] + made[2:]:
        group.__doc__ = " "
    fields = [(title, tyro.conf.OmitArgPrefixes[group]) for title, group in made]  # type: ignore[misc, valid-type]
    return dataclasses.make_dataclass("Flags", fields)


def _options_help(words: list[str]) -> list[str]:
    """Those of the built-in parts, and of any part that the command names."""
    parts: list[Part] = []
    for kind in KINDS.values():
        named = [word for name, word in itertools.pairwise(words) if name == flag(kind.name)]
        parts += [Part(kind, name, kind.built_in(name)) for name in kind.table]
        parts += [kind.load(name) for name in named if ":" in name and not ENV.built_in(name)]
    lines = [
        f"{part.label}: " + ", ".join(f"--{part.kind.name}.{k} {v}" for k, v in options.items())
        for part in parts
        if (options := part.defaults())
    ]
    passed_on = "--env gym:ID: --env.NAME VALUE is passed on to gymnasium.make"
    fields = "--env gymnax:ID: --env.NAME VALUE sets a field of its parameters"
    return ["Options of the parts, with their own defaults:", *lines, passed_on, fields]
