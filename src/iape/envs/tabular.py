"""A small tabular POMDP, its instances as an on-device environment, and the bandit of Eq. 28."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.environment import Environment, check_action, check_level
from iape.errors import InputError
from iape.jax_settings import uniforms, usual_jax
from iape.observations import ObservationSpec
from iape.parts.typed import MAX_INT32

MAX_ARMS = 100_000


@dataclass(frozen=True, eq=False)
class POMDP:
    """The model. Nested lists will do for the arrays.

    start [S]: the distribution of the first state.
    transitions [S, A, R, S]: the probability of each reward and next state.
    rewards [R]: what each reward is worth.
    modalities [K]: the distribution of the modality k, which lasts a whole episode.
    observations [K, S, O]: the probability of each observation.
    """

    start: np.ndarray
    transitions: np.ndarray
    rewards: np.ndarray
    modalities: np.ndarray
    observations: np.ndarray
    horizon: int

    def __post_init__(self) -> None:
        sizes: dict[str, int] = {}
        # For each array: its axes, and how many of the last ones form a distribution.
        for name, axes, summed in (
            ("start", "S", 1),
            ("rewards", "R", 0),
            ("modalities", "K", 1),
            ("transitions", "SARS", 2),
            ("observations", "KSO", 1),
        ):
            object.__setattr__(self, name, _table(name, getattr(self, name), axes, summed, sizes))
        _check_count("horizon", self.horizon, MAX_INT32)
        if len(set(self.rewards)) < len(self.rewards):
            raise InputError("rewards lists a value twice, and an agent could not tell them apart")

    @property
    def num_actions(self) -> int:
        return self.transitions.shape[1]

    @property
    def num_observations(self) -> int:
        return self.observations.shape[2]


def bandit(
    num_actions: int = 4, horizon: int = 8, p_best: float = 0.6, p_other: float = 0.4
) -> POMDP:
    """One state. Arm 0 pays 1 with probability `p_best`, and every other arm with `p_other`."""
    _check_count("num_actions", num_actions, MAX_ARMS)
    for name, probability in (("p_best", p_best), ("p_other", p_other)):
        if not 0 <= probability <= 1:
            raise InputError(f"{name} {probability} is not a probability")
    if p_other > p_best:
        raise InputError(f"p_other {p_other} is above p_best {p_best}, so arm 0 is not the best")
    pays = np.array([p_best] + [p_other] * (num_actions - 1))
    transitions = np.stack([1 - pays, pays], axis=-1).reshape(1, num_actions, 2, 1)
    return POMDP(np.ones(1), transitions, np.arange(2.0), np.ones(1), np.ones((1, 1, 1)), horizon)


class Node(NamedTuple):
    """A place in an instance's tree. `key` is a 64-bit hash of the level and all actions so far."""

    key: Array
    time: Array
    modality: Array
    state: Array
    reward: Array  # An index into the model's rewards.
    observation: Array


class Instances(Environment):
    """A level is one instance. The observation is one-hot, followed by the previous reward."""

    def __init__(self, model: POMDP) -> None:
        self.model = model
        self.num_actions = model.num_actions
        self.spec = ObservationSpec((model.num_observations + 1,), "float32")

    @usual_jax()
    def reset(self, level: Any) -> Node:
        check_level(level)
        key = jax.random.fold_in(jax.random.PRNGKey(0), level)
        for_modality, for_state, for_observation = self.draws(key)
        modality = _sample(self.model.modalities, for_modality)
        state = _sample(self.model.start, for_state)
        seen = _sample(jnp.asarray(self.model.observations)[modality, state], for_observation)
        return Node(key, jnp.int32(0), modality, state, jnp.int32(0), seen)

    @usual_jax()
    def step(self, state: Node, action: Any) -> tuple[Node, Array, Array]:
        check_action(action, self.num_actions)
        key = self.child_key(state, action)
        _, for_outcome, for_observation = self.draws(key)
        outcomes = jnp.asarray(self.model.transitions)[state.state, action]
        reward, reached = jnp.divmod(_sample(outcomes.ravel(), for_outcome), outcomes.shape[1])
        seen = _sample(
            jnp.asarray(self.model.observations)[state.modality, reached], for_observation
        )
        child = Node(key, state.time + 1, state.modality, reached, reward, seen)
        return child, self._paid(child), child.time >= self.model.horizon

    @usual_jax()
    def observe(self, state: Node) -> Array:
        seen = jax.nn.one_hot(state.observation, self.model.num_observations)
        return jnp.append(seen, self._paid(state))

    def child_key(self, node: Node, action: Any) -> Array:
        return jax.random.fold_in(node.key, action + 1)  # 0 is kept for the node's own draws.

    def draws(self, key: Array) -> Array:
        """The three uniform numbers that decide a node."""
        return uniforms(jax.random.fold_in(key, 0), 3)

    def _paid(self, node: Node) -> Array:
        return jnp.where(
            node.time > 0, jnp.asarray(self.model.rewards, jnp.float32)[node.reward], 0
        )


class Bandit(Instances):
    """The environment `bandit`."""

    setting_names: ClassVar[dict[str, str]] = {
        "num_actions": "bandit_actions",
        **{option: f"bandit_{option}" for option in ("horizon", "p_best", "p_other")},
    }

    def __init__(
        self, num_actions: int = 4, horizon: int = 8, p_best: float = 0.6, p_other: float = 0.4
    ) -> None:
        super().__init__(bandit(num_actions, horizon, p_best, p_other))


def _sample(probabilities: Any, uniform: Array) -> Array:
    totals = jnp.cumsum(jnp.asarray(probabilities))
    return jnp.sum(totals[:-1] <= uniform * totals[-1], dtype=jnp.int32)


def _check_count(name: str, count: Any, most: int) -> None:
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"{name} {count!r} is not a positive integer")
    if count > most:
        raise InputError(f"{name} {count!r} must be at most {most:,}")


def _table(name: str, given: Any, axes: str, summed: int, sizes: dict[str, int]) -> np.ndarray:
    try:
        table = np.array(given, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not a rectangular array of numbers") from error
    if table.ndim != len(axes) or any(
        sizes.setdefault(axis, size) != size for axis, size in zip(axes, table.shape, strict=True)
    ):
        expected = ", ".join(str(sizes.get(axis, axis)) for axis in axes)
        raise InputError(f"{name} has the shape {list(table.shape)}, not [{expected}]")
    if not np.isfinite(table).all() or (summed and (table < 0).any()):
        raise InputError(f"{name} holds a number that is not finite, or a negative probability")
    if not summed:
        return table
    totals = table.sum(axis=tuple(range(-summed, 0)), keepdims=True)
    for place in np.argwhere(np.abs(totals - 1) > 1e-5):
        row = "".join(f"[{index}]" for index in place[:-summed])
        raise InputError(f"the probabilities {name}{row} sum to {totals[tuple(place)]:g}, not to 1")
    return table / totals
