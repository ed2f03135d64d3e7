"""What is worth measuring on an accelerator, in order of worth."""

import statistics
import time
from functools import partial
from typing import Any

import jax

from iape.config.settings import make_settings
from iape.evaluation import scoring
from iape.experiments.speed import agreement, cases, profile
from iape.experiments.speed.turns import Job, Result, Work
from iape.games import GAMES
from iape.hardware import machine
from iape.reporting import openai_ppo
from iape.runs.build import build
from iape.runs.programs import Programs
from iape.runs.sameness import make_config
from iape.storage.logs import make_row

PAPER = {"preset": "paper", "precision": "bf16"}
PROTOCOL = {"preset": "procgen", "precision": "bf16"}
# So that a rehearsal on a CPU gets through a rollout and an evaluation.
REHEARSAL = {"num_envs": 4, "minibatch": 4, "rollout": 16, "max_episode_steps": 32}
REHEARSAL |= {"train_levels": 10, "test_levels": 10}
LOGGED = ("step", "episodes", "episode_return", "entropy", "clipped_share", "head_disagreement")
LEAST_CHUNK, MOST_ROWS, SHARE_TO_TRAIN = 65_536, 400, 0.95
FRAME_GAMES, FRAME_TIMINGS = 1024, 5


def make_jobs(platform: str) -> dict[str, Job]:
    def training(share: float, **given: Any) -> Job:
        return Job(partial(train, platform, given), share)

    return {
        "paper's speed": Job(partial(time_paper, platform), 5),
        "updates": Job(partial(check, platform, agreement.check_updates), 0),
        "default": training(15),
        "infinite": training(15, method="infinite"),
        "levels": Job(partial(check, platform, agreement.check_levels), 0),
        **{f"procgen on {g}": training(20, env=g, **PROTOCOL) for g in ("starpilot", "bigfish")},
        **{name: Job(partial(check_and_draw, platform, name), 0.2) for name in GAMES},
        **{f"paper's {m}": training(10, method=m, **PAPER) for m in ("base", "iape")},
    }


class Training:
    """A run with no folder, which stops when its time is up."""

    def __init__(self, platform: str, given: dict[str, Any]) -> None:
        self._devices, started = _devices(platform), time.perf_counter()
        self._compiles = cases.compile_times()
        experiment = build(make_settings(**given | (REHEARSAL if platform == "cpu" else {})), {})
        self.settings, self.iteration = experiment.settings, 0
        layout = machine.make_layout(self.settings, self._devices)
        self.driver, self._evaluator = Programs().get(experiment, make_config(experiment), layout)
        self.driver.load(self.driver.initial(self.settings.seed))
        self.start = {
            "devices": machine.describe(self._devices, len(layout.devices)),
            "settings": given,
            "start_seconds": time.perf_counter() - started,
            "compile_seconds": sum(self._compiles),
        }

    def go_on(self, seconds: float) -> Result:
        settings, end = self.settings, time.perf_counter() + seconds
        chunk = max(1, min(LEAST_CHUNK, settings.steps // 20) // settings.rollout_steps)
        chunk = 1 if self._devices[0].platform == "cpu" else chunk
        rows: list[Result] = []
        taken = 0.0
        while self.iteration < settings.iterations and (
            not rows or time.perf_counter() + taken < end
        ):
            count, started = min(chunk, settings.iterations - self.iteration), time.perf_counter()
            sums, self.iteration = self.driver.advance(count), self.iteration + count
            taken, steps = time.perf_counter() - started, count * settings.rollout_steps
            rows.append(make_row(self.steps, sums, count, steps / taken))
        peak = (self._devices[0].memory_stats() or {}).get("peak_bytes_in_use")
        kept = rows[:: -(-len(rows) // MOST_ROWS)]
        return {
            "steps": self.steps,
            "is_whole": self.iteration == settings.iterations,
            "steps_per_second": statistics.median(row["steps_per_second"] for row in rows),
            "peak_device_gb": peak and peak / 1e9,
            "curve": [{name: row[name] for name in LOGGED if name in row} for row in kept],
        }

    @property
    def steps(self) -> int:
        return self.iteration * self.settings.rollout_steps

    def returns(self) -> Result:
        variables, splits = self.driver.variables(), scoring.own_splits(self.settings)
        levels = max(map(len, splits.values()))
        return scoring.mean_returns(self._evaluator, variables, self.settings, levels)


def time_paper(platform: str) -> Work:
    run = Training(platform, PAPER)
    seconds = yield run.start
    yield run.go_on(seconds / 2)
    yield {"profile": profile.longest_operations(lambda: run.driver.advance(1))}


def train(platform: str, given: dict[str, Any]) -> Work:
    run = Training(platform, given)
    run.returns()  # It compiles now, and not on the accelerator's time.
    started = time.perf_counter()
    run.returns()
    to_evaluate = time.perf_counter() - started
    seconds = yield run.start
    yield run.go_on(SHARE_TO_TRAIN * seconds - 2 * to_evaluate)
    found = run.returns()
    if run.settings.preset == "procgen":
        steps = openai_ppo.steps_beside(run.steps)
        theirs = openai_ppo.mean_return(run.settings.env, steps)
        found |= {"openai_steps": steps, "openai_test_return": theirs}
    yield found


def check(platform: str, findings_on: Any) -> Work:
    yield _as_result(findings_on(_devices(platform)[0]))


def check_and_draw(platform: str, name: str) -> Work:
    devices = _devices(platform)
    games = REHEARSAL["num_envs"] if platform == "cpu" else FRAME_GAMES
    settings = make_settings(env=name, observation="pixels", num_envs=games, unbounded=True)
    replayed = agreement.replay(name, "easy", "pixels", *agreement.recorded(name, "easy"))
    advance = cases.play(settings, devices, resets=True)
    advance(2)
    yield _as_result([replayed])
    speeds = []
    for _ in range(FRAME_TIMINGS):
        started = time.perf_counter()
        advance(2)
        speeds.append(2 * settings.rollout_steps / (time.perf_counter() - started))
    yield {"games": games, "frames_per_second": statistics.median(speeds)}


def _as_result(findings: list[agreement.Finding]) -> Result:
    agrees = all(finding.agrees for finding in findings)
    return {"agrees": agrees, "found": {finding.title: finding.found for finding in findings}}


def _devices(platform: str) -> list[Any]:
    machine.keep_to(platform)
    devices = machine.find_devices(platform)
    jax.config.update("jax_default_device", devices[0])
    return devices
