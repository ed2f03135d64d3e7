"""Times iape and its peers side by side."""

import multiprocessing
import os
import statistics
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from iape.config import cli
from iape.config.fields import read_setting
from iape.errors import InputError, choose
from iape.experiments.speed import agreement, cases, kernels
from iape.experiments.speed.suites import GAME_SUITES, Median, Ratio, Suite, make_suites
from iape.hardware import machine
from iape.parts.typed import read_count
from iape.storage.files import local_path, write_json

Results = dict[str, dict[str, Any]]
EXTRA_SUITES = ("pixels", "presets", "unbounded", "sweep", "kernels", "check")
COLUMNS = {
    "steps_per_second": ("Steps/s", ",.0f"),
    "start_seconds": ("Start s", ".1f"),
    "compile_seconds": ("Compile s", ".1f"),
    "late_compiles": ("Late compiles", "d"),
    "peak_gb": ("Peak GB", ".2f"),
}
KERNEL_COLUMNS = {
    "kernels": ("Kernels", ",d"),
    "waits": ("Waits", "d"),
    "device_gb": ("Device GB", ".2f"),
    "compile_seconds": ("Compile s", ".1f"),
}
AT_ONCE = 2  # Compilations. Each takes a few GB.


@dataclass(frozen=True)
class Flags:
    """Prints medians and ratios, and saves them as JSON. Run it on a quiet machine."""

    only: tuple[str, ...] = (
        "paper",
        "envs",
        "maze",
        "heist",
        "miner",
        "bodies",
        "batch",
        "ppo",
        "quick",
    )
    """The suites to run. Training: paper and quick, against PyTorch and sb3-contrib; ppo, against
    Rejax; presets, on one device and on all cores; unbounded, against 200 levels; and sweep, a
    study against its commands. Against EnvPool: pixels, for all games; envs, for CoinRun; bodies,
    for the twelve with sprites; and any other game's name, in all its modes. batch times resets.
    kernels counts a GPU's, and check compares an accelerator's results with the CPU's."""
    preset: str | None = None
    """paper or quick: the same as --only with that one suite."""
    repeats: cli.Number = "5"
    """Timings of each case. The cases take turns, so that they meet the same noise."""
    precision: str = "f32"
    """f32 or bf16, for iape's training. The peers keep their own."""
    platform: str = "auto"
    """cpu, gpu or tpu, which is an error if there is none; auto takes the best there is."""
    check: bool = True
    """Whether an accelerator is checked before it is timed."""
    out: Path = Path("runs/benchmark.json")
    """The JSON file to write."""


def main(arguments: Sequence[str] | None = None) -> None:
    flags = cli.parse(Flags, arguments)
    repeats, given = (
        read_count("--repeats", flags.repeats),
        dict([read_setting("precision", flags.precision)]),
    )
    only = [choose("--preset", flags.preset, ("paper", "quick"))] if flags.preset else flags.only
    only = [
        choose("--only", name, dict.fromkeys((*Flags.only, *GAME_SUITES, *EXTRA_SUITES)))
        for name in only
    ]
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The cases share a GPU.
    platform = "cpu"  # Counting kernels needs no card, and its plugin would complain of none.
    if set(only) != {"kernels"}:
        with _process() as process:  # This one must not hold the accelerator.
            platform = process.submit(_platform, flags.platform).result()
    suites = make_suites(platform == "cpu", given)
    report: dict[str, Any] = {"cores": os.cpu_count(), "jax": version("jax"), "repeats": repeats}
    out = local_path("--out", flags.out)
    out.parent.mkdir(parents=True, exist_ok=True)
    if "check" in only or (platform != "cpu" and flags.check):
        report["check"] = _check(platform)
        write_json(out, report)
    if "kernels" in only:
        report["kernels"] = _count_kernels(out.parent)
        write_json(out, report)
    for name in (name for name in only if name in suites):
        suite = suites[name]
        # Only one process can hold a TPU, so there the cases cannot take turns.
        alone = [(case,) for case in suite.cases]
        turns = alone if platform == "tpu" else suite.turns or [tuple(suite.cases)]
        results = {k: v for turn in turns for k, v in _time(suite, turn, repeats, platform).items()}
        ratios = [compare(ratio, results) for ratio in suite.ratios]
        ratios += [median_of(median, ratios) for median in suite.medians]
        report[name] = {"cases": results, "ratios": ratios}
        _show(name, results, ratios)
        write_json(out, report)
    print(f"Saved: {flags.out}")


def compare(ratio: Ratio, results: Results) -> dict[str, Any]:
    row = {"title": ratio.title, "target": ratio.target and f"{ratio.relation} {ratio.target}"}
    others = [name for name in ratio.to if ratio.quantity in results[name]]
    if not others or ratio.quantity not in results[ratio.of]:
        return {**row, "ratio": None, "against": None, "met": None}
    quickest = max(others, key=lambda name: results[name]["steps_per_second"])
    value = results[ratio.of][ratio.quantity] / results[quickest][ratio.quantity]
    met = ratio.target and (
        value >= ratio.target if ratio.relation == ">=" else value <= ratio.target
    )
    return {**row, "ratio": value, "against": quickest, "met": met}


def median_of(median: Median, rows: list[dict[str, Any]]) -> dict[str, Any]:
    row = {"title": f"Median of {median.ending}", "target": f">= {median.target}"}
    values = [own["ratio"] for own in rows if own["title"].endswith(median.ending)]
    if None in values:
        return {**row, "ratio": None, "against": None, "met": None}
    value = statistics.median(values)
    return {**row, "ratio": value, "against": "its peer", "met": value >= median.target}


@contextmanager
def _process() -> Iterator[ProcessPoolExecutor]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            yield pool
        except KeyboardInterrupt:  # SIGTERM reaches only us, and the pool would finish its work.
            for child in multiprocessing.active_children():
                child.terminate()
            raise


def _platform(asked: str) -> str:
    machine.keep_to(asked)
    return str(machine.find_devices(asked)[0].platform)


def _check(platform: str) -> list[dict[str, Any]]:
    print("Replaying Procgen's recordings, and comparing an update with the CPU's", flush=True)
    with _process() as process:
        findings = process.submit(agreement.check, platform).result()
    for title, found, agrees in findings:
        print(f"  {title:<24}{found:<50}{'agrees' if agrees else 'DIFFERS'}")
    if all(finding.agrees for finding in findings):
        print(f"This {platform} agrees.", flush=True)
    else:
        print(f"This {platform} DOES NOT AGREE: do not rely on results from it.", flush=True)
    return [finding._asdict() for finding in findings]


def _count_kernels(folder: Path) -> dict[str, Any]:
    def alone(name: str) -> dict[str, Any]:
        print(f"Compiling {name}", file=sys.stderr, flush=True)
        with _process() as process:
            try:
                return process.submit(kernels.measure, kernels.PROGRAMS[name], folder).result()
            except ImportError as error:
                return {"skipped": f"{error}: install the extra `peers`"}

    kernels.check_compiler()
    with ThreadPoolExecutor(AT_ONCE) as threads:
        results = dict(zip(kernels.PROGRAMS, threads.map(alone, kernels.PROGRAMS), strict=True))
    _show("kernels, for an H100", results, [], KERNEL_COLUMNS)
    for row in (rows := kernels.findings(results)):
        verdict = "met" if row["met"] else "MISSED"
        print(f"  {row['title']:<44}{row['found']:>10,.6g}  {verdict:<6}  (target {row['target']})")
    print("A count of kernels is not a time.")
    return {"cases": results, "findings": rows}


def _time(suite: Suite, names: Sequence[str], repeats: int, platform: str) -> Results:
    results: Results = {}
    with ExitStack() as stack:
        processes = {name: stack.enter_context(_process()) for name in names}

        def ask(name: str, *call: Any) -> Any:
            try:
                return None if name in results else processes[name].submit(*call).result()
            except ImportError as error:
                results[name] = {"skipped": f"{error}: install the extra `peers`"}
            except (InputError, BrokenProcessPool, MemoryError) as error:
                results[name] = {"skipped": str(error) or type(error).__name__}
            return None

        for name in names:
            if platform == "tpu" and suite.cases[name].kind in cases.PEERS:
                results[name] = {"skipped": "PyTorch would run on the CPU"}
                continue
            print(f"Starting {name}", file=sys.stderr, flush=True)
            ask(name, cases.start, suite.cases[name], platform)
        rounds = [
            [ask(name, cases.ask, "steps_per_second") for name in names] for _ in range(repeats)
        ]
        for name, speeds in zip(names, zip(*rounds, strict=True), strict=True):
            if totals := ask(name, cases.ask, "totals"):
                median = statistics.median(speeds)
                results[name] = {"steps_per_second": median, "seconds_per_step": 1 / median}
                results[name] |= {"timings": speeds, **totals}
    return {name: results[name] for name in names}


def _show(
    suite: str, results: Results, ratios: list[dict[str, Any]], columns: Any = COLUMNS
) -> None:
    print(f"\n{suite:<24}" + "".join(f"{title:>15}" for title, _ in columns.values()))
    for name, row in results.items():
        cells = (format(row[k], form) if k in row else "" for k, (_, form) in columns.items())
        text = "".join(f"{cell:>15}" for cell in cells)
        print(f"{name:<24}" + (f"skipped: {row['skipped']}" if "skipped" in row else text))
    for row in ratios:
        found = "not measured"
        if row["ratio"] is not None:
            verdict = {True: "met", False: "MISSED", None: ""}[row["met"]]
            found = f"{row['ratio']:6.2f} x {row['against']:<22} {verdict:<6}"
        target = f"  (target {row['target']})" if row["target"] else ""
        print(f"  {row['title']:<44}{found}{target}", flush=True)


if __name__ == "__main__":
    cli.run(main)
