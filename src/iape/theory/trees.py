"""Instances written out as whole trees, and what a history says about which one is being played."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from iape.environment import check_level
from iape.envs.tabular import POMDP, Instances, Node
from iape.errors import InputError

MAX_NODES = 2**25


class Trees(NamedTuple):
    """For each depth t, an array [*instances, A**t]. Action a leads from node i to node i A + a."""

    model: POMDP
    states: list[np.ndarray]
    rewards: list[np.ndarray]  # Indices into the model's rewards. The root's means nothing.
    observations: list[np.ndarray]

    def take(self, index: Any) -> "Trees":
        """Some of the instances, by a NumPy index."""
        return Trees(self.model, *([layer[index] for layer in part] for part in self[1:]))


class History(NamedTuple):
    """t actions and reward indices, and t + 1 observations. A full history also has the states."""

    actions: Sequence[int]
    rewards: Sequence[int]
    observations: Sequence[int]
    states: Sequence[int] | None = None


def check_size(what: str, copies: int, branches: int, depth: int) -> None:
    if copies * branches ** min(depth, MAX_NODES.bit_length()) > MAX_NODES or depth > 1000:
        raise InputError(
            f"{what} is too large to calculate exactly: {copies:,} x {branches}^{depth} is past "
            f"the limit of {MAX_NODES:,} leaves and 1,000 steps; lower the horizon"
        )


def unroll(env: Instances, levels: Any) -> Trees:
    """The trees of an array of levels, from the very environment that agents play."""
    levels, model = np.asarray(levels), env.model
    if not levels.size:
        raise InputError("a set of instances needs at least one level")
    check_size("the instances' tree", levels.size, model.num_actions, model.horizon)
    check_level(levels.min())
    check_level(levels.max())

    def children(node: Node) -> Node:
        return jax.vmap(lambda action: env.step(node, action)[0])(jnp.arange(model.num_actions))

    def grow(numbers: jax.Array) -> list[Any]:
        layers = [jax.vmap(env.reset)(numbers)]
        for _ in range(model.horizon):
            nodes = jax.vmap(children)(layers[-1])
            layers.append(jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:]), nodes))
        return [(nodes.state, nodes.reward, nodes.observation) for nodes in layers]

    layers = jax.jit(grow)(levels.ravel().astype(np.int32))
    states, rewards, observations = (
        [np.asarray(array).reshape(*levels.shape, -1) for array in arrays]
        for arrays in zip(*layers, strict=True)
    )
    return Trees(model, states, rewards, observations)


def node_of(model: POMDP, actions: Sequence[int]) -> int:
    if len(actions) > model.horizon or not all(0 <= a < model.num_actions for a in actions):
        raise InputError(
            f"the actions {list(actions)} are not at most {model.horizon} numbers "
            f"from 0 to {model.num_actions - 1}"
        )
    return sum(int(action) * model.num_actions**age for age, action in enumerate(actions[::-1]))


def posterior(trees: Trees, history: History) -> np.ndarray:
    """p(instance | history, set): even over the instances that fit. A set's axis is the last."""
    steps = len(history.actions)
    seen = [history.observations, *([] if history.states is None else [history.states])]
    if len(history.rewards) != steps or any(len(part) != steps + 1 for part in seen):
        raise InputError("a history has t actions, t rewards, and t + 1 observations and states")
    fits = np.ones(trees.states[0].shape[:-1], bool)
    for time in range(steps + 1):
        node = node_of(trees.model, history.actions[:time])
        fits &= trees.observations[time][..., node] == history.observations[time]
        if time:
            fits &= trees.rewards[time][..., node] == history.rewards[time - 1]
        if history.states is not None:
            fits &= trees.states[time][..., node] == history.states[time]
    if not fits.any(axis=-1).all():
        raise InputError("the history fits no instance of the set, so it has no posterior")
    return fits / fits.sum(axis=-1, keepdims=True)


def set_transition(trees: Trees, history: History, action: int) -> np.ndarray:
    """T^I(r, s | history, action), as [R, S]."""
    actions = [*history.actions, action]
    node, depth = node_of(trees.model, actions), len(actions)
    _, _, rewards, states = trees.model.transitions.shape
    return np.einsum(
        "...i,...ir,...is->...rs",
        posterior(trees, history),
        np.eye(rewards)[trees.rewards[depth][..., node]],
        np.eye(states)[trees.states[depth][..., node]],
    )
