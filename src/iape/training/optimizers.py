"""Adam, and Muon for the hidden matrices."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax

from iape.traced import is_on

MUON_MOMENTUM = 0.9
HIDDEN = ("encoder", "belief")
DECAY_PER_L2 = 500.0  # With Muon, an update shrinks a weight by its rate times this times l2.


@dataclass(frozen=True)
class Optimizer:
    """It clips the gradient first. With `anneal`, the rates fall to 0 over `updates`."""

    name: str
    updates: int
    anneal: bool
    learning_rate: float
    muon_rate: float
    adam_epsilon: float
    max_grad_norm: float
    decays: bool = False  # Whether it applies l2 itself, outside the gradient.
    l2: float = 0.0
    policy_share: float = 1  # Of the rate, for the policy heads.

    def init(self, params: Any) -> Any:
        return self._transformation().init(params)

    def update(self, gradients: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        steps, state = self._transformation().update(gradients, state, params)
        if self.policy_share != 1:
            steps = {**steps, "policy": optax.tree.scale(self.policy_share, steps["policy"])}
        return steps, state

    def _transformation(self) -> optax.GradientTransformation:
        steps = self._at_rate(optax.scale_by_adam(eps=self.adam_epsilon), self.learning_rate)
        if self.name == "muon":
            # With no factor for a matrix's shape.
            muon = optax.contrib.scale_by_muon(beta=MUON_MOMENTUM, weight_dimension_numbers=_axes)
            steps = optax.partition(
                {"muon": self._at_rate(muon, self.muon_rate), "adam": steps},
                lambda params: jax.tree.map_with_path(_label, params),
            )
        return optax.chain(optax.clip_by_global_norm(self.max_grad_norm), steps)

    def _at_rate(
        self, directions: optax.GradientTransformation, rate: float
    ) -> optax.GradientTransformation:
        def decayed(gradients: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
            steps, state = directions.update(gradients, state, params)
            if self.decays and is_on(self.l2):
                decay = jnp.minimum(DECAY_PER_L2 * self.l2, 1 / rate)  # Never past 0.
                steps = optax.tree.add_scale(steps, decay, params)
            return steps, state

        schedule = optax.constant_schedule(rate)
        if self.anneal:
            schedule = optax.linear_schedule(rate, 0.0, self.updates)
        # Not a chain with optax's decay, whose state would move the arrays in a checkpoint.
        return optax.chain(
            optax.GradientTransformation(directions.init, decayed),
            optax.scale_by_learning_rate(schedule),
        )


def _label(path: Any, weights: jax.Array) -> str:
    return "muon" if path[0].key in HIDDEN and weights.ndim == 2 else "adam"


def _axes(tree: Any) -> Any:
    return jax.tree.map(lambda _: optax.contrib.MuonDimensionNumbers(), tree)
