"""All that is worth measuring on a GPU or a TPU, most important first."""

import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from iape.config import cli
from iape.errors import RunError
from iape.parts.typed import read_count
from iape.reporting import openai_ppo
from iape.storage.files import local_path, read_json, write_json

PPO_GAMES = ("coinrun", "bigfish")
PAPER_METHODS, PAPER_STEPS = ("base", "iape"), 256_000_000
TRAINING_SHARE = 0.8  # Of the time that is left. The rest compiles and evaluates.


@dataclass(frozen=True)
class Flags:
    """Checks the accelerator, times it, and trains on it. Running it again goes on from there."""

    minutes: cli.Number = "600"
    """How long the accelerator is yours. The paper's runs take as many steps as fit."""
    platform: str = "gpu"
    """gpu or tpu."""
    out: Path = Path("runs/accelerator")
    """The folder. Its results.json is written after each stage."""


class OutOfTime(Exception):
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    flags = cli.parse(Flags, arguments)
    out, end = (
        local_path("--out", flags.out),
        time.time() + 60 * read_count("--minutes", flags.minutes),
    )
    out.mkdir(parents=True, exist_ok=True)
    saved = out / "results.json"
    results: dict[str, Any] = read_json(saved) if saved.exists() else {}

    def stage(name: str, module: str, options: str, target: str, result: str = "") -> Any:
        if name not in results:
            print(f"== {name}", flush=True)
            words = [*options.split(), "--platform", flags.platform, "--out", str(out / target)]
            run_until(end, [sys.executable, "-m", f"iape.experiments.{module}", *words])
            results[name] = read_json(out / target / result)
            write_json(saved, results)
        return results[name]

    def timed(suite: str) -> Any:
        options = f"--only {suite} --precision bf16 --repeats 3 --no-check"
        return stage(suite, "benchmark", options, f"{suite}.json")[suite]["cases"]

    try:
        if not all(
            f["agrees"] for f in stage("check", "benchmark", "--only check", "check.json")["check"]
        ):
            raise RunError(f"this accelerator does not agree with the CPU: see {saved}")
        speed = timed("presets")["paper"].get("steps_per_second", 0)
        stage("profile", "speed.profile", "", "profile", "summary.json")
        for suite in ("envs", "maze", "heist", "miner", "bodies"):
            timed(suite)
        for game in PPO_GAMES:
            reference = openai_ppo.mean_return(game, openai_ppo.STEPS[-1])
            found = stage(game, "train", f"--preset procgen --env {game}", game, "summary.json")
            print(f"{game}: test return {found['test']['mean_return']:.2f}; OpenAI's {reference}")
        fitting = int(TRAINING_SHARE * speed * (end - time.time()) / len(PAPER_METHODS))
        steps = results.setdefault("paper_steps", min(max(fitting, 1), PAPER_STEPS))
        write_json(saved, results)
        for method in PAPER_METHODS:
            options = f"--preset paper --precision bf16 --method {method} --steps {steps}"
            stage(method, "train", options, method, "summary.json")
    except OutOfTime:
        print("The time is up: run the same command to go on")
    print(f"Saved: {saved}")


def run_until(end: float, command: list[str]) -> None:
    """In a process of its own, since only one can hold a TPU."""
    with subprocess.Popen(command) as process:
        try:
            process.wait(end - time.time())
        except subprocess.TimeoutExpired:
            process.terminate()  # A run then saves a checkpoint.
            raise OutOfTime from None
    if process.returncode:
        raise RunError(f"`{' '.join(command[2:])}` ended with status {process.returncode}")


if __name__ == "__main__":
    cli.run(main)
