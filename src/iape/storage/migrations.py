"""How a folder of any older format becomes one of today's. Nothing else knows of old formats."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from iape.config.fields import FIELDS, KINDS, flattened, nested
from iape.config.request import FOLLOWERS, UNFOLLOWED, Request
from iape.errors import InputError
from iape.games import GAMES
from iape.parts.typed import MAX_INT32
from iape.storage.config import FORMAT_VERSION

Saved = dict[str, Any]
FORMAT_1_PRESETS: dict[str, Saved] = {
    "quick": {
        **{"steps": 4_000_000, "observation": "tiles", "shared_layer": True, "norm": "layer"},
        **{"encoder_units": 64, "memory_units": 64, "num_envs": 64, "rollout": 32, "minibatch": 8},
        **{"learning_rate": 2e-3, "anneal": True, "n": 16},
        **{"value_weight": 0.25, "entropy_weight": 0.005},
        **{"curve_every": 500_000, "log_every": 32_768, "checkpoint_every": 500_000},
    },
    "paper": {"curve_every": 8_000_000},
}
# What a run had, if its folder does not say.
BEFORE_FORMAT_4: Saved = {
    **{"init_from": None, "distinct_actions": False, "scale_observations": False},
    **{"scale_rewards": False, "reward_gamma": None, "reward_scale": 1.0, "bonus": "none"},
    **{"bonus_weight": 0.6, "novelty_bonus": 0.0, "validation_levels": 0},
    **{"validation_start": 1900000000, "sampler": "uniform", "head_init": "small"},
    **{"equal_heads": False, "slow_heads": False, "encoder_layers": 1, "encoder_width": 1},
    **{"memory": "lstm", "skip": False, "shuffle_steps": False, "optimizer": "adam"},
    **{"adam_epsilon": 1e-08, "muon_rate": 0.02, "control_variate": False, "advantages": "auto"},
    **{"advantage_floor": 0.0, "value_clip": 0.0, "learner_version": 1, "keep_checkpoints": 2},
    **{"env_options": {}, "encoder_options": {}, "memory_options": {}, "loss_options": {}},
    **{"bonus_options": {}, "sampler_options": {}},
    **{"identities": {}, "env_version": 1, "extensions": [], "initial_weights": None},
    **{"format_1_repeats": 0, "notes": [], "asked": [], "learner_since": {}, "versions": {}},
    "preset_values": {},
}
OPTIONAL_IN_FORMAT_4: Saved = {"encoder_init": "fan_in", "head_slowdown": 0.0}
WINDOWS = {"coinrun": 13, "maze": 5, "heist": 5, "miner": 9}
GAME_OPTIONS = {"actions": "all", "use_backgrounds": True, "restrict_themes": False}
GAME_OPTIONS |= {"use_monochrome_assets": False, "center_agent": True}
SCHEDULE = re.compile(r"^(progress\.learner\.(?:optimizer|apart).*)\.1\.count$")
# By learner, the settings that followed no other.
UNFOLLOWED_BY = {1: ["loss", "muon_rate", "shared_layer", "vtrace_clip"], 2: ["vtrace_clip"]}


def check_format(folder: Path, saved: Saved) -> None:
    found = saved.get("format_version")
    if isinstance(found, int) and found > FORMAT_VERSION:
        raise InputError(
            f"{folder} has format_version {found}, which is newer than the {FORMAT_VERSION} "
            "that this release reads: upgrade iape"
        )


def migrated_config(saved: Saved) -> Saved:
    """Format 3 only added keys to format 2."""
    version = saved["format_version"]
    saved = OPTIONAL_IN_FORMAT_4 | saved
    saved = _from_format_1(saved) if version == 1 else saved
    return _from_format_3(BEFORE_FORMAT_4 | saved) if version in (1, 2, 3) else saved


def _from_format_1(saved: Saved) -> Saved:
    # Its evaluation keys are kept, so that its results repeat. But at seed 0 they were the
    # bandit's own keys, from the second repeat on.
    shared_keys = (saved["env"], saved["seed"]) == ("bandit", 0)
    return saved | {
        "preset_values": FORMAT_1_PRESETS.get(saved["preset"], {}),
        "format_1_repeats": 1 if shared_keys else MAX_INT32,
        "identities": {"loss": saved["loss_sha256"]} if saved["loss"].startswith("<") else {},
    }


def _from_format_3(saved: Saved) -> Saved:
    learner = saved["learner_version"]
    # As a value of its preset, the learner is also that of the command that resumes it.
    preset = saved["preset_values"] | {"learner_version": learner}
    preset[UNFOLLOWED] = UNFOLLOWED_BY.get(learner, [])
    engine, _, game = saved["env"].rpartition(":")
    if game in GAMES and engine in ("", "procgen"):
        own: Saved = {} if engine else {"look_shift": 0}
        own |= {"layouts": "", "window": WINDOWS[game]} if saved["env"] in WINDOWS else {}
        saved = saved | {"env_options": GAME_OPTIONS | own | saved["env_options"]}
    fingerprints = {kind: {"label": label} for kind, label in saved["identities"].items()}
    if saved["loss_sha256"] and not saved["loss"].startswith("<"):  # Then it is a file's hash.
        fingerprints["loss"] = fingerprints.get("loss", {}) | {"source": saved["loss_sha256"]}
    request = {"request": _guessed_request(saved, preset), "fitted": True}
    return saved | request | {"preset_values": preset, "fingerprints": fingerprints}


def _guessed_request(saved: Saved, preset: Saved) -> Saved:
    """What the folder says was asked for, and whatever else its preset would not have given."""
    values = flattened({name: saved[name] for name in FIELDS})
    decided_late = {"passes", "encoder"} - {kind for kind in KINDS if ":" in saved[kind]}
    names = {"method", "preset", "env", *saved["asked"]} & values.keys()
    for passed_over in (FOLLOWERS | {"curve_every"}, frozenset[str]()):
        usual = flattened(Request(nested({n: values[n] for n in names}), preset).merged())
        unlike = {name for name, value in values.items() if usual.get(name, value) != value}
        names |= unlike - passed_over - decided_late
    return nested({name: values[name] for name in sorted(names)})


def migrated_arrays(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A checkpoint of any format, with the arrays that today's have."""
    # Before format 4, the schedule was the second link of the optimiser's chain.
    arrays = {SCHEDULE.sub(r"\1.3.count", name): array for name, array in arrays.items()}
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
