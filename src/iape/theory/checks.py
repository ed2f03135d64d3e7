"""Every claim of the appendix, on the bandit and on one more POMDP."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from iape.envs.tabular import POMDP, Instances, bandit
from iape.theory import bound, optima
from iape.theory.claims import Claim
from iape.theory.transitions import transition_claims
from iape.theory.trees import Trees, check_size, unroll
from iape.theory.values import branches

SETS, SET_SIZE = 2000, 4
MAX_HISTORIES = 8192  # A set's. A longer POMDP is checked on its first steps.

# Two rooms. Action 0 pays well in room 0 and mostly stays; action 1 pays well in room 1 and mostly
# moves. The modality decides which way round the lights in the rooms usually are.
ROOMS = POMDP(
    start=np.array([0.7, 0.3]),
    transitions=np.array(
        [
            [[[0.24, 0.06], [0.56, 0.14]], [[0.24, 0.56], [0.06, 0.14]]],
            [[[0.18, 0.72], [0.02, 0.08]], [[0.14, 0.06], [0.56, 0.24]]],
        ]
    ),
    rewards=np.array([0.0, 1.0]),
    modalities=np.array([0.75, 0.25]),
    observations=np.array([[[0.9, 0.1], [0.2, 0.8]], [[0.3, 0.7], [0.6, 0.4]]]),
    horizon=3,
)


class Findings(NamedTuple):
    claims: dict[str, list[Claim]]  # By what they were checked on.
    many_arms: optima.ManyArms
    bounds: list[bound.Bound]


def check_pomdp(
    model: POMDP, gamma: float, sampler: optima.Sampler = Instances, *, strict: bool = False
) -> tuple[list[Claim], Trees]:
    """Lemmas 1 to 3."""
    check_size("the POMDP's first step", SETS * model.num_observations, branches(model), 1)
    longest = min(model.horizon, MAX_HISTORIES.bit_length())
    fitting = [
        t
        for t in range(1, longest + 1)
        if model.num_observations * branches(model) ** t <= MAX_HISTORIES
    ]
    model = replace(model, horizon=max(fitting, default=1))
    trees = unroll(sampler(model), np.arange(SETS * SET_SIZE).reshape(SETS, SET_SIZE))
    return transition_claims(trees) + optima.value_claims(trees, gamma, strict=strict), trees


def check_all(
    other: POMDP,
    name: str,
    p_best: float,
    p_other: float,
    gamma: float,
    sampler: optima.Sampler = Instances,
) -> Findings:
    arms, two_arms = bandit(4, 4, p_best, p_other), bandit(2, 1, p_best, p_other)
    on_other, other_trees = check_pomdp(other, gamma, sampler)
    other_bounds = bound.bounds(sampler, other)
    # Sure or equal arms leave nothing to overfit, or nothing to lose by it.
    strict = 0 < p_other < p_best < 1
    on_bandit, trees = check_pomdp(arms, gamma, sampler, strict=strict)
    singles = trees.take(np.s_[:, :1])
    many, bounds = optima.many_arms(sampler, arms, gamma), bound.bounds(sampler, two_arms)
    claims = {
        "The bandit, 4 arms and 4 plays": on_bandit + optima.bandit_claims(singles, gamma),
        f"The bandit, {optima.ARMS_HORIZON} plays": optima.many_arms_claims(many) if strict else [],
        "The bandit, 2 arms and 1 play": bound.bound_claims(bounds, strict=strict),
        f"{name}, {other_trees.model.horizon} of {other.horizon} steps": on_other,
        f"{name}, the first step": bound.bound_claims(other_bounds, strict=False),
    }
    return Findings(claims, many, bounds)
