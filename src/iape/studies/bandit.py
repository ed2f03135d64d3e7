"""Trains the real learner on small sets of the bandit's instances, beside the exact optima."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from tqdm.auto import tqdm

from iape.config.presets import METHODS
from iape.config.settings import make_settings
from iape.envs.tabular import Instances
from iape.runs.build import make_loop
from iape.theory import best_policy, model_reach, set_reach, unroll, value
from iape.theory.figures import MODEL_OPTIMUM, SET_OPTIMUM
from iape.theory.learner import policy_table, train_seeds

COMPARED = ("base", "iape", "infinite")
SETTINGS = {
    "env": "bandit",
    "bandit_horizon": 6,  # Short enough to run the network on every history.
    # A plain learner, whose objective is the return that the exact values measure.
    **{"optimizer": "adam", "learning_rate": 2e-3, "minibatch": 8, "advantages": "raw"},
    **{"scale_rewards": False, "reward_scale": 1, "value_weight": 0.25, "entropy_weight": 0.005},
    **{"encoder_units": 16, "encoder_layers": 1, "memory_units": 64, "skip": False},
    "control_variate": False,
    **{"equal_heads": False, "slow_heads": False, "head_slowdown": 0.0, "head_init": "small"},
}


def run_bandit_study(sizes: Sequence[int], seeds: int, **given: Any) -> list[dict[str, Any]]:
    """One row an agent, size and seed. Each seed has its own set, which all agents share."""
    given = {**SETTINGS, **given}
    settings = make_settings(**given)
    env, gamma = make_loop(settings).batch.env, settings.gamma
    assert isinstance(env, Instances)
    whole, numbers = model_reach(env.model), np.arange(seeds)
    starts = numbers * max(sizes)
    sets = {size: set_reach(unroll(env, starts[:, None] + np.arange(size))) for size in sizes}
    compiled: dict[Any, Callable[..., Any]] = {}
    trained: dict[Any, Any] = {}

    def learned(method: str, size: int) -> Any:
        heads = min(size, METHODS[method].get("heads", 1))
        own = make_settings(**given, method=method, heads=heads)
        if (method, heads) not in compiled:
            loop = make_loop(own)
            table = jax.vmap(partial(policy_table, env.model, loop.plan.network))
            compiled[method, heads] = jax.jit(
                lambda *ranges: table(train_seeds(loop, own.iterations, *ranges))
            )
        drawn = own.drawn_range.size if own.unbounded else size
        if (method, drawn) not in trained:
            first = np.full(seeds, own.drawn_range.start) if own.unbounded else starts
            tables = compiled[method, heads](numbers, first, np.full(seeds, drawn))
            trained[method, drawn] = jax.device_get(tables)
        return trained[method, drawn]

    rows = []
    for size in tqdm(sizes, unit="size"):
        policies = {method: learned(method, size) for method in COMPARED}
        policies[SET_OPTIMUM] = best_policy(sets[size], gamma)
        policies[MODEL_OPTIMUM] = best_policy(whole, gamma)
        for agent, policy in policies.items():
            values = np.broadcast_arrays(
                value(sets[size], policy, gamma), value(whole, policy, gamma)
            )
            rows += [
                {
                    "agent": agent,
                    "levels": size,
                    "seed": seed,
                    "train": float(train),
                    "test": float(test),
                }
                for seed, (train, test) in enumerate(zip(*values, strict=True))
            ]
    return rows
