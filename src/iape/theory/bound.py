"""Lemma 4, on a POMDP's first step alone: there every possible set of instances can be listed.

The learner returns the set's best policy. That is a function of the set, so its mutual
information with the set is its entropy.
"""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import stats

from iape.envs.tabular import POMDP
from iape.theory.claims import Claim, about_mean
from iape.theory.optima import Sampler
from iape.theory.trees import check_size, unroll
from iape.theory.values import Reach, best_policy, constant_policy, model_reach, set_reach, value

SET_SIZES = (1, 2, 4, 8, 16, 32, 64)
MAX_LISTED_SETS = 50_000
SAMPLED_SETS = 2000


class Bound(NamedTuple):
    size: int
    information: float  # In nats.
    bound: float
    vacuous: bool  # No gap could be larger than the bound anyway.
    exact_gap: float
    gaps: np.ndarray  # Of the best policy, on sampled sets.
    fixed_gaps: np.ndarray  # Of the policy that always takes action 0, on the same sets.


def bounds(sampler: Sampler, model: POMDP) -> list[Bound]:
    model = replace(model, horizon=1)
    (kinds, chances), whole = _kinds_of_instance(model), model_reach(model)
    sizes = [
        n for n in SET_SIZES if n == 1 or math.comb(n + len(chances) - 1, n) <= MAX_LISTED_SETS
    ]
    trees = unroll(sampler(model), np.arange(SAMPLED_SETS * sizes[-1]).reshape(SAMPLED_SETS, -1))
    # Shifting all rewards changes no gap, so C is their range.
    width = float(np.ptp(model.rewards))
    fixed = constant_policy(model, np.eye(model.num_actions)[0])
    found = []
    for size in sizes:
        members = itertools.combinations_with_replacement(range(len(chances)), size)
        counts = np.array([np.bincount(member, minlength=len(chances)) for member in members])
        listed = Reach(model, [counts @ layer / size for layer in kinds.layers])
        weights = stats.multinomial.pmf(counts, size, chances)
        policies = best_policy(listed, 1.0)[0].reshape(len(counts), -1)
        which = np.unique(policies, axis=0, return_inverse=True)[1].ravel()
        information = float(stats.entropy(np.bincount(which, weights)))
        bound = math.sqrt(2 * width**2 * information / size)
        sampled = set_reach(trees.take(np.s_[:, :size]))
        fixed_gaps = value(sampled, fixed, 1.0) - value(whole, fixed, 1.0)
        exact, gaps = float(weights @ _fitted_gaps(listed, whole)), _fitted_gaps(sampled, whole)
        found.append(Bound(size, information, bound, bound >= width, exact, gaps, fixed_gaps))
    return found


def bound_claims(found: list[Bound], *, strict: bool) -> list[Claim]:
    claims = []
    for row in found:
        statement = f"The mean gap on sets of {row.size}" + (" (vacuous)" if row.vacuous else "")
        claims.append(
            about_mean("Lemma 4", statement, row.gaps * np.sign(row.gaps.mean()), "<=", row.bound)
        )
    last = found[-1]
    statement = f"The mean gap on sets of {last.size} is the exact one"
    claims.append(about_mean("Lemma 4", statement, last.gaps, "=", last.exact_gap))
    if strict:
        statement = "As printed it is false: a fixed policy's mean |gap|"
        claims.append(about_mean("Eq. 27", statement, np.abs(last.fixed_gaps), ">", 0))
    return claims


def _fitted_gaps(sets: Reach, whole: Reach) -> np.ndarray:
    fitted = best_policy(sets, 1.0)
    return value(sets, fitted, 1.0) - value(whole, fitted, 1.0)


def _kinds_of_instance(model: POMDP) -> tuple[Reach, np.ndarray]:
    """All that matters of a one-step instance is its first observation and each action's reward."""
    actions, rewards, observations = model.num_actions, len(model.rewards), model.num_observations
    check_size("the list of instances", observations**3 * actions * rewards, rewards, actions)
    seen = np.einsum("k,s,kso->so", model.modalities, model.start, model.observations)
    pays = model.transitions.sum(axis=-1)
    roots, leaves, chances = [], [], []
    for first, *paid in itertools.product(range(observations), *[range(rewards)] * actions):
        chance = seen[:, first] @ pays[:, range(actions), paid].prod(axis=1)
        if chance > 0:
            leaf = np.zeros((observations, actions, rewards, observations))
            leaf[first, range(actions), paid, 0] = 1
            roots.append(np.eye(observations)[first])
            leaves.append(leaf.ravel())
            chances.append(chance)
    return Reach(model, [np.array(roots), np.array(leaves)]), np.array(chances) / sum(chances)
