"""Counts what a program that was compiled for a GPU launches, from its text."""

import re
from typing import NamedTuple

FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "after-all"}
FREE |= {"add-dependency", "opt-barrier"}
COMPUTATION = re.compile(r"^(ENTRY )?%?([\w.-]+) \(.*\{\n((?:.+\n)*?)\}", re.MULTILINE)
OPERATION = re.compile(r" = (?:\(.*?\)|\S+) ([\w-]+)\((.*)")


class Count(NamedTuple):
    kernels: int
    waits: int  # For the host, which decides each branch, and whether a loop is to go on.


def count(text: str) -> Count:
    """A loop whose end depends on the data counts once, and a conditional as its largest branch."""
    found = COMPUTATION.findall(text)
    bodies = {name: body for _, name, body in found}

    def called(key: str, rest: str) -> list[Count]:
        named = re.findall(rf"{key}=(\{{.*?\}}|%?[\w.-]+)", rest)
        return [within(name) for name in re.findall(r"[\w.-]+", " ".join(named))]

    def of(operation: str, rest: str) -> Count:
        if operation == "while":
            (body,), turns = called("body", rest), re.search(r'trip_count":\{"n":"(\d+)', rest)
            if turns is None:
                return Count(body.kernels, body.waits + 1)
            return Count(body.kernels * int(turns[1]), body.waits * int(turns[1]))
        if operation == "conditional":
            largest = max(called("(?:branch_computations|_computation)", rest))
            return Count(largest.kernels, largest.waits + 1)
        return (
            called("to_apply", rest)[0] if operation == "call" else Count(operation not in FREE, 0)
        )

    def within(name: str) -> Count:
        counts = [of(*operation) for operation in OPERATION.findall(bodies[name])]
        return Count(sum(own.kernels for own in counts), sum(own.waits for own in counts))

    return within(next(name for is_entry, name, _ in found if is_entry))
