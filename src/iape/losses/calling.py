"""A loss with its options and settings filled in, as the learner calls it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import flax.linen as nn
from jax import Array

from iape.losses.interface import Loss, LossSettings, Metrics, Trajectory
from iape.networks import Outputs

WEIGHTS = "loss"  # The name of the module's weights among the agent's.


@dataclass(frozen=True, eq=False)
class BoundLoss:
    hooks: Loss
    settings: LossSettings
    options: dict[str, Any] = field(default_factory=dict)

    def __call__(
        self, weights: Any, outputs: Outputs, trajectory: Trajectory, key: Array
    ) -> tuple[Array, Metrics]:
        if self.hooks.module is None:
            return self._run(None, outputs, trajectory, key)
        result: Any = self.hooks.module.apply(
            {"params": weights}, outputs, trajectory, key, method=self._in_module, rngs=key
        )
        return result

    def initial_variables(self, outputs: Outputs, trajectory: Trajectory, key: Array) -> Any:
        """Those of the module, in the shapes that the function's own use of it gives them."""
        assert self.hooks.module is not None
        return self.hooks.module.init(key, outputs, trajectory, key, method=self._in_module)

    def prepared(self, trajectory: Trajectory, final_values: Array) -> Trajectory:
        prepare = self.hooks.prepare
        if prepare is None:
            return trajectory
        options = _asked_for(prepare, self.options)
        return trajectory._replace(
            prepared=prepare(trajectory, final_values, self.settings, **options)
        )

    @property
    def _in_module(self) -> Callable[..., Any]:
        return lambda module, *arguments: self._run(module, *arguments)

    def _run(
        self, module: nn.Module | None, outputs: Outputs, trajectory: Trajectory, key: Array
    ) -> tuple[Array, Metrics]:
        function = self.hooks.function
        offered = {"key": key, **({} if module is None else {"module": module}), **self.options}
        result = function(outputs, trajectory, self.settings, **_asked_for(function, offered))
        is_pair = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)
        return result if is_pair else (result, {})


def _asked_for(function: Callable[..., Any], offered: dict[str, Any]) -> dict[str, Any]:
    parameters = list(inspect.signature(function).parameters.values())
    named = [p.name for n, p in enumerate(parameters) if n >= 3 or p.kind is p.KEYWORD_ONLY]
    return {name: offered[name] for name in named if name in offered}
