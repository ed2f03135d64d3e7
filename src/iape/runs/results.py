"""Evaluates an agent on a run's levels and writes the result files."""

from pathlib import Path
from typing import Any

import numpy as np

from iape import ensemble
from iape.analysis.evaluation import Episodes, Evaluator, Jobs, jobs_for
from iape.analysis.measurements import time_averaged_policies
from iape.envs.coinrun.layouts import fingerprints
from iape.envs.interface import Environment, HostEnvironment
from iape.networks import Network
from iape.runs.files import write_csv, write_json
from iape.runs.folder import SUMMARY
from iape.runs.settings import Settings

EPISODES, POLICIES, HEADS = "episodes.csv", "policies.csv", "heads.csv"
CPU_WIDTH, ACCELERATOR_WIDTH = 32, 512


class Examiner:
    def __init__(
        self,
        settings: Settings,
        env: Environment | HostEnvironment,
        network: Network,
        policy: ensemble.Policy,
        platform: str,
    ) -> None:
        self._settings = settings
        self._levels = {
            "train": settings.train_range.numbers(),
            "test": settings.test_range.numbers(),
        }
        on_accelerator = platform != "cpu" and isinstance(env, Environment)
        most = (settings.train_levels + settings.test_levels) * settings.episodes
        width = min(most, ACCELERATOR_WIDTH if on_accelerator else CPU_WIDTH)
        self._evaluator = Evaluator(
            env, network, policy, width=width, max_steps=settings.max_episode_steps
        )

    def curve_point(self, variables: Any) -> dict[str, float]:
        jobs = [
            jobs_for(levels[: self._settings.curve_levels], 1) for levels in self._levels.values()
        ]
        played = zip(self._levels, self._play(variables, jobs), strict=True)
        return {f"{split}_return": _mean(episodes.returns) for split, episodes in played}

    def examine(self, variables: Any, step: int, folder: Path) -> dict[str, Any]:
        """Writes the result files, the summary last, and returns the summary."""
        settings = self._settings
        jobs = [jobs_for(levels, settings.episodes) for levels in self._levels.values()]
        summary: dict[str, Any] = {"steps": step, "env": settings.env, "mode": settings.mode}
        episode_rows, policy_rows = [], []
        for split, job, episodes in zip(
            self._levels, jobs, self._play(variables, jobs), strict=True
        ):
            summary[split] = _summarise(episodes)
            episode_rows += _episode_rows(split, job, episodes)
            policy_rows += _policy_rows(split, self._levels[split], episodes)
        summary["gap"] = summary["train"]["mean_return"] - summary["test"]["mean_return"]
        if settings.env in ("coinrun", "procgen:coinrun"):
            self._mark_new_layouts(episode_rows)
        head_rows = (
            self._head_rows(variables) if settings.evaluate_heads and settings.heads > 1 else []
        )

        folder.mkdir(parents=True, exist_ok=True)
        write_csv(folder / EPISODES, episode_rows)
        write_csv(folder / POLICIES, policy_rows)
        if head_rows:
            write_csv(folder / HEADS, head_rows)
        write_json(folder / SUMMARY, summary)
        return summary

    def _play(self, variables: Any, lists: list[Jobs]) -> list[Episodes]:
        """All lists share one queue, so that only the very last episodes leave slots idle."""
        joined = Jobs(*map(np.concatenate, zip(*lists, strict=True)))
        played = self._evaluator.play(variables, joined, self._settings.seed)
        ends = np.cumsum([len(jobs.levels) for jobs in lists])[:-1]
        return [Episodes(*part) for part in zip(*(np.split(c, ends) for c in played), strict=True)]

    def _head_rows(self, variables: Any) -> list[dict[str, Any]]:
        cases = [(head, split) for head in range(self._settings.heads) for split in self._levels]
        jobs = [jobs_for(self._levels[split], 1, head) for head, split in cases]
        return [
            {"head": head, **row}
            for (head, split), job, episodes in zip(
                cases, jobs, self._play(variables, jobs), strict=True
            )
            for row in _episode_rows(split, job, episodes)
        ]

    def _mark_new_layouts(self, rows: list[dict[str, Any]]) -> None:
        train, test = (
            fingerprints(levels, self._settings.mode) for levels in self._levels.values()
        )
        seen = set(train)
        levels = zip(self._levels["test"].tolist(), test, strict=True)
        new = {level for level, layout in levels if layout not in seen}
        for row in rows:
            row["new_layout"] = int(row["level"] in new)


def describe(summary: dict[str, Any]) -> str:
    lines = [
        f"{split:<5} return {summary[split]['mean_return']:7.2f}  "
        f"({summary[split]['episodes']} episodes)"
        for split in ("train", "test")
    ]
    return "\n".join([*lines, f"gap          {summary['gap']:7.2f}"])


def _mean(values: np.ndarray) -> float:
    return float(np.mean(values, dtype=np.float64))


def _summarise(episodes: Episodes) -> dict[str, Any]:
    success_rate = _mean(episodes.successes)
    return {
        "mean_return": _mean(episodes.returns),
        "episodes": len(episodes.returns),
        "success_rate": None if np.isnan(success_rate) else success_rate,
        "mean_length": _mean(episodes.lengths),
        "truncated": int(episodes.truncated.sum()),
    }


def _episode_rows(split: str, jobs: Jobs, episodes: Episodes) -> list[dict[str, Any]]:
    return [
        {
            "split": split,
            "level": int(level),
            "repeat": int(jobs.repeats[index]),
            "return": float(episodes.returns[index]),
            "length": int(episodes.lengths[index]),
            "success": ""
            if np.isnan(episodes.successes[index])
            else int(episodes.successes[index]),
            "truncated": int(episodes.truncated[index]),
        }
        for index, level in enumerate(jobs.levels)
    ]


def _policy_rows(split: str, levels: np.ndarray, episodes: Episodes) -> list[dict[str, Any]]:
    policies = time_averaged_policies(
        episodes.policy_sums.reshape(len(levels), -1, episodes.policy_sums.shape[-1]),
        episodes.lengths.reshape(len(levels), -1),
    )
    return [
        {"split": split, "level": int(level), **{f"p{a}": f"{p:.6g}" for a, p in enumerate(policy)}}
        for level, policy in zip(levels, policies, strict=True)
    ]
