"""Turns settings into the environment and the plan of training that they describe."""

import dataclasses
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jax

from iape import ensemble
from iape.bonuses.registry import make_bonus, trace_bonus
from iape.config.fields import KINDS, flattened
from iape.config.parts import Parts, encoder_name, load_parts, make_env, make_network, part_of
from iape.config.settings import Settings
from iape.environment import Environment, HostEnvironment
from iape.envs.batching import DeviceBatch
from iape.envs.check import trace_env, truncates
from iape.envs.samplers import Sampler, Uniform, check_sampler
from iape.errors import InputError
from iape.hardware.sharding import Layout
from iape.jax_settings import usual_jax
from iape.losses import Loss, LossSettings
from iape.losses.registry import as_loss, make_loss, trace_loss
from iape.networks import Network
from iape.networks.registry import checked_critic, trace_network
from iape.observations import ObservationSpec, with_picture
from iape.parts.loading import Part
from iape.parts.options import as_saved
from iape.parts.source import blamed
from iape.parts.traces import KEY, Trace
from iape.training.drivers import DeviceDriver, Driver, HostDriver
from iape.training.learn import first_state
from iape.training.plan import Plan, Rates, rates_of
from iape.training.step import Loop

NETWORK_SETTINGS = (
    *("heads", "shared_layer", "own_scale", "encoder", "encoder_options", "encoder_units"),
    *("encoder_layers", "memory", "memory_options", "memory_units", "skip", "norm"),
    *("encoder_width", "scale_observations"),
)


@dataclass(frozen=True)
class Experiment:
    settings: Settings  # With the encoder, the passes and every option decided.
    parts: Parts
    env: Environment | HostEnvironment
    plan: Plan
    asked: list[str]  # The settings and options that were given, and not left to the preset.
    traces: dict[str, Trace]  # Of the user's own parts.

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

    def trace(self, kind: str) -> Trace:
        """Tracing a part also checks it."""
        label, settings = self.parts[kind].label, self.settings
        if kind == "env" and isinstance(self.env, Environment):
            return trace_env(self.env, settings.env_options)
        if kind == "loss":
            return trace_loss(label, self.plan.loss)
        if kind == "bonus" and self.plan.bonus:
            return trace_bonus(label, self.plan.bonus, settings.bonus_options)
        return trace_agent(label, self.plan.network, settings)


def trace_agent(label: str, network: Network, settings: Settings) -> Trace:
    """It is the same with any loss, since an agent can be loaded without one."""
    sizes = [getattr(settings, name) for name in NETWORK_SETTINGS if name not in KINDS]
    given = sizes, settings.precision, settings.equal_heads, settings.head_init
    return trace_network(
        label, network.clone(critic=None), (given, network.spec, network.num_actions)
    )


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
    """Checks all that the settings alone cannot show. Compiles nothing and writes nothing.

    `read_as` is how a run that is being resumed has read the observation so far.
    """
    asked = sorted(flattened(settings.origin["given"]))
    env, env_options = make_env(settings, parts, images)
    spec = with_picture(env.spec)
    if read_as is not None and (read_as.shape, read_as.dtype) == (spec.shape, spec.dtype):
        spec = read_as
    names = {kind: getattr(settings, kind) for kind in KINDS if kind != "env"}
    names["encoder"] = encoder_name(settings, spec, isinstance(env, HostEnvironment))
    chosen = {kind: part_of(kind, name, parts) for kind, name in names.items()}
    options = {k: part.options(getattr(settings, f"{k}_options")) for k, part in chosen.items()}
    hooks = as_loss(chosen["loss"].found)
    settings = settings.settled(
        encoder=names["encoder"],
        passes=settings.passes or hooks.passes,
        env_options=env_options,
        **{f"{kind}_options": as_saved(own) for kind, own in options.items()},
    )
    _check_fit(settings, env, spec, hooks)
    network = make_network(settings, chosen, spec, env.num_actions)
    if hooks.critic is not None:
        network = network.clone(critic=checked_critic(chosen["loss"].label, hooks.critic, network))
    with blamed(f"{chosen['encoder'].label} with {chosen['memory'].label} fails on a minibatch"):
        shapes = network.minibatch_shapes(settings.rollout, settings.minibatch)
    plan = _filled(
        Plan,
        settings,
        network=network,
        loss=make_loss(chosen["loss"], options["loss"], _filled(LossSettings, settings), shapes),
        policy=hooks.act if settings.actor == "auto" else ensemble.POLICIES[settings.actor],
        bonus=make_bonus(chosen["bonus"], options["bonus"], network, shapes[0].features.shape[-1]),
        truncates=truncates(env),
        sampler=_sampler(settings, chosen["sampler"], env),
    )
    experiment = Experiment(settings, parts, env, plan, asked, {})
    untraced = {"sampler", *(["env"] if isinstance(env, HostEnvironment) else [])}
    traces = {kind: experiment.trace(kind) for kind in parts if kind not in untraced}
    return dataclasses.replace(experiment, traces=traces)


def _filled(kind: Any, settings: Settings, **own: Any) -> Any:
    """A dataclass whose other fields are the settings of the same names."""
    names = (field.name for field in dataclasses.fields(kind) if field.name not in own)
    return kind(**own, **{name: getattr(settings, name) for name in names})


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
    if part.identity is not None:
        check_sampler(part.label, sampler)
    if settings.unbounded:
        raise InputError(f"{part.label} keeps a score for each level, so they cannot be unbounded")
    if isinstance(env, HostEnvironment) and env.why_no_chosen_levels:
        raise InputError(
            f"{part.label} cannot run on --env {settings.env}: {env.why_no_chosen_levels}"
        )
    return sampler
