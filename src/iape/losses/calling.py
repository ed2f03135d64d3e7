"""A loss with its options and settings filled in, as the learner calls it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from iape.errors import InputError
from iape.losses.interface import Loss, LossSettings, Metrics, Trajectory
from iape.networks import Outputs
from iape.networks.modules import apply_part, with_part
from iape.parts.source import describe

WEIGHTS = "loss"  # The name of the module's variables among the agent's.


@dataclass(frozen=True, eq=False)
class BoundLoss:
    hooks: Loss
    settings: LossSettings
    options: dict[str, Any]
    is_built_in: bool
    shapes: tuple[Outputs, Any]  # Of a minibatch's outputs, and of its observations.

    def __call__(
        self,
        variables: Any,
        outputs: Outputs,
        trajectory: Trajectory,
        observations: Array,
        replay: Callable[[Array], Outputs],
        key: Array,
    ) -> tuple[Any, tuple[Array, Metrics]]:
        """`replay` is the network on other observations [T+1, B, *shape]."""

        def forward(change: Callable[[Array], Array]) -> Outputs:
            changed = change(observations)
            if getattr(changed, "shape", None) != observations.shape:
                raise InputError(
                    f"the change that a loss gives `forward` must keep the observations' shape, "
                    f"{list(observations.shape)}, but it returns {describe(changed)}"
                )
            return replay(changed)

        arguments = outputs, trajectory._replace(observations=observations[:-1]), self.settings
        variables, result = self._run(
            self.hooks.function, variables, arguments, key, forward=forward
        )
        is_pair = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)
        return variables, result if is_pair else (result, {})

    def prepare(
        self,
        variables: Any,
        trajectory: Trajectory,
        final_values: Array,
        observations: Array,
        final_observations: Array,
        key: Array,
    ) -> tuple[Any, Any]:
        if self.hooks.prepare is None:
            return variables, None
        arguments = trajectory._replace(observations=observations), final_values, self.settings
        return self._run(
            self.hooks.prepare, variables, arguments, key, final_observations=final_observations
        )

    def with_first_variables(self, variables: Any, key: Array) -> Any:
        """The module's, in the shapes that the loss's own use of it gives them."""
        if self.hooks.module is None:
            return variables
        blank = jax.tree.map(jnp.zeros_like, self.minibatch_shapes())
        own = self.hooks.module.init(key, method=lambda module: self.alone(module, key, *blank))
        return with_part(variables, WEIGHTS, own)

    def minibatch_shapes(self) -> tuple[Outputs, Trajectory, Any]:
        size = self.shapes[0].logits.shape[:2]
        real, whole, flags = (jax.ShapeDtypeStruct(size, t) for t in ("float32", "int32", bool))
        trajectory = Trajectory(whole, real, flags, flags, whole, whole, real, real)  # type: ignore[arg-type]
        return self.shapes[0], trajectory, self.shapes[1]

    def alone(
        self, variables: Any, key: Array, outputs: Outputs, steps: Trajectory, observations: Array
    ) -> tuple[Any, Any]:
        """The function's result and `prepare`'s, with no network."""
        seen = observations[:-1], observations[-1]
        variables, prepared = self.prepare(variables, steps, steps.behaviour_values[0], *seen, key)

        def replay(changed: Array) -> Outputs:  # It only has to depend on the change.
            return jax.tree.map(
                lambda own: own * (1 + jnp.diff(changed.ravel().astype(float)).std() / 255), outputs
            )

        steps = steps._replace(prepared=prepared)
        return self(variables, outputs, steps, observations, replay, key)[1], prepared

    def _run(
        self, hook: Callable[..., Any], variables: Any, arguments: Any, key: Array, **offered: Any
    ) -> tuple[Any, Any]:
        """While the module is being initialised, it stands in for the variables, already bound."""

        def run(module: Any) -> Any:
            known = {"key": key, "module": module, **offered, **self.options}
            return hook(
                *arguments, **{name: known[name] for name in asked_for(hook) if name in known}
            )

        if self.hooks.module is None or not isinstance(variables, dict):
            return variables, run(self.hooks.module and variables)
        return apply_part(self.hooks.module, WEIGHTS, variables, run, key)


def asked_for(hook: Callable[..., Any]) -> list[str]:
    """Its arguments after the first three."""
    parameters = inspect.signature(hook).parameters.values()
    return [p.name for n, p in enumerate(parameters) if n >= 3 or p.kind is p.KEYWORD_ONLY]
