"""Adam, and Muon for the hidden matrices."""

from dataclasses import dataclass
from typing import Any

import jax
import optax

MUON_MOMENTUM = 0.9
HIDDEN = ("encoder", "belief")


def adam(rate: optax.Schedule, _: optax.Schedule, epsilon: float) -> optax.GradientTransformation:
    return optax.adam(rate, eps=epsilon)


def muon(
    rate: optax.Schedule, muon_rate: optax.Schedule, epsilon: float
) -> optax.GradientTransformation:
    """Orthogonalised momentum, with no factor for a matrix's shape. All else takes Adam's steps."""

    def label(path: Any, weights: jax.Array) -> str:
        return "muon" if path[0].key in HIDDEN and weights.ndim == 2 else "adam"

    def axes(tree: Any) -> Any:
        return jax.tree.map(lambda _: optax.contrib.MuonDimensionNumbers(), tree)

    hidden = optax.chain(
        optax.contrib.scale_by_muon(beta=MUON_MOMENTUM, weight_dimension_numbers=axes),
        optax.scale_by_learning_rate(muon_rate),
    )
    return optax.partition(
        {"muon": hidden, "adam": optax.adam(rate, eps=epsilon)},
        lambda params: jax.tree.map_with_path(label, params),
    )


OPTIMIZERS = {"adam": adam, "muon": muon}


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

    def init(self, params: Any) -> Any:
        return self._transformation().init(params)

    def update(self, gradients: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        return self._transformation().update(gradients, state, params)

    def _transformation(self) -> optax.GradientTransformation:
        def schedule(rate: float) -> optax.Schedule:
            if self.anneal:
                return optax.linear_schedule(rate, 0.0, self.updates)
            return optax.constant_schedule(rate)

        rates = schedule(self.learning_rate), schedule(self.muon_rate)
        return optax.chain(
            optax.clip_by_global_norm(self.max_grad_norm),
            OPTIMIZERS[self.name](*rates, self.adam_epsilon),
        )
