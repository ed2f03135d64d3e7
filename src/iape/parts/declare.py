"""How a setting is declared, and how its value is read."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from iape.errors import InputError, choose
from iape.parts.options import spelled
from iape.parts.typed import MAX_INT32, flag, read_integer, read_number, read_truth

MAX_REAL, MAX_STEPS = 1e30, 10**15
SHARE: dict[str, Any] = {"least": 0, "most": 1}
SYNONYMS = {"float32": "f32", "fp32": "f32", "bfloat16": "bf16"}


class Declaration(NamedTuple):
    help: str
    least: float | None = None  # None means above 0.
    most: float | None = None  # None means the most that int32 or float32 holds with room to spare.
    choices: Iterable[str] | None = None
    canonical: Callable[[str], str] | None = None
    only_recorded: bool = False  # It changes what is recorded of the agent, and not the agent.
    is_bound: bool = False  # Then `inf` turns it off.
    traced: bool = False  # The compiled step is passed it, so a sweep over it compiles once.
    is_switch: bool = False  # Traced too, but at 0 its work is left out of the program.


def setting(default: Any, help: str, **declared: Any) -> Any:
    metadata = {"declared": Declaration(help, **declared)}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=dict, hash=False, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def read_field(field: dataclasses.Field[Any], given: Any) -> Any:
    """A setting in its own type, from that type or from text as it is typed."""
    declared: Declaration = field.metadata["declared"]
    label, kind = flag(field.name), field.type
    if given is None and field.default is None:
        return None
    if field.default_factory is dict:
        if not isinstance(given, Mapping):
            raise InputError(f"{field.name} must be a dict, such as {{'beta': 0.1}}")
        return {spelled(name): value for name, value in given.items()}
    if kind is bool:
        return read_truth(label, given)
    if kind not in (str, str | None):
        return _read_amount(label, kind in (float, float | None), declared, given)
    if declared.canonical is not None:
        given = "none" if given is None else given
        if not isinstance(given, str):
            name = field.name
            raise InputError(f"{name} is a name here; give an object as train({name}=...)")
        return declared.canonical(given)
    text = str(given).strip()
    if declared.choices is None:
        return text
    return choose(label, SYNONYMS.get(text.lower(), text), declared.choices)


def _read_amount(label: str, is_real: bool, declared: Declaration, given: Any) -> float:
    if declared.is_bound and str(given).strip().lower() in ("inf", "infinity"):
        return MAX_REAL  # JSON has no infinity.
    number = float(read_number(label, given)) if is_real else read_integer(label, given)
    least, most = declared.least, declared.most or (MAX_REAL if is_real else MAX_INT32)
    if least is not None and declared.most is not None and not least <= number <= most:
        raise InputError(f"{label} {given} must be from {least} to {most}")
    if least is None and number <= 0:
        raise InputError(f"{label} {given} must be positive")
    if least is not None and number < least:
        raise InputError(f"{label} {given} must be at least {least}")
    if number > most:
        raise InputError(f"{label} {given} must be at most {most:,}")
    return number
