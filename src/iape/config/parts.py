"""The parts that a run names, loaded once, and the environment and the network that they make."""

import dataclasses
from pathlib import Path
from typing import Any

import jax.numpy as jnp

from iape.config.fields import KINDS, read_value
from iape.config.presets import PICTURE_ENCODERS
from iape.config.request import Request
from iape.config.sameness import fingerprint_of
from iape.config.settings import Settings
from iape.environment import Environment, HostEnvironment
from iape.envs.check import check_shapes, probe_env
from iape.envs.raw_keys import with_raw_keys
from iape.envs.registry import Entry, make_from
from iape.errors import InputError, choose
from iape.losses import LossSettings
from iape.losses.calling import BoundLoss
from iape.losses.registry import make_loss, probe_loss
from iape.networks import Network
from iape.networks.encoders import ENCODER_INITS
from iape.networks.memories import make_cell
from iape.networks.registry import make_encoder, probe_network
from iape.observations import ObservationSpec
from iape.parts.fingerprints import Fingerprint, of_code
from iape.parts.loading import Part
from iape.parts.options import Options, as_saved, defaults_of
from iape.parts.source import blamed
from iape.parts.typed import flag

Parts = dict[str, Part]  # The user's own, by kind.


def load_parts(settings: Settings, **objects: Any) -> tuple[Settings, Parts]:
    """An object takes the place of the part that the settings name, in the settings too."""
    parts: Parts = {}
    renamed: dict[str, Any] = {}
    for name, kind in KINDS.items():
        given = getattr(settings, name) if objects.get(name) is None else objects[name]
        if not (isinstance(given, str) and given == "auto"):
            part = kind.load(given)
            parts |= {name: part} if part.is_users else {}
            renamed |= {name: part.name} if part.name != getattr(settings, name) else {}
    request = settings.asked
    request = request._replace(given=request.given | renamed)
    if "env" in renamed:  # The preset depends on it.
        request = Request.of(request.given, request.fitted)
    return Settings.of(request), parts


def part_of(kind: str, name: str, parts: Parts) -> Part:
    return parts.get(kind) or KINDS[kind].load(name)


def make_env(
    settings: Settings, parts: Parts, images: str | Path | None = None
) -> tuple[Environment | HostEnvironment, Options]:
    """The environment with the network's actions, and its options as they are recorded."""
    part, own = part_of("env", settings.env, parts), {}
    if isinstance(part.found, Entry):
        for option, name in part.found.setting_names.items():
            own[option] = getattr(settings, name)
            if option in settings.env_options:
                value = read_value(name, settings.env_options[option])
                raise InputError(f"--env.{option} {value} contradicts {flag(name)} {own[option]}")
        if "images" in defaults_of(part.found.maker):
            own["images"] = images
    options = part.options(settings.env_options)
    if settings.agents_actions:
        choose("--env.actions", options["actions"], ("all", "distinct"))
        own["actions"] = "distinct"
    env = make_from(part, options | own)
    if part.is_users:
        check_shapes(part.label, env)
        env = with_raw_keys(env) if isinstance(env, Environment) else env
    return env, as_saved(
        env.options if getattr(part.found, "reads_own_options", False) else options
    )


def encoder_name(settings: Settings, spec: ObservationSpec, on_host: bool) -> str:
    if settings.encoder != "auto":
        return settings.encoder
    # A game's tiles are a picture too, but a dense layer reads them better.
    is_picture = spec.picture is not None and (len(spec.shape) > 1 or on_host)
    return PICTURE_ENCODERS[settings.preset] if is_picture else "dense"


def make_network(
    settings: Settings, chosen: Parts, spec: ObservationSpec, num_actions: int
) -> Network:
    encoder, memory = chosen["encoder"], chosen["memory"]
    if getattr(encoder.found, "needs_picture", False) and spec.picture is None:
        raise InputError(
            f"{encoder.label} needs pictures, and --env {settings.env} shows "
            f"arrays of shape {list(spec.shape)}: use --encoder dense"
        )
    dtype = jnp.bfloat16 if settings.precision == "bf16" else jnp.float32
    sizes: dict[str, Any] = {"units": settings.encoder_units, "layers": settings.encoder_layers}
    sizes |= {"width": settings.encoder_width, "inits": ENCODER_INITS[settings.encoder_init]}
    if settings.encoder_width > 1 and not getattr(encoder.found, "needs_picture", False):
        raise InputError(
            f"--encoder-width is for the built-in encoders of pictures, and not for {encoder.label}"
        )
    options = encoder.options(settings.encoder_options)
    made, width = make_encoder(encoder, options, spec, **sizes, norm=settings.norm, dtype=dtype)
    options = memory.options(settings.memory_options)
    return Network(
        spec,
        int(num_actions),
        made,
        cell=make_cell(memory, options, settings.memory_units, width + num_actions, dtype),
        heads=settings.heads,
        memory_units=None if settings.memory == "none" else settings.memory_units,
        norm=settings.norm,
        own_scale=settings.own_scale if settings.shared_layer and settings.heads > 1 else None,
        equal_heads=settings.equal_heads and not settings.shared_layer and settings.heads > 1,
        head_init=settings.head_init,
        skip=settings.skip,
        scale_observations=settings.scale_observations,
        dtype=dtype,
    )


def env_fingerprint(settings: Settings, part: Part, env: Any) -> Fingerprint:
    if (
        not part.is_users
    ):  # To play one of our games would double the time that a run takes to start.
        return of_code(part.found.maker)
    told = sorted(settings.env_options.items()), env.num_actions
    probe = probe_env(env, told) if isinstance(env, Environment) else None
    return fingerprint_of(part, probe, "fails when it is played")


def network_fingerprint(settings: Settings, part: Part, network: Network) -> Fingerprint:
    """Of the encoder or the memory. It is the same with any loss."""
    options = as_saved(part.options(getattr(settings, f"{part.kind.name}_options")))
    width = network.minibatch_shapes(1, 1)[0].features.shape[-1] if part.is_users else 0
    return fingerprint_of(
        part, probe_network(part, network, options, width), "fails on a minibatch"
    )


def loss_fingerprint(settings: Settings, part: Part, network: Network) -> Fingerprint:
    probe = probe_loss(part.label, bound_loss(settings, part, network))
    return fingerprint_of(part, probe, "fails on a minibatch")


def bound_loss(settings: Settings, part: Part, network: Network) -> BoundLoss:
    own = {field.name: getattr(settings, field.name) for field in dataclasses.fields(LossSettings)}
    with blamed(
        f"--encoder {settings.encoder} with --memory {settings.memory} fails on a minibatch"
    ):
        shapes = network.minibatch_shapes(settings.rollout, settings.minibatch)
    return make_loss(part, part.options(settings.loss_options), LossSettings(**own), shapes)
