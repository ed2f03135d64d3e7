"""Lemmas 2 and 3 and Eq. 29-30: what fitting a policy to a set of instances gains and loses."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from iape.envs.tabular import POMDP, Instances, bandit
from iape.theory.claims import Claim, about_mean
from iape.theory.trees import Trees, unroll
from iape.theory.values import best_policy, constant_policy, model_reach, set_reach, value

Sampler = Callable[[POMDP], Instances]
ARM_COUNTS = (2, 4, 8, 16, 32, 64)
ARMS_HORIZON, ARMS_INSTANCES = 2, 400
NEAR = 0.02  # Of the most that an episode can pay.


class ManyArms(NamedTuple):
    """For each of ARM_COUNTS and each instance, the value of that instance's best policy."""

    on_set: np.ndarray
    on_model: np.ndarray
    most: float
    best_arm: float
    worst_arm: float


def value_claims(trees: Trees, gamma: float, *, strict: bool) -> list[Claim]:
    """`trees` is over [sets, instances]. Only some POMDPs make the inequalities `strict`."""
    model, sets = model_reach(trees.model), set_reach(trees)
    random = np.random.default_rng(0)
    fixed = [random.dirichlet(np.ones(trees.model.num_actions), len(h)) for h in model.layers[:-1]]
    general, fitted = best_policy(model, gamma), best_policy(sets, gamma)
    on_set, on_model = value(sets, fitted, gamma), value(model, fitted, gamma)
    gains = on_set - value(sets, general, gamma)
    losses = value(model, general, gamma) - on_model
    unbiased = float(value(model, fixed, gamma))
    rows = [
        (
            "Lemma 2",
            "A fixed policy's value on a set is unbiased",
            value(sets, fixed, gamma),
            "=",
            unbiased,
        ),
        ("Lemma 2", "A fitted policy's bias", on_set - on_model, ">" if strict else ">=", 0),
        ("Lemma 3", "Its least gain on its set over the state policy", gains.min(), ">=", 0),
        ("Lemma 3", "Its least loss on the model to the state policy", losses.min(), ">=", 0),
    ]
    if strict:
        rows.append(("Lemma 3", "Its mean gain on its set", gains, ">", 0))
        rows.append(("Lemma 3", "Its mean loss on the model", losses, ">", 0))
    return [about_mean(*row) for row in rows]


def bandit_claims(trees: Trees, gamma: float) -> list[Claim]:
    """Eq. 29 and 30, on a bandit's trees over [instances, 1]."""
    model, singles = trees.model, set_reach(trees)
    (p_best, p_other), arms = model.transitions[0, :2, 1, 0], model.num_actions
    plays = sum(gamma**time for time in range(model.horizon))
    uniform = value(model_reach(model), constant_policy(model, [1 / arms] * arms), gamma)
    by_formula = (p_best / arms + (1 - 1 / arms) * p_other) * plays
    bound = (1 - (1 - p_best) * (1 - p_other) ** (arms - 1)) * plays
    greedy, best = (value(singles, best_policy(singles, sight), gamma) for sight in (0.0, gamma))
    return [
        about_mean("Eq. 29", "The uniform policy's value on the model", uniform, "=", by_formula),
        about_mean("Eq. 30", "Taking any arm that pays earns the bound", greedy, "=", bound),
        about_mean("Eq. 30", "The optimum, averaged over single instances", best, ">=", bound),
    ]


def many_arms(sampler: Sampler, like: POMDP, gamma: float) -> ManyArms:
    p_best, p_other = like.transitions[0, :2, 1, 0]
    on_set, on_model = [], []
    for arms in ARM_COUNTS:
        model = replace(bandit(arms, p_best=p_best, p_other=p_other), horizon=ARMS_HORIZON)
        singles = set_reach(unroll(sampler(model), np.arange(ARMS_INSTANCES)[:, None]))
        fitted = best_policy(singles, gamma)
        on_set.append(value(singles, fitted, gamma))
        on_model.append(value(model_reach(model), fitted, gamma))
    most = sum(gamma**time for time in range(ARMS_HORIZON))
    return ManyArms(np.array(on_set), np.array(on_model), most, p_best * most, p_other * most)


def many_arms_claims(found: ManyArms) -> list[Claim]:
    p_best, p_other, arms = (
        found.best_arm / found.most,
        found.worst_arm / found.most,
        ARM_COUNTS[-1],
    )
    # Arm 0 is one of about `arms * p_other` that pay, unless no other does.
    share = max(NEAR, 2 * (p_best - p_other) / (arms * p_other), 2 * (1 - p_other) ** (arms - 1))
    near, start = share * found.most, f"With {arms} arms, within {share:.0%} of the"
    return [
        about_mean(
            "Many arms", f"{start} most on the set", found.on_set[-1], ">", found.most - near
        ),
        about_mean(
            "Many arms",
            f"{start} worst arm on the model",
            found.on_model[-1],
            "<",
            found.worst_arm + near,
        ),
    ]
