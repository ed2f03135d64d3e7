"""Numbers and truths, as people type them. `label` is the flag that an error names."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from iape.errors import InputError

THOUSANDS = r"[1-9]\d{0,2}(,\d{3})+"
SURELY_THOUSANDS = rf"(?=.*,0){THOUSANDS}"  # In a list, no number would start with 0.
DECIMAL_COMMA = r"[-+]?\d+,\d+ ?[kmbg]"
# A sweep may well begin with 0, as in 0,1e-4.
DECIMAL_COMMA_OF_A_REAL = r"[-+]?(\d*,\d+|[1-9],\d+e[-+]?\d+)"
SUFFIXES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9}
TRUTHS = {"true": True, "yes": True, "on": True, "1": True}
TRUTHS |= {"false": False, "no": False, "off": False, "0": False}
MAX_INT32 = 2**31 - 1


def flag(name: str) -> str:
    """`num_envs` is `--num-envs`. An option, such as `env.is_slippery`, keeps its spelling."""
    return "--" + (name if "." in name else name.replace("_", "-"))


def read_truth(label: str, given: Any) -> bool:
    text = str(given).strip().lower()
    if text not in TRUTHS:
        raise InputError(f"{label} {given} is neither true nor false")
    return TRUTHS[text]


def read_number(label: str, given: Any) -> Decimal:
    """Reads 2000000, 2e6, 2M, 2_000_000 and 2,000,000 alike."""
    text = str(given).strip().lower().replace("_", "")
    if re.fullmatch(THOUSANDS, text):
        text = text.replace(",", "")
    match = re.fullmatch(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?) ?([kmbg]?)", text)
    if not match:
        raise InputError(f"{label} {given} is not a number (forms such as 0.5, 2e6 and 2M are)")
    return Decimal(match[1]) * SUFFIXES[match[2]]


def read_integer(label: str, given: Any) -> int:
    if isinstance(given, str) and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", given.strip()):
        raise InputError(f"{label} {given} may have thousands or decimals: leave out the point")
    number = read_number(label, given)
    if number != int(number):
        raise InputError(f"{label} {given} is not a whole number")
    return int(number)


def read_count(label: str, given: Any, least: int = 1, most: int = MAX_INT32) -> int:
    number = read_integer(label, given)
    if number < least:
        raise InputError(f"{label} {given} must be at least {least}")
    if number > most:
        raise InputError(f"{label} {given} must be at most {most:,}")
    return number


def without_separators(label: str, word: str) -> str:
    """Where a comma could also make a list, 1,000 is one number, and 64,128 is refused."""
    if re.fullmatch(SURELY_THOUSANDS, word.strip()):
        return word.replace(",", "")
    if re.fullmatch(THOUSANDS, word.strip()):
        raise InputError(f"{label} {word} may be one number or several: leave out the comma")
    return word


def split_words(label: str, typed: Iterable[Any], are_real: bool = False) -> list[str]:
    """Values set apart by spaces or by commas. One that may have a decimal comma is refused."""
    decimal = DECIMAL_COMMA + (f"|{DECIMAL_COMMA_OF_A_REAL}" if are_real else "")
    words: list[str] = []
    for word in (without_separators(label, str(word)) for word in typed):
        if re.fullmatch(decimal, word.strip().lower()):
            raise InputError(
                f"{label} {word} may be one number or several: write a point, or a space"
            )
        words += [part for part in word.split(",") if part.strip()]
    if not words:
        raise InputError(f"{label} needs at least one value")
    return words


def decimals_for(numbers: Iterable[float], least: int = 2) -> int:
    """Enough that the largest of them shows two digits."""
    largest = max((abs(number) for number in numbers if math.isfinite(number)), default=0)
    return max(least, 1 - math.floor(math.log10(largest))) if largest else least
