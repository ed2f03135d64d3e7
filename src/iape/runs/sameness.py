"""What a folder records of a run, and whether a command asks for that same run."""

import dataclasses
from functools import partial
from importlib.metadata import version

from iape import ensemble
from iape.config.fields import KINDS, ONLY_RECORDED, flattened, nested
from iape.config.sameness import has_changed, has_name
from iape.environment import HostEnvironment
from iape.parts.options import as_saved
from iape.parts.typed import flag
from iape.runs.build import Experiment
from iape.storage.config import CUSTOM_POLICY, Config

MAY_CHANGE = {"steps", *ONLY_RECORDED}


def make_config(experiment: Experiment, saved: Config | None = None) -> Config:
    """With the folder's past and its request, if it has them."""
    settings, env, plan = experiment.settings, experiment.env, experiment.plan
    engine = env.engine if isinstance(env, HostEnvironment) else "iape"
    policies = ensemble.POLICIES.items()
    policy = (name for name, own in policies if own is plan.loss.hooks.evaluate)
    values, asked = flattened(settings.values()), set(flattened(settings.request.plain))
    asked = asked & MAY_CHANGE | set(flattened(saved.settings.request.given)) if saved else asked
    request = settings.request._replace(
        given=nested({name: values[name] for name in sorted(asked & values.keys())}),
        preset_values=as_saved(settings.request.preset_values),
    )
    versions = {name: version(name) for name in ("iape", "jax", "flax")}
    own = {
        "settings": dataclasses.replace(settings, request=request),
        "observation_spec": plan.network.spec,
        "num_actions": plan.network.num_actions,
        "evaluation_policy": next(policy, CUSTOM_POLICY),
        "env_version": env.version if isinstance(env.version, int) else str(env.version),
        "fingerprints": {
            kind: found._replace(label=saved.fingerprint(kind).label if saved else None)
            for kind, found in experiment.fingerprints.items()
        },
        "versions": versions | {"engine": f"{engine} {version(engine)}"},
    }
    return dataclasses.replace(saved, **own) if saved else Config(**own)  # type: ignore[arg-type]


def is_same_part(saved: Config, experiment: Experiment, kind: str) -> bool:
    then, now = saved.fingerprint(kind), experiment.fingerprints[kind]
    if not has_name(experiment.part(kind), getattr(saved.settings, kind), then, now):
        return False
    if kind == "loss" and then.has_other_source(now):
        return False
    return not has_changed(then, now, partial(experiment.fingerprint, kind))


def differences(saved: Config, experiment: Experiment) -> list[str]:
    """All that makes this another agent than the folder's, apart from the number of steps."""
    old, network = saved.settings, experiment.plan.network
    before, now = flattened(old.values()), flattened(experiment.settings.values())
    for kind, part in experiment.parts.items():
        if has_name(part, before[kind], saved.fingerprint(kind), experiment.fingerprints[kind]):
            before[kind] = now[kind]
            before = {f"{kind}.{k}": v for k, v in as_saved(part.defaults()).items()} | before
    if changes := [
        f"{flag(name)} was {before.get(name, 'not given')} and is now {now.get(name, 'not given')}"
        for name in before | now
        if name not in MAY_CHANGE and before.get(name) != now.get(name)
    ]:
        return changes
    if old.drawn_range != experiment.settings.drawn_range:
        return ["these validation levels change the range that unbounded training draws from"]
    if str(saved.env_version) != str(experiment.env.version):
        return [
            f"--env {old.env} was at version {saved.env_version}, "
            f"and is now at {experiment.env.version}"
        ]
    if (saved.observation_spec, saved.num_actions) != (network.spec, network.num_actions):
        return [f"the observations or the actions of --env {old.env} have changed"]
    edited = [experiment.part(kind) for kind in KINDS if not is_same_part(saved, experiment, kind)]
    return [
        f"the source of {part.label}, or a value that it captures, has changed"
        if part.is_users
        else f"the built-in {part.label} has been edited"
        for part in edited
    ]
