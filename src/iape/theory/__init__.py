"""Exact values on small POMDPs and on sets of their instances. docs/theory.md explains them."""

from iape.theory.trees import History, posterior, set_transition, unroll
from iape.theory.values import best_policy, constant_policy, model_reach, set_reach, value

__all__ = [
    "History",
    "best_policy",
    "constant_policy",
    "model_reach",
    "posterior",
    "set_reach",
    "set_transition",
    "unroll",
    "value",
]
