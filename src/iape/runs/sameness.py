"""What a folder records of its run, and whether a command asks for that same run."""

import copy
import dataclasses
from functools import partial
from importlib.metadata import version
from typing import Any

from iape import ensemble
from iape.compat.hashes import is_format_1_loss, loss_sha256
from iape.config.fields import KINDS, LEARNER_VERSION, ONLY_RECORDED, flattened
from iape.environment import HostEnvironment
from iape.losses.fingerprint import are_alike, fingerprint
from iape.parts.loading import IN_PYTHON, Part
from iape.parts.options import as_saved
from iape.parts.traces import has_changed
from iape.parts.typed import flag
from iape.runs.build import Experiment
from iape.storage.format import CUSTOM_POLICY, FORMAT_VERSION, HISTORY, Config, settings_of, spec_of


def make_config(experiment: Experiment, saved: Config | None = None) -> Config:
    settings, env, parts = experiment.settings, experiment.env, experiment.parts
    plan = experiment.plan
    engine = env.engine if isinstance(env, HostEnvironment) else "iape"
    policies = ensemble.POLICIES.items()
    policy = (name for name, own in policies if own is plan.loss.hooks.evaluate)
    return {
        "format_version": FORMAT_VERSION,
        **settings.values(),
        "preset_values": as_saved(settings.origin["preset"]),
        "identities": {kind: part.identity for kind, part in parts.items()},
        "traces": experiment.traces,
        "loss_fingerprint": _loss_fingerprint(experiment),
        "loss_sha256": loss_sha256(parts["loss"]) if "loss" in parts else None,
        "evaluation_policy": next(policy, CUSTOM_POLICY),
        "num_actions": plan.network.num_actions,
        "observation_spec": dataclasses.asdict(plan.network.spec),
        "env_version": str(env.version) if not isinstance(env.version, int) else env.version,
        **{name: copy.deepcopy((saved or HISTORY)[name]) for name in HISTORY},
        "asked": saved["asked"] if saved else experiment.asked,
        "versions": {
            **{name: version(name) for name in ("iape", "jax", "flax")},
            "engine": f"{engine} {version(engine)}",
        },
    }


def _loss_fingerprint(experiment: Experiment) -> dict[str, Any] | None:
    """A later learner may compute something else, and `learner_since` records that."""
    if "loss" in experiment.parts:
        return None
    return {"learner": LEARNER_VERSION, "numbers": fingerprint(experiment.plan.loss.hooks)}


def differences(saved: Config, experiment: Experiment) -> list[str]:
    """All that makes this another agent than the folder's, apart from the number of steps."""
    old, network = settings_of(saved), experiment.plan.network
    before, now = flattened(old.values()), flattened(experiment.settings.values())
    changes = []
    for kind, part in experiment.parts.items():
        if is_same_part(saved, part):
            before[kind] = now[kind]  # The same code, perhaps by another path.
            before = {f"{kind}.{k}": v for k, v in as_saved(part.defaults()).items()} | before
        elif before[kind] == now[kind]:
            changes.append(_edited(part))
    changes += [
        f"{flag(name)} was {before.get(name, 'not given')} and is now {now.get(name, 'not given')}"
        for name in before | now
        if name not in ("steps", *ONLY_RECORDED) and before.get(name) != now.get(name)
    ]
    if changes:
        return changes
    if old.drawn_range != experiment.settings.drawn_range:
        return ["these validation levels change the range that unbounded training draws from"]
    if str(saved["env_version"]) != str(experiment.env.version):
        return [
            f"--env {old.env} was at version {saved['env_version']}, "
            f"and is now at {experiment.env.version}"
        ]
    if (spec_of(saved), saved["num_actions"]) != (network.spec, network.num_actions):
        return [f"the observations or the actions of --env {old.env} have changed"]
    then = saved["loss_fingerprint"]
    found = then and _loss_fingerprint(experiment)
    if (
        found
        and then["learner"] == found["learner"]
        and not are_alike(then["numbers"], found["numbers"])
    ):
        return [f"the built-in --loss {old.loss} has been edited"]
    return [
        _edited(experiment.parts[kind])
        for kind, trace in experiment.traces.items()
        if saved["traces"].get(kind) != trace
        and has_changed(saved["traces"].get(kind), partial(experiment.trace, kind))
    ]


def _edited(part: Part) -> str:
    return f"the source of {part.label}, or a value that it captures, has changed"


def is_same_part(saved: Config, part: Part) -> bool:
    kind = part.kind.name
    if part.identity is None or KINDS[kind].built_in(saved[kind]) is not None:
        return saved[kind] == part.name
    if kind not in saved["identities"]:  # Format 1, in which only a loss could be the user's.
        return is_format_1_loss(saved, part)
    in_files = not any(name.startswith(IN_PYTHON) for name in (saved[kind], part.name))
    if kind == "loss" and in_files and saved["loss_sha256"] != part.file_sha256:
        return False
    return saved["identities"][kind] == part.identity
