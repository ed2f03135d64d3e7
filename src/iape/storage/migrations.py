"""How a folder of each older format becomes one of the next."""

from typing import Any

import numpy as np

from iape.parts.typed import MAX_INT32

FORMAT_1_PRESETS: dict[str, dict[str, Any]] = {
    "quick": {
        **{"steps": 4_000_000, "observation": "tiles", "shared_layer": True, "norm": "layer"},
        **{"encoder_units": 64, "memory_units": 64, "num_envs": 64, "rollout": 32, "minibatch": 8},
        **{"learning_rate": 2e-3, "anneal": True, "n": 16},
        **{"value_weight": 0.25, "entropy_weight": 0.005},
        **{"curve_every": 500_000, "log_every": 32_768, "checkpoint_every": 500_000},
    },
    "paper": {"curve_every": 8_000_000},
}


def from_format_1(config: dict[str, Any]) -> dict[str, Any]:
    # Its evaluation keys are kept, so that its results repeat. But at seed 0 they were the
    # bandit's own keys, from the second repeat on.
    shared_keys = (config["env"], config["seed"]) == ("bandit", 0)
    return {
        **config,
        "format_version": 2,
        "preset_values": FORMAT_1_PRESETS.get(config["preset"], {}),
        "format_1_repeats": 1 if shared_keys else MAX_INT32,
    }


def from_format_2(config: dict[str, Any]) -> dict[str, Any]:
    return {**config, "format_version": 3}


def from_format_3(config: dict[str, Any]) -> dict[str, Any]:
    # As a value of its preset, the learner is also that of the command that resumes it.
    preset = config["preset_values"] | {"learner_version": config["learner_version"]}
    return {**config, "format_version": 4, "preset_values": preset}


MIGRATIONS = {1: from_format_1, 2: from_format_2, 3: from_format_3}


def migrated_arrays(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A checkpoint of any format, with the arrays that today's have."""
    added: dict[str, np.ndarray] = {}
    for name, array in arrays.items():
        # Formats 1 and 2 kept no range. With the widest, no entry counts as constant.
        if ".observation_scaling." in name and name.endswith(".mean"):
            widest = np.full_like(array, np.finfo(array.dtype).max)
            added |= {f"{name[:-4]}low": -widest, f"{name[:-4]}high": widest}
    # Before format 4, a run with cutout and a bonus kept only what the agent saw.
    if any(name.startswith("actor.bonus") for name in arrays):
        added["actor.uncovered"] = arrays["actor.inputs.observations"]
    return added | arrays
