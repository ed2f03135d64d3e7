"""Adam, and Muon for the hidden matrices."""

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
