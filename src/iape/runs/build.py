"""Turns settings into the environment, network, collector and learner that they describe."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from iape import ensemble
from iape.compat import learner_1
from iape.config.fields import flattened
from iape.config.settings import Settings
from iape.envs.batching import DeviceBatch
from iape.envs.interface import Environment, HostEnvironment
from iape.envs.samplers import Sampler, Uniform
from iape.errors import InputError
from iape.losses import LossSettings
from iape.losses.calling import BoundLoss
from iape.losses.registry import check_loss, make_loss
from iape.networks import Network
from iape.networks.registry import make_encoder
from iape.observations import ObservationSpec, with_picture
from iape.parts.loading import Part
from iape.parts.options import as_saved
from iape.parts.source import blamed
from iape.runs.parts import Parts, encoder_name, load_parts, make_env, part_of
from iape.traced import Numbers, numbers_of
from iape.training.collect import Collector
from iape.training.drivers import DeviceDriver, Driver, HostDriver
from iape.training.learn import Learner
from iape.training.loop import Loop, Trainer
from iape.training.optimizers import Optimizer
from iape.training.sharding import Layout


@dataclass(frozen=True)
class Experiment:
    settings: Settings  # With the encoder, the passes and every option decided.
    parts: Parts
    env: Environment | HostEnvironment
    trainer: Trainer
    asked: list[str]  # The settings and options that were given, and not left to the preset.

    @property
    def numbers(self) -> Numbers:
        return numbers_of(self.settings, "loss" not in self.parts)

    def loop(self, platform: str = "cpu") -> Loop:
        settings = self.settings
        if not isinstance(self.env, Environment):
            raise InputError(f"--env {settings.env} steps on the host, so it has no pure loop")
        sizes, counts_places = (settings.num_envs, settings.drawn_range), settings.novelty_bonus > 0
        return Loop(DeviceBatch(self.env, *sizes, counts_places, platform != "cpu"), self.trainer)

    def driver(self, layout: Layout) -> Driver:
        if isinstance(self.env, Environment):
            return DeviceDriver(self.loop(layout.devices[0].platform), layout, self.numbers)
        return HostDriver(self.env, self.settings.drawn_range, self.trainer, layout, self.numbers)


def make_loop(
    settings: Settings,
    *,
    env: Any = None,
    encoder: Any = None,
    loss: Any = None,
    images: str | Path | None = None,
) -> Loop:
    """On-device training as the pure functions `init(key)` and `iterate(state)`."""
    if settings.init_from is not None:
        raise InputError("make_loop starts from new weights: for --init-from, use train")
    experiment = build(*load_parts(settings, env=env, encoder=encoder, loss=loss), images)
    return experiment.loop(jax.default_backend())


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
    names = {"encoder": encoder_name(settings, spec, isinstance(env, HostEnvironment))}
    names |= {"loss": settings.loss, "sampler": settings.sampler}
    chosen = {kind: part_of(kind, name, parts) for kind, name in names.items()}
    options = {k: part.options(getattr(settings, f"{k}_options")) for k, part in chosen.items()}
    fields = (field.name for field in dataclasses.fields(LossSettings))
    loss_settings = LossSettings(**{name: getattr(settings, name) for name in fields})
    loss = make_loss(chosen["loss"], options["loss"], loss_settings)
    settings = dataclasses.replace(
        settings,
        encoder=names["encoder"],
        passes=settings.passes or loss.hooks.passes,
        env_options=env_options,
        **{f"{kind}_options": as_saved(own) for kind, own in options.items()},  # type: ignore[arg-type]
    )
    _check_fit(settings, env, spec, loss)
    network = make_network(settings, chosen["encoder"], spec, env.num_actions)
    policy = loss.hooks.act if settings.actor == "auto" else ensemble.POLICIES[settings.actor]
    collector = Collector(
        network,
        policy,
        settings.rollout,
        settings.cutout,
        settings.gamma,
        settings.scale_rewards,
        settings.novelty_bonus,
        settings.reward_scale,
        settings.reward_gamma,
    )
    learner = _learner(settings, network, loss, policy)
    with blamed(f"{chosen['encoder'].label} fails on a minibatch"):
        arguments = learner.loss_arguments()
    check_loss(chosen["loss"].label, loss, *arguments)
    sampler = _sampler(settings, chosen["sampler"], env)
    trainer = Trainer(collector, learner, sampler, settings.train_range, settings.num_envs)
    return Experiment(settings, parts, env, trainer, asked)


def make_network(
    settings: Settings, encoder: Part, spec: ObservationSpec, num_actions: int
) -> Network:
    if getattr(encoder.found, "needs_picture", False) and spec.picture is None:
        raise InputError(
            f"{encoder.label} needs pictures, and --env {settings.env} shows "
            f"arrays of shape {list(spec.shape)}: use --encoder dense"
        )
    dtype = jnp.bfloat16 if settings.precision == "bf16" else jnp.float32
    sizes = {"units": settings.encoder_units, "layers": settings.encoder_layers}
    options = encoder.options(settings.encoder_options)
    return Network(
        spec,
        int(num_actions),
        make_encoder(encoder, options, spec, **sizes, norm=settings.norm, dtype=dtype),
        heads=settings.heads,
        memory_units=settings.memory_units if settings.memory == "lstm" else None,
        norm=settings.norm,
        own_scale=settings.own_scale if settings.shared_layer and settings.heads > 1 else None,
        equal_heads=settings.equal_heads and not settings.shared_layer and settings.heads > 1,
        skip=settings.skip,
        scale_observations=settings.scale_observations,
        dtype=dtype,
        ignores_constants=settings.learner_version > 1,
    )


def _check_fit(settings: Settings, env: Any, spec: ObservationSpec, loss: BoundLoss) -> None:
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
    if settings.shuffle_steps and (settings.memory != "none" or not loss.hooks.stepwise):
        raise InputError(
            "--shuffle-steps needs --memory none and a loss that takes each step on its own, "
            "such as ppo: add --no-shuffle-steps"
        )


def _sampler(settings: Settings, part: Part, env: Environment | HostEnvironment) -> Sampler:
    maker = learner_1.sampler_as_begun(part.found, settings.learner_version)
    with blamed(f"{part.label} cannot be made"):
        sampler = maker(**part.options(settings.sampler_options))
    if isinstance(sampler, Uniform):
        return sampler
    if settings.unbounded:
        raise InputError(f"{part.label} keeps a score for each level, so they cannot be unbounded")
    if isinstance(env, HostEnvironment) and env.why_no_chosen_levels:
        raise InputError(
            f"{part.label} cannot run on --env {settings.env}: {env.why_no_chosen_levels}"
        )
    return sampler


def _learner(
    settings: Settings, network: Network, loss: BoundLoss, policy: ensemble.Policy
) -> Learner:
    optimizer = Optimizer(
        settings.optimizer,
        settings.updates,
        settings.anneal,
        settings.learning_rate,
        settings.muon_rate,
        settings.adam_epsilon,
        settings.max_grad_norm,
        decays=settings.optimizer == "muon" and settings.learner_version > 1,
        l2=settings.l2,
        policy_share=settings.heads**-0.5
        if settings.slow_heads and not settings.shared_layer
        else 1,
    )
    assert settings.passes is not None
    sizes = settings.rollout, settings.minibatch, settings.passes
    rest = settings.l2, settings.shuffle_steps, settings.learner_version > 1
    return Learner(network, loss, policy, optimizer, *sizes, *rest)
