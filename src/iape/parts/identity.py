"""A digest of all that a user's part is: its code, and every value that the code can reach.

A library's functions and classes count by name. The digest holds no path and no address, so it is
the same in every process.
"""

import dataclasses
import dis
import functools
import hashlib
import importlib.util
import inspect
import sys
import types
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import numpy as np

from iape.errors import InputError
from iape.parts.source import is_library

ATOMS = (type(None), type(...), bool, int, float, complex, str, bytes, range, slice, np.dtype)
METHODS = (types.FunctionType, staticmethod, classmethod, property, functools.cached_property)
# What Python and Flax keep on every class and module instance for themselves.
MACHINERY = {"_abc_impl", "_state", "_id", "_parent_ref", "parent", "scope"}


def identify(label: str, part: Any, package: str | None = None) -> str:
    """`package` is the user's own, even if it is installed."""
    walk = _Walk(package)
    try:
        return walk.digest(part)
    except (TypeError, RecursionError) as error:
        raise InputError(
            f"{label} cannot be identified, so a changed one could not be told from it: it "
            f"captures {' -> '.join(walk.names[-4:]) or 'something'}, which has no fixed value "
            f"({error})"
        ) from error


class _Walk:
    def __init__(self, package: str | None) -> None:
        self._package = package
        self._seen: dict[int, tuple[Any, str]] = {}  # The object is kept, so its id is not reused.
        self.names: list[str] = []

    def digest(self, value: Any) -> str:
        if type(value) in ATOMS or isinstance(value, np.dtype):
            return repr(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "cycle"
            text = "\0".join(self._describe(value))
            found = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
            self._seen[id(value)] = value, found
        return self._seen[id(value)][1]

    def _describe(self, value: Any) -> Iterator[str]:
        if isinstance(value, jax.core.Tracer):
            yield str(value.aval)
        elif isinstance(value, jax.Array | np.ndarray | np.generic):
            yield from self._array(value)
        elif type(value) in (tuple, list):
            yield from (type(value).__name__, *map(self.digest, value))
        elif isinstance(value, set | frozenset):
            yield from ("set", *sorted(map(self.digest, sorted(value, key=repr))))
        elif type(value) in (dict, types.MappingProxyType):
            yield from self._entries(value)
        elif isinstance(value, types.ModuleType):
            yield self._module(value)
        elif isinstance(value, types.FunctionType):
            yield from self._function(value)
        elif isinstance(value, type):
            yield from self._class(value)
        else:
            yield from self._instance(value)

    def _array(self, value: Any) -> Iterator[str]:
        is_key = jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
        array = np.asarray(jax.random.key_data(value) if is_key else value)
        yield f"{array.dtype} {array.shape}"
        holds_objects = array.dtype.hasobject
        yield self.digest(array.tolist()) if holds_objects else _sha256(array.tobytes())

    def _entries(self, entries: Mapping[Any, Any]) -> Iterator[str]:
        for name, value in entries.items():
            self.names.append(str(name))
            yield f"{self.digest(name)}={self.digest(value)}"
            self.names.pop()

    def _is_users(self, module: str | None, filename: str | None) -> bool:
        top = (module or "").partition(".")[0]
        return top != "iape" and (top in (self._package, "__main__") or not is_library(filename))

    def _is_users_module(self, module: Any) -> bool:
        return self._is_users(getattr(module, "__name__", None), getattr(module, "__file__", None))

    def _module(self, module: types.ModuleType) -> str:
        filename = getattr(module, "__file__", None)
        if filename and self._is_users_module(module):
            return _sha256(Path(filename).read_bytes())
        return module.__name__

    def _function(self, function: types.FunctionType) -> Iterator[str]:
        code, home = function.__code__, function.__globals__.get("__name__")
        is_users = self._is_users(home, code.co_filename)
        if not is_users and hasattr(function, "__wrapped__") and str(home).startswith("flax."):
            yield self.digest(function.__wrapped__)
            return
        if not is_users and (name := self._library_name(function)):
            yield name
            return
        yield _text(code) if is_users else f"{home}.{code.co_qualname}"
        captured = {"defaults": function.__defaults__, **(function.__kwdefaults__ or {})}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # The cell is empty.
                captured[name] = cell.cell_contents
        if is_users:
            captured |= {f".{name}": value for name, value in vars(function).items()}
            captured |= self._reached(function)
        yield from self._entries(captured)

    def _reached(self, function: types.FunctionType) -> dict[str, Any]:
        """The globals that the code names, and what it names in the user's other modules."""
        steps = [step for code in _codes(function.__code__) for step in dis.get_instructions(code)]
        named = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        found = {n: function.__globals__[n] for n in sorted(named) if n in function.__globals__}
        for name in (step.argval for step in steps if step.opname == "IMPORT_NAME"):
            spec = name and importlib.util.find_spec(name.partition(".")[0])
            if spec and spec.has_location and self._is_users(name, spec.origin):
                found[f"import {name}"] = importlib.import_module(name)
        attributes = sorted({n for code in _codes(function.__code__) for n in code.co_names})
        for prefix, value in (queue := list(found.items())):
            if isinstance(value, types.ModuleType) and self._is_users_module(value):
                for name in (name for name in attributes if name in vars(value)):
                    found[f"{prefix}.{name}"] = inner = vars(value)[name]
                    if all(inner is not earlier for _, earlier in queue):
                        queue.append((f"{prefix}.{name}", inner))
        return found

    def _class(self, kind: type) -> Iterator[str]:
        yield kind.__qualname__
        module = sys.modules.get(kind.__module__)
        if module is not None and not self._is_users_module(module):
            yield kind.__module__.partition(".")[0]
            return
        yield from map(self.digest, kind.__bases__)
        own = {name: value for name, value in vars(kind).items() if _is_written(kind, name, value)}
        if dataclasses.is_dataclass(kind):
            for field in (f for f in dataclasses.fields(kind) if f.name not in MACHINERY):
                made = (field.default, field.default_factory)
                own[field.name] = [part for part in made if part is not dataclasses.MISSING]
        yield from self._entries(own)

    def _instance(self, value: Any) -> Iterator[str]:
        if name := self._library_name(value):
            yield name
            return
        yield self.digest(type(value))
        import flax.linen as nn  # Not above, since the games alone load without it.

        if isinstance(value, nn.Module):
            names = (f.name for f in dataclasses.fields(value) if f.name not in MACHINERY)
            yield from self._entries({name: getattr(value, name) for name in names})
        elif isinstance(value, types.MethodType):
            yield self.digest((value.__func__, value.__self__))
        elif isinstance(value, property):
            yield self.digest(value.fget)
        elif isinstance(value, functools.cached_property):
            yield self.digest(value.func)
        elif hasattr(value, "__wrapped__") and not self._is_users_module(
            inspect.getmodule(type(value))
        ):
            # jit and lru_cache compute what the function does. A custom gradient has more parts.
            rules = [getattr(value, name, None) for name in ("fwd", "bwd", "jvp")]
            yield self.digest([value.__wrapped__, *rules])
        else:
            # What pickling would keep of it. That refuses open files, generators and locks.
            reduced = value.__reduce_ex__(4)
            for part in [reduced] if isinstance(reduced, str) else reduced:
                yield self.digest(list(part) if isinstance(part, Iterator) else part)

    def _library_name(self, value: Any) -> str | None:
        """The name under which a library offers this very object, if it does."""
        module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
        home = sys.modules.get(module) if isinstance(module, str) else None
        if home is None or not isinstance(name, str) or getattr(home, name, None) is not value:
            return None
        return None if self._is_users_module(home) else f"{home.__name__.partition('.')[0]}.{name}"


def _is_written(kind: type, name: str, value: Any) -> bool:
    """Whether the user wrote this attribute of a class, and not Python, dataclasses or Flax."""
    if name in MACHINERY or inspect.ismemberdescriptor(value) or inspect.isgetsetdescriptor(value):
        return False
    if not isinstance(value, METHODS):
        return not name.startswith("__") and type(value).__name__ != "_tuplegetter"
    inner = inspect.unwrap(value)  # type: ignore[arg-type]
    if not isinstance(inner, types.FunctionType):
        return True
    generated = inner.__code__.co_qualname.startswith("__create_fn__")
    generated |= name == "__new__" and issubclass(kind, tuple)
    return not generated and not (name.startswith("_") and inner.__module__ != kind.__module__)


def _text(code: types.CodeType) -> str:
    """The source, which outlasts a change of Python, where it is known to be what runs."""
    with suppress(OSError, SyntaxError, ValueError):
        whole = compile("".join(inspect.findsource(code)[0]), code.co_filename, "exec")
        if code.co_name != "<lambda>" and code in list(_codes(whole)):
            return inspect.getsource(code)
    return repr([(c.co_code, c.co_names, c.co_varnames, _constants(c)) for c in _codes(code)])


def _constants(code: types.CodeType) -> list[Any]:
    plain = (value for value in code.co_consts if not isinstance(value, types.CodeType))
    return [sorted(map(repr, value)) if isinstance(value, frozenset) else value for value in plain]


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
