"""Starting from another run's weights."""

import dataclasses
import hashlib
import json
from typing import Any, NamedTuple

from flax.traverse_util import flatten_dict, unflatten_dict

from iape.bonuses.interface import BONUS_NAME
from iape.config.fields import ONLY_RECORDED, NetworkSettings
from iape.errors import InputError, warn
from iape.losses.calling import WEIGHTS
from iape.networks.network import CRITIC
from iape.parts.typed import flag
from iape.runs.build import Experiment
from iape.runs.sameness import is_same_part
from iape.storage import checkpoints
from iape.storage.config import Config
from iape.storage.experts import find_run
from iape.training.rewards import REWARD_SCALING


class WarmStart(NamedTuple):
    arrays: dict[tuple[str, ...], Any]
    record: dict[str, Any]

    def applied_to(self, variables: Any) -> Any:
        return unflatten_dict(flatten_dict(variables) | self.arrays)


def load(experiment: Experiment) -> WarmStart | None:
    """The weights and observation statistics. Those of a loss or a bonus come if it is the same."""
    settings = experiment.settings
    if settings.init_from is None:
        return None
    run = find_run("--init-from", settings.init_from)
    config = run.config()
    source, checkpoint = config.settings, run.checkpoint(config.settings.total_steps)
    found = flatten_dict(checkpoint.variables())
    wanted = flatten_dict(experiment.variable_shapes())
    is_same = {
        WEIGHTS: _is_same("loss", config, experiment),
        BONUS_NAME: _is_same("bonus", config, experiment),
    }
    is_same[CRITIC] = is_same[WEIGHTS]
    has_critic = any(path[1] == CRITIC for path in (*found, *wanted))
    may_differ = {*is_same, *["value"] * has_critic}

    arrays = {}
    for path in wanted | found:
        if path[0] == REWARD_SCALING:  # The new task's rewards may have another size.
            continue
        shapes = [list(own[path].shape) if path in own else "absent" for own in (found, wanted)]
        if shapes[0] == shapes[1] and is_same.get(path[1], True):
            arrays[path] = found[path]
        elif path[1] not in may_differ:
            names = (field.name for field in dataclasses.fields(NetworkSettings))
            unlike = (n for n in names if getattr(source, n) != getattr(settings, n))
            hint = ", ".join(f"{flag(name)} {getattr(source, name)}" for name in unlike)
            raise InputError(
                f"the weights of --init-from {settings.init_from} do not fit: {'.'.join(path)} is "
                f"{shapes[0]} there and {shapes[1]} here"
                + (f" (that run has {hint})" if hint else " (the observations or actions differ)")
            )

    has_both_layers = any(path[:3] == ("params", "policy", "shared") for path in found)
    if has_both_layers and source.own_scale != settings.own_scale:
        raise InputError(
            f"the weights of --init-from {settings.init_from} do not fit: they are for "
            f"--own-scale {source.own_scale}, and not {settings.own_scale}"
        )
    for kind in ("encoder", "memory"):  # It may be meant, as when a layer is frozen for tuning.
        if not _is_same(kind, config, experiment):
            warn(f"the {kind} is not that of --init-from {settings.init_from}, yet its weights fit")

    earlier = config.initial_weights or {}
    agent = {
        k: v for k, v in source.values().items() if k not in {"seed", "init_from", *ONLY_RECORDED}
    }
    recipe = [
        agent,
        {k: f.program or f.label or f.source for k, f in config.fingerprints.items()},
        config.extensions,
        checkpoint.step,
        earlier.get("recipe"),
        *config.learner_since.items(),
    ]
    # One environment may be named in many ways, so it is recorded under this run's name for it.
    same_env = "env" in experiment.parts and is_same_part(config, experiment, "env")
    record = {
        "folder": run.location,
        "step": checkpoint.step,
        "sha256": checkpoints.digest_of(checkpoint.variables()),
        # The same for runs that differ only in their seed, so that the report can pool them.
        "recipe": hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest(),
        "trained_on": [
            [settings.env if name == source.env and same_env else name, *levels]
            for name, *levels in [*earlier.get("trained_on", []), [source.env, *source.drawn_range]]
        ],
    }
    return WarmStart(arrays, record)


def _is_same(kind: str, config: Config, experiment: Experiment) -> bool:
    options = (getattr(own.settings, f"{kind}_options") for own in (config, experiment))
    return is_same_part(config, experiment, kind) and next(options) == next(options)
