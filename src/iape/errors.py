"""The errors that a user is meant to read."""

import difflib
import sys
from collections.abc import Iterable


class InputError(ValueError):
    """A setting, file or folder cannot be used. Nothing has been changed."""


class UserCodeError(InputError):
    """A user's part raised the error that this one is `from`, while it was loaded or checked."""


class RunError(RuntimeError):
    """A run had to stop. Its last good checkpoint is kept."""


class Interrupted(RunError):
    """A signal stopped the run, after a checkpoint."""


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr, flush=True)


def choose(what: str, typed: str, names: Iterable[str], *, list_all: bool = True) -> str:
    """The name that `typed` spells, whatever its case, or an error with the nearest names."""
    by_spelling = {_plain(name): name for name in names}
    if _plain(typed) in by_spelling:
        return by_spelling[_plain(typed)]
    near = difflib.get_close_matches(_plain(typed), by_spelling)
    hints = [f"did you mean {' or '.join(by_spelling[name] for name in near)}?"] if near else []
    if list_all:
        hints.append(f"(the choices are {', '.join(by_spelling.values())})")
    raise InputError(f"{what} {typed!r} is unknown" + (f": {' '.join(hints)}" if hints else ""))


def _plain(name: str) -> str:
    return str(name).strip().lower().replace("_", "-")
