"""The presets and the methods. A run keeps its preset's values, so `quick` may be retuned."""

from typing import Any

from iape.envs.host.gym import SCALED
from iape.envs.host.procgen import Procgen
from iape.envs.registry import ENV

PRESETS: dict[str, dict[str, Any]] = {
    "quick": {
        "steps": 5_000_000,
        "observation": "tiles",
        "scale_rewards": True,
        "reward_scale": 0.2,  # Small values keep the value error's gradient small.
        "head_init": "full",
        "equal_heads": True,
        "slow_heads": True,
        "head_slowdown": 0.5,
        "encoder_units": 64,
        "encoder_layers": 2,
        "memory_units": 32,
        "skip": True,
        "norm": "layer",
        "num_envs": 64,
        "rollout": 32,
        "minibatch": 16,
        "optimizer": "muon",
        "learning_rate": 3e-3,
        "muon_rate": 0.012,
        "anneal": True,
        "n": 16,
        "control_variate": True,
        "entropy_weight": 0.01,
        "advantages": "normalised",
        "advantage_floor": 0.1,
        "log_every": 32_768,
        "checkpoint_every": 500_000,
    },
    "paper": {"head_init": "uniform"},
    "procgen": {
        "method": "ppo",
        "loss": "ppo",
        "steps": 25_000_000,
        "train_levels": 200,
        "memory": "none",
        "norm": "none",
        "encoder_init": "glorot",
        "head_init": "orthogonal",
        "num_envs": 64,
        "shuffle_steps": True,
        "learning_rate": 5e-4,
        "adam_epsilon": 1e-5,
        "max_grad_norm": 0.5,
        "gamma": 0.999,
        "value_weight": 0.25,
        "value_clip": 0.2,
        "entropy_weight": 0.01,
        "advantages": "normalised",
        "scale_rewards": True,
        "reward_gamma": 0.99,
    },
}
# What `quick` changes where the agent sees Procgen's picture.
QUICK_ON_PIXELS = {
    "steps": 10_000_000,
    "distinct_actions": True,
    "encoder": "pooled",
    "encoder_units": 128,
    "encoder_layers": 1,
    "memory_units": 64,
    "reward_scale": 1.0,
    "learning_rate": 1e-3,
    "head_slowdown": 0.0,  # That rate is as low already.
    "muon_rate": 0.008,
    "n": 32,
}
# OpenAI's has four workers, each with the games and the minibatch of easy mode.
HARD_PROTOCOL = {"steps": 200_000_000, "train_levels": 500, "num_envs": 256, "minibatch": 32}
PICTURE_ENCODERS = {"quick": "small", "paper": "impala", "procgen": "impala"}

L2, BONUS_WEIGHT = 2e-5, 0.6
METHODS: dict[str, dict[str, Any]] = {
    "base": {},
    "l2": {"l2": L2},
    "l2-cutout": {"l2": L2, "cutout": True},
    "iape": {"l2": L2, "heads": 10},
    "ensemble": {"l2": L2, "heads": 10, "actor": "owner"},
    "infinite": {"l2": L2, "unbounded": True},
    "ppo": {"loss": "ppo"},
    "novelty": {"novelty_bonus": 1.5},
    "curious": {
        "bonus": "count",
        "bonus_weight": BONUS_WEIGHT,
        "bonus_options": {"bits": 4096, "damping": 8.0},
    },
}
OF_THE_PAPERS_LOSS = ("iape", "ensemble")  # The other methods take the preset's loss.


def preset_values(preset: str, env: str, mode: str, observation: str | None) -> dict[str, Any]:
    """Under `quick`, an environment chooses how it is seen and played, and nothing else."""
    if preset != "quick":
        is_hard = preset == "procgen" and mode != "easy"
        return PRESETS[preset] | (HARD_PROTOCOL if is_hard else {})
    entry, own = ENV.built_in(env), SCALED
    if entry:
        sees_pixels = observation == "pixels" and "observation" in entry.setting_names
        own = (
            QUICK_ON_PIXELS
            if sees_pixels or entry.maker is Procgen
            else getattr(entry.maker, "quick", {})
        )
    return PRESETS[preset] | own
