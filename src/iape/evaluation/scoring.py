"""Plays an agent on its levels, and turns the episodes into results."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from iape.analysis import caveats
from iape.analysis.measurements import time_averaged_policies
from iape.config.fields import VALIDATION_START
from iape.config.settings import SPLIT_WORDS, Settings
from iape.ensemble import Policy
from iape.environment import Environment, HostEnvironment, Levels
from iape.envs.registry import blind_return_of, facts_of
from iape.evaluation.episodes import Episodes, Evaluator, Jobs, jobs_for
from iape.networks import Network
from iape.parts.typed import decimals_for
from iape.storage.config import Config
from iape.storage.results import EPISODES, HEADS, POLICIES, Rows

CPU_WIDTH, ACCELERATOR_WIDTH = 32, 512
LOOK_WORDS = {
    "new_looks": "training layouts in new looks",
    "new_layouts": "new layouts in training looks",
}
Splits = Mapping[str, np.ndarray]  # The levels to play.


class Scores(NamedTuple):
    summary: dict[str, Any]
    tables: dict[str, Rows]


def own_splits(settings: Settings) -> Splits:
    return {split: levels.numbers() for split, levels in settings.ranges.items()}


def make_evaluator(
    settings: Settings,
    config: Config,
    env: Environment | HostEnvironment,
    network: Network,
    policy: Policy,
    episodes: int,
    platform: str,
    **rest: Any,
) -> Evaluator:
    on_accelerator = platform != "cpu" and isinstance(env, Environment)
    width = min(episodes, ACCELERATOR_WIDTH if on_accelerator else CPU_WIDTH)
    rest |= {
        "max_steps": settings.max_episode_steps,
        "format_1_repeats": config.format_1_repeats,
    }
    return Evaluator(env, network, policy, width=width, **rest)


def mean_returns(
    evaluator: Evaluator, variables: Any, settings: Settings, count: int
) -> dict[str, float]:
    """On the first `count` levels of each split."""
    splits = own_splits(settings)
    jobs = [jobs_for(levels[:count], 1) for levels in splits.values()]
    played = zip(splits, _play(evaluator, variables, jobs, settings.seed), strict=True)
    return {f"{split}_return": _mean(episodes.returns) for split, episodes in played}


def score(
    evaluator: Evaluator,
    variables: Any,
    step: int,
    settings: Settings,
    splits: Splits,
    notes: list[str],
) -> Scores:
    jobs = [jobs_for(levels, settings.episodes) for levels in splits.values()]
    played = _play(evaluator, variables, jobs, settings.seed)
    flags = np.concatenate([episodes.successes for episodes in played])
    notes = [*notes, *caveats.about_successes(flags)]
    summary: dict[str, Any] = {"steps": step, "env": settings.env, "mode": settings.mode}
    tables: dict[str, Rows] = {EPISODES: [], POLICIES: []}
    for split, job, episodes in zip(splits, jobs, played, strict=True):
        if not np.isnan(flags).all():
            episodes = episodes._replace(successes=np.nan_to_num(episodes.successes))
        summary[split] = _summarise(episodes)
        tables[EPISODES] += _episode_rows(split, job, episodes)
        tables[POLICIES] += _policy_rows(split, splits[split], episodes)
        notes += caveats.about_episodes(
            settings.env,
            split,
            episodes.returns,
            episodes.lengths,
            episodes.truncated,
            settings.max_episode_steps,
        )
    if "train" in splits and "test" in splits:
        summary["gap"] = summary["train"]["mean_return"] - summary["test"]["mean_return"]
    judged = splits.get("test", splits.get("chosen"))
    game = settings.env, settings.mode, settings.env_options
    blind = None if judged is None else blind_return_of(*game, judged)
    summary |= {} if blind is None else {"blind_return": blind}
    _mark_new_layouts(tables[EPISODES], evaluator.env, settings, splits)
    if settings.evaluate_heads and settings.heads > 1:
        tables[HEADS] = _head_rows(evaluator, variables, settings, splits)
    return Scores(summary | ({"notes": notes} if notes else {}), tables)


def notes_on_levels(config: Config, trained: Settings, splits: Splits, played: Any) -> list[str]:
    """Where a split's name promises more than happened. `played` is None if it is not known."""
    notes = list(config.notes)
    if "train" in splits and played is not None and not played.all():
        notes.append(
            f"training never played {np.sum(~played)} of the {len(played)} levels that are "
            "evaluated as `train`" + (", since it was unbounded" if trained.unbounded else "")
        )
    sources = (config.initial_weights or {}).get("trained_on", [])
    game = facts_of(trained.env, trained.mode).game or trained.env
    drawn = [
        Levels(*own) for env, *own in sources if game in (env, facts_of(env, trained.mode).game)
    ]
    for split in splits.keys() & {"validation", "test"}:
        levels = splits[split].astype(np.int64)
        met = [(r.start <= levels) & (levels < r.stop) for r in (trained.drawn_range, *drawn)]
        if count := np.any(met, axis=0).sum():
            notes.append(
                f"{count} of the {split} levels were open to training, so they are not held out"
            )
    if trained.env_options.get("layouts") and "test" in splits:
        notes.append(
            "every level is one of the file's layouts, so the test levels are new only where "
            "`new_layout` says so: to test on others, evaluate with another --env.layouts"
        )
    if VALIDATION_START in splits.get("test", ()):
        notes.append(
            f"levels from {VALIDATION_START} are meant for validation: make choices with "
            "--validation-levels, so that they are not called test"
        )
    return notes


def describe(summary: dict[str, Any]) -> str:
    splits = [split for split in (*SPLIT_WORDS, "chosen") if split in summary]
    width = max(5, *map(len, splits))
    form = f"7.{decimals_for(summary[split]['mean_return'] for split in splits)}f"
    lines = [
        f"{split:<{width}} return {summary[split]['mean_return']:{form}}  "
        f"({summary[split]['episodes']} episodes)"
        for split in splits
    ]
    if "gap" in summary:
        lines.append(f"{'gap':<{width}}        {summary['gap']:{form}}")
    if (blind := summary.get("blind_return")) is not None:
        levels = "test" if "test" in summary else "chosen"
        lines.append(
            f"{'blind':<{width}} return {blind:7.2f}  "
            f"(the best known policy that sees nothing, on the {levels} levels)"
        )
    lines += [
        f"{LOOK_WORDS[row['split']]}: return {row['mean_return']:.2f}, "
        f"a gap of {summary['train']['mean_return'] - row['mean_return']:.2f}"
        for row in summary.get("looks", [])
    ]
    lines += [
        f"probe of the {row['split']} level: {row['beliefs']:.1%} from the belief, "
        f"{row['features']:.1%} from the features, {row['chance']:.1%} by chance, "
        f"on {row['episodes']} episodes"
        for row in summary.get("probe", [])
    ]
    return "\n".join([*lines, *(f"note: {note}" for note in summary.get("notes", []))])


def _play(evaluator: Evaluator, variables: Any, lists: list[Jobs], seed: int) -> list[Episodes]:
    """All lists share one queue, so that only the very last episodes leave slots idle."""
    played = evaluator.play(variables, Jobs(*map(np.concatenate, zip(*lists, strict=True))), seed)
    ends = np.cumsum([len(jobs.levels) for jobs in lists])[:-1]
    return [Episodes(*part) for part in zip(*(np.split(c, ends) for c in played), strict=True)]


def _head_rows(evaluator: Evaluator, variables: Any, settings: Settings, splits: Splits) -> Rows:
    read = [split for split in splits if split != "validation"]
    cases = [(head, split) for head in range(settings.heads) for split in read]
    jobs = [jobs_for(splits[split], 1, head) for head, split in cases]
    played = _play(evaluator, variables, jobs, settings.seed)
    return [
        {"head": head, **row}
        for (head, split), job, episodes in zip(cases, jobs, played, strict=True)
        for row in _episode_rows(split, job, episodes)
    ]


def _mark_new_layouts(rows: Rows, env: Any, settings: Settings, splits: Splits) -> None:
    levels = np.unique(np.concatenate([settings.train_range.numbers(), *splits.values()]))
    if (found := env.fingerprints(levels)) is not None:
        layouts = dict(zip(levels.tolist(), found, strict=True))
        seen = {layouts[level] for level in settings.train_range.numbers().tolist()}
        for row in rows:
            row["new_layout"] = int(layouts[row["level"]] not in seen)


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
