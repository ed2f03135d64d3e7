"""Turns settings into the environment and the plan of training that they describe."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import jax

from iape import ensemble
from iape.bonuses.registry import make_bonus, probe_bonus
from iape.config.fields import KINDS
from iape.config.parts import (
    Parts,
    bound_loss,
    encoder_name,
    env_fingerprint,
    load_parts,
    make_env,
    make_network,
    network_fingerprint,
    part_of,
)
from iape.config.sameness import fingerprint_of
from iape.config.settings import Settings
from iape.environment import Environment, HostEnvironment
from iape.envs.batching import DeviceBatch
from iape.envs.check import truncates
from iape.envs.samplers import Sampler, Uniform, probe_sampler
from iape.errors import InputError
from iape.hardware.sharding import Layout
from iape.jax_settings import usual_jax
from iape.losses import Loss
from iape.losses.registry import as_loss, probe_loss
from iape.networks.registry import checked_critic
from iape.observations import ObservationSpec, with_picture
from iape.parts.fingerprints import KEY, Fingerprint
from iape.parts.loading import Part
from iape.parts.options import as_saved
from iape.parts.source import blamed
from iape.training.drivers import DeviceDriver, Driver, HostDriver
from iape.training.learn import first_state
from iape.training.plan import Plan, Rates, rates_of
from iape.training.step import Loop


@dataclass(frozen=True)
class Experiment:
    settings: Settings  # With the encoder, the passes and every option decided.
    parts: Parts
    env: Environment | HostEnvironment
    plan: Plan
    _taken: dict[str, Fingerprint] = dataclasses.field(default_factory=dict)

    @property
    def rates(self) -> Rates:
        return rates_of(self.settings)

    def loop(self, platform: str = "cpu") -> Loop:
        settings = self.settings
        if not isinstance(self.env, Environment):
            raise InputError(f"--env {settings.env} steps on the host, so it has no pure loop")
        sizes, counts_places = (settings.num_envs, settings.drawn_range), settings.novelty_bonus > 0
        batch = DeviceBatch(
            self.env, *sizes, counts_places, platform != "cpu", bool(self.plan.bonus)
        )
        return Loop(self.plan, self.rates, batch)

    def driver(self, layout: Layout) -> Driver:
        if isinstance(self.env, Environment):
            return DeviceDriver(self.loop(layout.devices[0].platform), layout)
        return HostDriver(self.env, self.settings.drawn_range, self.plan, self.rates, layout)

    def variable_shapes(self) -> Any:
        return jax.eval_shape(partial(first_state, self.plan, self.rates), KEY).variables

    def part(self, kind: str) -> Part:
        return part_of(kind, getattr(self.settings, kind), self.parts)

    @cached_property
    def fingerprints(self) -> dict[str, Fingerprint]:
        return {kind: self._taken.get(kind) or self.fingerprint(kind) for kind in KINDS}

    @usual_jax()
    def fingerprint(self, kind: str) -> Fingerprint:
        """Taking it also checks the part."""
        part, settings, plan = self.part(kind), self.settings, self.plan
        probe = None
        if kind == "env":
            return env_fingerprint(settings, part, self.env)
        if kind in ("encoder", "memory"):
            return network_fingerprint(settings, part, plan.network)
        if kind == "loss":
            probe = probe_loss(part.label, plan.loss)
        elif kind == "bonus" and plan.bonus:
            probe = probe_bonus(plan.bonus, settings.bonus_options)
        elif kind == "sampler" and not isinstance(plan.sampler, Uniform):
            probe = probe_sampler(part.label, plan.sampler, settings.sampler_options)
        return fingerprint_of(part, probe, "fails on a minibatch")


def make_loop(
    settings: Settings,
    *,
    env: Any = None,
    encoder: Any = None,
    memory: Any = None,
    loss: Any = None,
    bonus: Any = None,
    images: str | Path | None = None,
) -> Loop:
    """On-device training as the pure functions `init(key)` and `iterate(state)`."""
    if settings.init_from is not None:
        raise InputError("make_loop starts from new weights: for --init-from, use train")
    parts = load_parts(settings, env=env, encoder=encoder, memory=memory, loss=loss, bonus=bonus)
    return build(*parts, images).loop(jax.default_backend())


@usual_jax()
def build(
    settings: Settings,
    parts: Parts,
    images: str | Path | None = None,
    read_as: ObservationSpec | None = None,
) -> Experiment:
    """Checks all that the settings alone cannot show. It writes nothing.

    `read_as` is how a run that is being resumed has read the observation so far.
    """
    env, env_options = make_env(settings, parts, images)
    spec = with_picture(env.spec)
    if read_as is not None and (read_as.shape, read_as.dtype) == (spec.shape, spec.dtype):
        spec = read_as
    names = {kind: getattr(settings, kind) for kind in KINDS if kind != "env"}
    names["encoder"] = encoder_name(settings, spec, isinstance(env, HostEnvironment))
    chosen = {kind: part_of(kind, name, parts) for kind, name in names.items()}
    options = {k: part.options(getattr(settings, f"{k}_options")) for k, part in chosen.items()}
    hooks = as_loss(chosen["loss"].found)
    saved: dict[str, Any] = {f"{kind}_options": as_saved(own) for kind, own in options.items()}
    settings = dataclasses.replace(
        settings,
        encoder=names["encoder"],
        passes=settings.passes or hooks.passes,
        env_options=env_options,
        **saved,
    )
    _check_fit(settings, env, spec, hooks)
    network = make_network(settings, chosen, spec, env.num_actions)
    if hooks.critic is not None:
        network = network.clone(critic=checked_critic(chosen["loss"].label, hooks.critic, network))
    loss = bound_loss(settings, chosen["loss"], network)
    plan = Plan(
        network=network,
        loss=loss,
        policy=hooks.act if settings.actor == "auto" else ensemble.POLICIES[settings.actor],
        bonus=make_bonus(
            chosen["bonus"], options["bonus"], network, loss.shapes[0].features.shape[-1]
        ),
        truncates=truncates(env),
        sampler=_sampler(settings, chosen["sampler"], env),
        settings=settings,
    )
    experiment = Experiment(settings, parts, env, plan)
    taken = {kind: experiment.fingerprint(kind) for kind in parts}
    return dataclasses.replace(experiment, _taken=taken)


def _check_fit(settings: Settings, env: Any, spec: ObservationSpec, hooks: Loss) -> None:
    if settings.cutout and (spec.picture is None or spec.dtype != "uint8"):
        raise InputError(
            f"cutout (--method {settings.method}) needs uint8 pictures, "
            f"and --env {settings.env} has none"
        )
    if settings.novelty_bonus and not (isinstance(env, Environment) and env.num_places):
        raise InputError(
            f"--novelty-bonus (--method {settings.method}) pays for entering new places, "
            f"and --env {settings.env} names no places"
        )
    if settings.shuffle_steps and (settings.memory != "none" or not hooks.stepwise):
        raise InputError(
            "--shuffle-steps needs --memory none and a loss that takes each step on its own, "
            "such as ppo: add --no-shuffle-steps"
        )


def _sampler(settings: Settings, part: Part, env: Environment | HostEnvironment) -> Sampler:
    with blamed(f"{part.label} cannot be made"):
        sampler = part.found(**part.options(settings.sampler_options))
    if isinstance(sampler, Uniform):
        return sampler
    if settings.unbounded:
        raise InputError(f"{part.label} keeps a score for each level, so they cannot be unbounded")
    if isinstance(env, HostEnvironment) and env.why_no_chosen_levels:
        raise InputError(
            f"{part.label} cannot run on --env {settings.env}: {env.why_no_chosen_levels}"
        )
    return sampler
