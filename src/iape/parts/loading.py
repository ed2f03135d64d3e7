"""The one way to name a part: a built-in name, FILE.py:NAME, MODULE:NAME, or an object."""

import functools
import hashlib
import importlib
import inspect
import sys
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from iape.errors import InputError, choose
from iape.parts.options import Options, defaults_of, read_options
from iape.parts.source import blamed

IN_PYTHON = "<python>"
FORMS = ("FILE.py:NAME", "MODULE:NAME")


class Part(NamedTuple):
    kind: "Kind"
    name: str
    found: Any
    is_users: bool = False
    file_sha256: str | None = None

    @property
    def label(self) -> str:
        return f"--{self.kind.name} {self.name}"

    def defaults(self) -> Options:
        with blamed(f"{self.label} has no readable options"):
            return self.kind.defaults(self.found)

    def options(self, given: Mapping[str, Any]) -> Options:
        """Every option: as it is given, in its own type, or else its default."""
        if getattr(self.found, "reads_own_options", False):
            return dict(given)
        defaults = self.defaults()
        return defaults | read_options(self.kind.name, self.name, defaults, given)


@dataclass(frozen=True)
class Kind:
    """A kind of part, with the table of its built-in ones."""

    name: str
    table: Mapping[str, Any]
    defaults: Callable[[Any], Options] = defaults_of

    def built_in(self, name: str) -> Any:
        """The table's entry of that canonical name, or None."""
        return self.table.get(name)

    def canonical_name(self, typed: str) -> str:
        """Runs no code."""
        name = typed.strip()
        if name.endswith(".py"):
            raise InputError(f"--{self.name} {name} names no part: write it as {name}:NAME")
        return name if ":" in name else choose(f"--{self.name}", name, (*self.table, *FORMS))

    def load(self, given: Any) -> Part:
        """Runs the file or module that `given` names, if it names one."""
        if not isinstance(given, str):
            return Part(self, f"{IN_PYTHON}:{_name_of(given)}", given, True)
        name = self.canonical_name(given)
        if (found := self.built_in(name)) is not None:
            return Part(self, name, found)
        label, (place, _, attribute) = f"--{self.name} {name}", name.rpartition(":")
        if place == IN_PYTHON:
            raise InputError(f"{label} was handed over in Python: pass it again as {self.name}=...")
        with blamed(f"{label} cannot be loaded"):
            module, source = _run_file(place) if place.endswith(".py") else _import(place)
        if not hasattr(module, attribute):
            own = [key for key, value in vars(module).items() if _is_own(key, value, module)]
            spelling = choose(f"{label}: the name", attribute, own)
            raise InputError(f"{label} is unknown: did you mean {place}:{spelling}?")
        return Part(
            self, name, getattr(module, attribute), True, hashlib.sha256(source).hexdigest()
        )


def _name_of(given: Any) -> str:
    inner = getattr(given, "function", given)
    while isinstance(inner, functools.partial):
        inner = inner.func
    return getattr(inner, "__name__", type(inner).__name__)


def _run_file(place: str) -> tuple[types.ModuleType, bytes]:
    # Not an import: the bytes that are hashed are the ones that run, never a stale .pyc.
    path = Path(place).expanduser()
    source = path.read_bytes()
    module = types.ModuleType(f"iape_user_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(source, path, "exec"), vars(module))
    return module, source


def _import(place: str) -> tuple[types.ModuleType, bytes]:
    module = importlib.import_module(place)
    return module, Path(inspect.getfile(module)).read_bytes()


def _is_own(name: str, value: Any, module: types.ModuleType) -> bool:
    if name.startswith("_") or inspect.ismodule(value):
        return False
    if inspect.isroutine(value) or inspect.isclass(value):
        return value.__module__ == module.__name__
    return not isinstance(value, int | float | str)
