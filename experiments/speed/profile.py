"""Profiles one iteration of training."""

import gzip
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jax

from iape.config import cli
from iape.config.settings import make_settings
from iape.runs import machine
from iape.runs.build import build
from iape.storage.files import local_path, write_json

LISTED = 40


@dataclass(frozen=True)
class Flags:
    """Saves a trace for Perfetto or TensorBoard, and the longest operations in summary.json."""

    preset: str = "paper"
    precision: str = "bf16"
    platform: str = "auto"
    out: Path = Path("runs/profile")


def main(arguments: Sequence[str] | None = None) -> None:
    flags = cli.parse(Flags, arguments)
    out, devices = local_path("--out", flags.out), machine.find_devices(flags.platform)
    settings = make_settings(preset=flags.preset, precision=flags.precision)
    driver = build(settings, {}).driver(machine.make_layout(settings, devices))
    driver.load(driver.initial(0))
    driver.advance(1)
    with jax.profiler.trace(out):
        driver.advance(1)
    microseconds = Counter[str]()
    with gzip.open(max(out.rglob("*.trace.json.gz"))) as file:
        for event in json.load(file)["traceEvents"]:
            if "hlo_op" in event.get("args", {}):
                microseconds[event["args"]["hlo_op"]] += event.get("dur", 0)
    found = {"microseconds": dict(microseconds.most_common(LISTED))}
    write_json(out / "summary.json", {"devices": machine.describe(devices, len(devices)), **found})


if __name__ == "__main__":
    cli.run(main)
