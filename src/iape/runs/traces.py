"""What each kind of part is traced on."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from iape.envs.interface import Environment
from iape.networks.network import Network, encode
from iape.parts.source import blamed
from iape.parts.traces import Trace, trace_of
from iape.runs.build import Experiment
from iape.training.learn import Learner

KEY, WHOLE = jax.ShapeDtypeStruct((2,), jnp.uint32), jax.ShapeDtypeStruct((), jnp.int32)


def tracers(experiment: Experiment) -> dict[str, Callable[[], Trace]]:
    """For the user's own parts. An environment on the host cannot be traced."""
    settings, learner = experiment.settings, experiment.trainer.learner
    found: dict[str, Callable[[], Trace]] = {
        "encoder": partial(of_encoder, learner.network, settings.encoder_options),
        "loss": partial(of_loss, learner),
    }
    if isinstance(experiment.env, Environment):
        found["env"] = partial(of_env, experiment.env, settings.env_options)
    return {kind: trace for kind, trace in found.items() if kind in experiment.parts}


def of_env(env: Environment, options: Any) -> Trace:
    def play(level: Any, action: Any) -> Any:
        state = env.reset(level)
        return env.observe(state), env.step(state, action)

    return trace_of(play, (WHOLE, WHOLE), sorted(options.items()))


def of_encoder(network: Network, options: Any) -> Trace:
    def size(params: Any, variables: Any, frames: Any, key: Any, learning: bool) -> Any:
        own = {**variables, "params": params}
        features, _ = network.encoder.apply(
            own, frames, learning, method=encode, mutable=True, rngs=key
        )
        return jnp.sum(features)

    def use(key: Any, frames: Any) -> Any:
        variables = network.encoder.init(key, frames, False, method=encode)
        arguments = variables.get("params", {}), variables, frames, key
        return size(*arguments, False), jax.value_and_grad(size)(*arguments, True)

    frames = jax.ShapeDtypeStruct((2, *network.spec.shape), network.dtype)
    with blamed("the encoder has no gradient"):
        return trace_of(use, (KEY, frames), sorted(options.items()))


def of_loss(learner: Learner) -> Trace:
    loss, hooks = learner.loss, learner.loss.hooks

    def use(key: Any, outputs: Any, trajectory: Any) -> Any:
        trajectory = loss.prepared(trajectory, trajectory.rewards[0])
        own = loss.initial_variables(outputs, trajectory, key) if hooks.module else {}
        gradient = jax.value_and_grad(loss, argnums=(0, 1), has_aux=True)
        policies = [p(outputs.logits[0], trajectory.heads[0]) for p in (hooks.act, hooks.evaluate)]
        return gradient(own.get("params"), outputs, trajectory, key), policies

    with blamed("the loss has no gradient"):
        given = loss.settings, sorted(loss.options.items())
        return trace_of(use, (KEY, *learner.loss_arguments()), given)
