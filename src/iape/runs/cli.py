"""What the commands share: reading flags, and ending on one clear sentence."""

import dataclasses
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import tyro

from iape.errors import InputError, Interrupted, RunError, choose
from iape.runs.presets import make_settings
from iape.runs.settings import TRUTHS, TYPES, Settings, flag

INTERRUPTED_STATUS = 130


@dataclass(frozen=True, kw_only=True)
class RunFlags(Settings):
    """The flags of a command that trains."""

    out: Path | None = None
    """The folder to write to; by default, one under runs/ that is named after the settings."""
    platform: str = "auto"
    """cpu, gpu or tpu, which is an error if there is none; auto takes the best there is."""
    images: Path | None = None
    """A copy of Procgen's `assets` folder, for coinrun's pixels without envpool-assets."""

    def __post_init__(self) -> None:
        """Checks nothing: only the typed flags count, and `make_settings` checks those."""


Flags = TypeVar("Flags")
Training = TypeVar("Training", bound=RunFlags)


def parse(kind: type[Flags], arguments: Sequence[str] | None) -> Flags:
    return _parse(kind, _tidy(kind, arguments, {}))


def parse_run(
    defaults: Training, arguments: Sequence[str] | None, aliases: Mapping[str, str] | None = None
) -> tuple[Training, dict[str, Any]]:
    """The flags, and those of the settings that were typed."""
    words = _tidy(type(defaults), arguments, aliases or {})
    flags = _parse(type(defaults), words, default=defaults)
    typed = [name for name in TYPES if flag(name) in words or flag(f"no_{name}") in words]
    return flags, {name: getattr(flags, name) for name in typed}


def shown_defaults() -> dict[str, Any]:
    """The settings of a run with no flags, for --help."""
    return dataclasses.asdict(make_settings())


def run(command: Callable[[], int | None]) -> None:
    try:
        sys.exit(command())
    except (Interrupted, KeyboardInterrupt) as error:
        print(str(error) or "interrupted", file=sys.stderr)
        sys.exit(INTERRUPTED_STATUS)
    except (InputError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)


def _tidy(kind: Any, arguments: Sequence[str] | None, aliases: Mapping[str, str]) -> list[str]:
    """Spells `--num_envs=8` as `--num-envs 8`, and `--cutout false` as `--no-cutout`."""
    fields = dataclasses.fields(kind)
    switches = {flag(field.name) for field in fields if field.type is bool}
    known = [*(flag(field.name) for field in fields), *(f"--no-{name[2:]}" for name in switches)]
    words: list[str] = []
    for argument in sys.argv[1:] if arguments is None else arguments:
        parts = [argument]
        if argument.startswith("--") and argument != "--help":
            name, equals, value = argument.partition("=")
            name = choose("the flag", aliases.get(name, name), known, list_all=False)
            parts = [name, value] if equals else [name]
        for part in parts:
            if words and words[-1] in switches and part.lower() in TRUTHS:
                words[-1] = words[-1] if TRUTHS[part.lower()] else f"--no-{words[-1][2:]}"
            else:
                words.append(part)
    return words


def _parse(kind: type[Flags], words: list[str], **options: Any) -> Flags:
    """Numbers arrive as the text that was typed, for `settings.read_number` to read."""
    registry = tyro.constructors.ConstructorRegistry()

    @registry.primitive_rule
    def keep_text(info: Any) -> Any:
        if info.type not in (int, float):
            return None
        return tyro.constructors.PrimitiveConstructorSpec(
            nargs=1,
            metavar="N" if info.type is int else "X",
            instance_from_str=lambda words: words[0],
            is_instance=lambda value: isinstance(value, int | float),
            str_from_instance=lambda value: [str(value)],
        )

    return tyro.cli(kind, args=words, registry=registry, **options)
