"""What the commands share: reading flags, and ending on one clear sentence."""

import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

import tyro

from iape.errors import InputError, Interrupted, RunError
from iape.runs.settings import TYPES, Settings

Flags = TypeVar("Flags")
RunFlags = Annotated[Settings, tyro.conf.arg(name="")]
INTERRUPTED_STATUS = 130


def parse(flags: type[Flags], arguments: Sequence[str] | None) -> Flags:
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

    return tyro.cli(flags, args=arguments, registry=registry)


def run(command: Callable[[], int | None]) -> None:
    try:
        sys.exit(command())
    except (Interrupted, KeyboardInterrupt) as error:
        print(str(error) or "interrupted", file=sys.stderr)
        sys.exit(INTERRUPTED_STATUS)
    except (InputError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
