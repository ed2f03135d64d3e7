"""Turns settings into the environment, network, collector and learner that they describe."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import optax

from iape import ensemble, envs
from iape.envs.batching import DeviceBatch
from iape.envs.interface import Environment, HostEnvironment
from iape.errors import InputError
from iape.losses import Loss, LossSettings
from iape.networks import Network
from iape.observations import ObservationSpec
from iape.runs.presets import CHOICES, PICTURE_ENCODERS, read_setting
from iape.runs.settings import Settings
from iape.runs.user_losses import adopt_loss, check_loss, load_loss
from iape.training.collect import Collector
from iape.training.drivers import DeviceDriver, Driver, HostDriver
from iape.training.learn import Learner
from iape.training.loop import Loop
from iape.training.sharding import Layout


@dataclass(frozen=True)
class Experiment:
    settings: Settings  # With the encoder and the passes decided.
    env: Environment | HostEnvironment
    collector: Collector
    learner: Learner
    loss_sha256: str | None

    def loop(self) -> Loop:
        if not isinstance(self.env, Environment):
            raise InputError(f"--env {self.settings.env} steps on the host, so it has no pure loop")
        batch = DeviceBatch(self.env, self.settings.num_envs, self.settings.drawn_range)
        return Loop(batch, self.collector, self.learner)

    def driver(self, layout: Layout) -> Driver:
        if isinstance(self.env, Environment):
            return DeviceDriver(self.loop(), layout)
        size, levels = self.settings.num_envs, self.settings.drawn_range
        return HostDriver(self.env, size, levels, self.collector, self.learner, layout)


def make_loop(settings: Settings, *, loss: Any = None, images: str | Path | None = None) -> Loop:
    """On-device training as the pure functions `init(key)` and `iterate(state)`."""
    return build(settings, loss=loss, images=images).loop()


def build(
    settings: Settings,
    *,
    loss: Any = None,
    images: str | Path | None = None,
    env: Environment | HostEnvironment | None = None,
) -> Experiment:
    """Checks all that the settings alone cannot show. Compiles nothing and writes nothing."""
    # `dataclasses.replace` does not check names, and a misspelt one must not pass as a default.
    settings = dataclasses.replace(
        settings, **dict(read_setting(name, getattr(settings, name)) for name in CHOICES)
    )
    env = env or make_env(settings, images)
    digest: str | None
    if loss is None:
        name, (loss, digest) = settings.loss, load_loss(settings.loss)
    else:
        name, loss, digest = adopt_loss(loss)
    settings = dataclasses.replace(
        settings,
        loss=name,
        passes=settings.passes or loss.passes,
        encoder=_encoder(settings, env.spec),
    )
    if settings.cutout and (env.spec.picture is None or env.spec.dtype != "uint8"):
        raise InputError(
            f"cutout (--method {settings.method}) needs uint8 pictures, "
            f"and --env {settings.env} has none"
        )
    network = make_network(settings, env.spec, env.num_actions)
    policy = loss.act if settings.actor == "auto" else ensemble.POLICIES[settings.actor]
    collector = Collector(network, policy, settings.rollout, settings.cutout)
    return Experiment(settings, env, collector, _learner(settings, network, loss), digest)


def make_env(settings: Settings, images: str | Path | None = None) -> Environment | HostEnvironment:
    picture = {"mode": settings.mode, "paint_vel_info": settings.paint_vel_info}
    options: dict[str, dict[str, Any]] = {
        "coinrun": {
            **picture,
            "observation": settings.observation,
            "look": settings.look,
            "images": images,
        },
        "procgen": picture,
        "gym": {},
        "bandit": {
            "num_actions": settings.bandit_actions,
            "horizon": settings.bandit_horizon,
            "p_best": settings.bandit_p_best,
            "p_other": settings.bandit_p_other,
        },
    }
    name = envs.canonical_name(settings.env)
    return envs.make(name, **options[name.partition(":")[0]])


def make_network(settings: Settings, spec: ObservationSpec, num_actions: int) -> Network:
    return Network(
        spec,
        num_actions,
        heads=settings.heads,
        encoder=settings.encoder,
        encoder_units=settings.encoder_units,
        memory_units=settings.memory_units,
        norm=settings.norm,
        own_scale=settings.own_scale if settings.shared_layer and settings.heads > 1 else None,
        dtype=jnp.bfloat16 if settings.precision == "bf16" else jnp.float32,
    )


def _encoder(settings: Settings, spec: ObservationSpec) -> str:
    if settings.encoder == "auto":
        is_picture = spec.picture is not None and len(spec.shape) > 1
        return PICTURE_ENCODERS[settings.preset] if is_picture else "dense"
    if settings.encoder != "dense" and spec.picture is None:
        raise InputError(
            f"--encoder {settings.encoder} needs pictures, and --env {settings.env} shows "
            f"arrays of shape {list(spec.shape)}: use --encoder dense"
        )
    return settings.encoder


def _learner(settings: Settings, network: Network, loss: Loss) -> Learner:
    names = [field.name for field in dataclasses.fields(LossSettings)]
    loss_settings = LossSettings(**{name: getattr(settings, name) for name in names})
    shape = (settings.rollout, settings.minibatch, settings.heads, network.num_actions)
    check_loss(settings.loss, loss, loss_settings, shape)
    last_rate = 0.0 if settings.anneal else settings.learning_rate
    optimizer = optax.chain(
        optax.clip_by_global_norm(settings.max_grad_norm),
        optax.adam(optax.linear_schedule(settings.learning_rate, last_rate, settings.updates)),
    )
    assert settings.passes is not None
    return Learner(
        network, loss, loss_settings, optimizer, settings.minibatch, settings.passes, settings.l2
    )
