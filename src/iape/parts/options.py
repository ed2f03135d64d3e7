"""A part's options: its keyword arguments with plain defaults, which also give their types."""

import ast
import inspect
import json
import math
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from iape.errors import InputError, choose
from iape.parts.typed import (
    SURELY_THOUSANDS,
    read_integer,
    read_number,
    read_truth,
    without_separators,
)

Options = dict[str, Any]
WORDS = {"true": True, "false": False, "none": None, "null": None}


class NoValue(str):
    """What an option's flag holds when no word follows it."""


def defaults_of(maker: Callable[..., Any], skip: Iterable[str] = (), after: int = 0) -> Options:
    """The first `after` arguments, and those in `skip`, are not options."""
    found = {}
    for parameter in list(inspect.signature(maker).parameters.values())[after:]:
        by_keyword = parameter.kind is not parameter.POSITIONAL_ONLY
        default = parameter.default
        if by_keyword and parameter.name not in skip and is_plain(default):
            is_real = parameter.annotation in (float, "float") and type(default) is int
            found[parameter.name] = float(default) if is_real else default
    return found


def is_plain(value: Any) -> bool:
    """Whether config.json can hold it."""
    if isinstance(value, tuple | list):
        return all(map(is_plain, value))
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or isinstance(value, bool | int | str)


def spelled(name: str) -> str:
    return str(name).strip().replace("-", "_")


def read_options(kind: str, part: str, defaults: Options, given: Mapping[str, Any]) -> Options:
    """The given options, in their defaults' types."""
    found = {}
    for typed, value in given.items():
        name = typed
        if name not in defaults:
            if not defaults:
                raise InputError(f"--{kind}.{typed} is unknown: --{kind} {part} has no options")
            name = choose(f"for --{kind} {part}, the option", typed, defaults)
        found[name] = read_option(f"--{kind}.{name}", defaults[name], value)
    return found


def read_option(label: str, default: Any, given: Any) -> Any:
    if isinstance(given, np.generic | np.ndarray):
        given = given.tolist()
    if isinstance(given, NoValue) and not isinstance(default, bool | None):
        raise InputError(f"{label} needs a value")
    if isinstance(default, bool):
        return read_truth(label, given)
    if isinstance(default, int):
        return read_integer(label, given)
    if isinstance(default, float):
        return float(read_number(label, given))
    if isinstance(default, str) and given is not None:
        return str(given).strip()
    value = _untyped(label, given, is_list=default is not None) if isinstance(given, str) else given
    if not is_plain(value):
        raise InputError(f"{label} must be a finite number, a truth, text or a list of them")
    if isinstance(default, tuple | list):
        entries = value if isinstance(value, tuple | list) else [value]
        kinds = {type(entry) for entry in default}
        like = default[0] if len(kinds) == 1 else None
        return type(default)(read_option(label, like, entry) for entry in entries)
    return value


def _untyped(label: str, text: str, is_list: bool) -> Any:
    if not is_list or re.fullmatch(SURELY_THOUSANDS, text):
        text = without_separators(label, text)
    value = literal(text)
    if value == text.strip():  # Python knows no 2k.
        with suppress(InputError):
            return read_integer(label, text)
    return value


def literal(given: Any) -> Any:
    """What text stands for, where no default gives its type."""
    if not isinstance(given, str):
        return given
    text = given.strip()
    if text.lower() in WORDS:
        return WORDS[text.lower()]
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(text)
    return text


def as_saved(options: Mapping[str, Any]) -> Options:
    """As they come back from config.json, so that the two can be compared."""
    return json.loads(json.dumps(dict(sorted(options.items()))))
