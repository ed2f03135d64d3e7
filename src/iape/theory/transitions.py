"""Lemma 1 and Corollary 1: averaged over sets, instances move as the model does."""

import itertools

import numpy as np

from iape.envs.tabular import POMDP
from iape.theory.claims import Claim, about_probabilities
from iape.theory.trees import Trees, node_of

MAX_DEPTH = 3
MAX_PATHS = 2_000_000
PAIRED_ACTIONS = 4


def transition_claims(trees: Trees) -> list[Claim]:
    """`trees` is over [sets, instances]."""
    model = trees.model
    branches = model.transitions[0].size * model.num_observations
    fitting = [
        d for d in range(2, MAX_DEPTH + 1) if model.observations[0].size * branches**d <= MAX_PATHS
    ]
    depth = min(model.horizon, max(fitting, default=1))
    cases = {
        (0, 1): ("Lemma 1", "One-step transitions equal the model's"),
        (0, depth): ("Corollary 1", f"{depth}-step transitions equal the model's"),
        (depth - 1, 1): ("Lemma 1", "One step, given a full history"),
        (1, depth - 1): ("Corollary 1", f"{depth - 1} steps, given a full history"),
    }
    if depth == 1:
        cases = {(0, 1): ("Lemma 1", "One-step transitions equal the model's")}
    claims = []
    for (past, ahead), (name, statement) in cases.items():
        plans = itertools.product(range(model.num_actions), repeat=past + ahead)
        claims.append(
            about_probabilities(name, statement, [_futures(trees, p, past) for p in plans])
        )
    return claims + ([_independence(trees)] if model.num_actions > 1 else [])


def path_probabilities(model: POMDP, actions: tuple[int, ...]) -> np.ndarray:
    """Of each full history (s, o, r, s, o, ...) under these actions, flattened in that order."""
    joint = np.einsum("k,s,kso->kso", model.modalities, model.start, model.observations)[:, None]
    for action in actions:
        moves = model.transitions[:, action]
        joint = np.einsum("khso,srt,ktp->khsortp", joint, moves, model.observations)
        joint = joint.reshape(len(joint), -1, *joint.shape[-2:])
    return joint.sum(axis=0).ravel()


def _futures(trees: Trees, actions: tuple[int, ...], past: int) -> np.ndarray:
    """For each history of `past` steps and each future: the model's probability, the mean of the
    sets' own, and the number of sets that fit the history.
    """
    model = trees.model
    _, _, rewards, states = model.transitions.shape
    paths = np.zeros(trees.states[0].shape[:2], np.int64)
    for depth in range(len(actions) + 1):
        node = node_of(model, actions[:depth])
        paths = paths * rewards + (trees.rewards[depth][..., node] if depth else 0)
        paths = paths * states + trees.states[depth][..., node]
        paths = paths * model.num_observations + trees.observations[depth][..., node]
    futures = (rewards * states * model.num_observations) ** (len(actions) - past)
    joint = path_probabilities(model, actions).reshape(-1, futures)
    histories = paths // futures
    posteriors = 1 / (histories[:, :, None] == histories[:, None, :]).sum(axis=-1)
    totals = np.bincount(paths.ravel(), posteriors.ravel(), joint.size).reshape(joint.shape)
    return _cells(_conditional(joint), totals)


def _independence(trees: Trees) -> Claim:
    """Given their parents' states, any two nodes of one depth are drawn independently."""
    model = trees.model
    states, _, rewards, _ = model.transitions.shape
    moves = model.transitions.reshape(states, model.num_actions, -1)
    cells = []
    for depth in range(1, min(model.horizon, 2) + 1):
        plans = itertools.product(range(min(model.num_actions, PAIRED_ACTIONS)), repeat=depth)
        for pair in itertools.combinations(plans, 2):
            parents = [trees.states[depth - 1][..., node_of(model, plan[:-1])] for plan in pair]
            nodes = [node_of(model, plan) for plan in pair]
            outcomes = [
                trees.rewards[depth][..., n] * states + trees.states[depth][..., n] for n in nodes
            ]
            product = np.einsum("sx,ty->stxy", *(moves[:, plan[-1]] for plan in pair))
            places = np.ravel_multi_index((*parents, *outcomes), product.shape)
            totals = np.bincount(places.ravel(), minlength=product.size)
            shape = (states**2, (rewards * states) ** 2)
            cells.append(_cells(product.reshape(shape), totals.reshape(shape)))
    return about_probabilities(
        "Independence", "Sibling and cousin histories are independent", cells
    )


def _cells(predicted: np.ndarray, totals: np.ndarray) -> np.ndarray:
    samples = np.broadcast_to(totals.sum(axis=1, keepdims=True), totals.shape)
    return np.stack([predicted, _conditional(totals), samples])


def _conditional(joint: np.ndarray) -> np.ndarray:
    totals = joint.sum(axis=1, keepdims=True)
    return joint / np.where(totals > 0, totals, 1)
