"""Times whole commands, from an empty compilation cache."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from typing import Any

from iape.config.settings import make_settings
from iape.parts.typed import flag

SEEDS, RATES = 2, ("5e-4", "1e-3", "2e-3", "4e-3")


class SweepTimer:
    """The same cells as one `study`, or as one `train` after another."""

    def __init__(self, kind: str, given: dict[str, Any], platform: str) -> None:
        common = [
            f"{flag(name)}={value}" for name, value in {**given, "platform": platform}.items()
        ]
        cells = list(itertools.product(range(SEEDS), RATES))
        self._steps = len(cells) * make_settings(**given).total_steps
        own = [[f"--seeds={SEEDS}", "--learning-rate", *RATES]]
        if kind == "train":
            own = [[f"--seed={seed}", f"--learning-rate={rate}"] for seed, rate in cells]
        self._commands = [
            [sys.executable, "-m", f"iape.experiments.{kind}", *common, *o] for o in own
        ]

    def steps_per_second(self) -> float:
        with tempfile.TemporaryDirectory() as folder:
            variables, started = (
                os.environ | {"JAX_COMPILATION_CACHE_DIR": folder},
                time.monotonic(),
            )
            for command in self._commands:
                subprocess.run(command, cwd=folder, env=variables, capture_output=True, check=True)
            return self._steps / (time.monotonic() - started)

    def totals(self) -> dict[str, Any]:
        return {"steps": self._steps}
