"""Values and best policies by backward induction, alike for the model and for a set of instances.

Observable histories are numbered depth by depth. At depth 0 a history is its observation, and
action a, reward r and observation o turn history h into ((h A + a) R + r) O + o. A policy is one
array [..., histories, A] for each depth. Leading axes, such as one over sets, broadcast.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from iape.envs.tabular import POMDP
from iape.errors import InputError
from iape.theory.trees import Trees, check_size

TIE = 1e-10
Policy = list[np.ndarray]


class Reach(NamedTuple):
    """For each depth, the probability [..., histories] of each history, given its actions."""

    model: POMDP
    layers: list[np.ndarray]


def branches(model: POMDP) -> int:
    return model.num_actions * len(model.rewards) * model.num_observations


def model_reach(model: POMDP) -> Reach:
    """The modality lasts a whole episode, so it is carried along and summed out once."""
    check_size("the model's tree", model.observations.size, branches(model), model.horizon)
    joint = np.einsum("k,s,kso->oks", model.modalities, model.start, model.observations)
    layers = [joint.sum(axis=(1, 2))]
    for _ in range(model.horizon):
        moved = np.einsum("hks,sart->harkt", joint, model.transitions)
        joint = np.einsum("harkt,kto->harokt", moved, model.observations)
        joint = joint.reshape(-1, *joint.shape[-2:])
        layers.append(joint.sum(axis=(1, 2)))
    return Reach(model, layers)


def set_reach(trees: Trees) -> Reach:
    """The last axis of the trees' levels runs over one set."""
    model = trees.model
    *shape, size, _ = trees.states[0].shape
    sets, observations = int(np.prod(shape)), model.num_observations
    check_size("the set's tree", sets * observations, branches(model), model.horizon)
    histories, layers = trees.observations[0].astype(np.int64), []
    for depth in range(model.horizon + 1):
        if depth:
            taken = histories[..., None] * model.num_actions + np.arange(model.num_actions)
            paid = taken.reshape(*shape, size, -1) * len(model.rewards) + trees.rewards[depth]
            histories = paid * observations + trees.observations[depth]
        count = observations * branches(model) ** depth
        places = histories.reshape(sets, -1) + count * np.arange(sets)[:, None]
        layers.append(
            np.bincount(places.ravel(), minlength=sets * count).reshape(*shape, count) / size
        )
    return Reach(model, layers)


def constant_policy(model: POMDP, probabilities: Sequence[float]) -> Policy:
    row = np.asarray(probabilities, float)
    if row.shape != (model.num_actions,) or row.min() < 0 or not np.isclose(row.sum(), 1):
        raise InputError(f"{probabilities} are not {model.num_actions} probabilities that sum to 1")
    return [row[None]] * model.horizon


def value(reach: Reach, policy: Policy, gamma: float) -> np.ndarray:
    """The expected discounted return from the start."""
    later = None
    for depth in reversed(range(reach.model.horizon)):
        later = (policy[depth] * _action_values(reach, depth, later, gamma)).sum(axis=-1)
    assert later is not None
    return later.sum(axis=-1)


def best_policy(reach: Reach, gamma: float) -> Policy:
    """Uniform over tied actions, and so also after a history that cannot happen."""
    later, policy = None, []
    scale = np.abs(reach.model.rewards).max()
    for depth in reversed(range(reach.model.horizon)):
        actions = _action_values(reach, depth, later, gamma)
        later = actions.max(axis=-1)
        best = actions >= (later - TIE * scale * reach.layers[depth])[..., None]
        policy.append(best / best.sum(axis=-1, keepdims=True))
    return policy[::-1]


def _action_values(reach: Reach, depth: int, later: np.ndarray | None, gamma: float) -> np.ndarray:
    """Q(h, a) times the reach of h, so that nothing is divided by a reach of 0."""
    model = reach.model
    outcomes = np.repeat(model.rewards, model.num_observations)

    def by_action(array: np.ndarray) -> np.ndarray:
        return array.reshape(*array.shape[:-1], -1, model.num_actions, len(outcomes))

    paid = by_action(reach.layers[depth + 1]) @ outcomes
    return paid if later is None else paid + gamma * by_action(later).sum(axis=-1)
