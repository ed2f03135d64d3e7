"""Where a program's time goes."""

import re
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

LISTED = 40


def longest_operations(work: Callable[[], Any]) -> dict[str, Any]:
    """An accelerator's kernels, or a CPU's operations, by their names without numbers."""
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            work()
        data = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    milliseconds, counts = Counter[str](), Counter[str]()
    for plane in data.planes:
        for event in (event for line in plane.lines for event in line.events):
            if plane.name.startswith("/device") or "hlo_op" in dict(event.stats):
                name = re.sub(r"[._]\d+$", "", event.name)[:100]
                milliseconds[name] += event.duration_ns / 1e6
                counts[name] += 1
    longest = {n: {"ms": ms, "count": counts[n]} for n, ms in milliseconds.most_common(LISTED)}
    return {"ms": milliseconds.total(), "count": counts.total(), "longest": longest}
