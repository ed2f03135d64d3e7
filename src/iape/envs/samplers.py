"""Which training level comes next. A sampler has no state of its own: the run's holds it."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from iape.errors import InputError
from iape.parts.fingerprints import Probe
from iape.parts.loading import Kind
from iape.parts.options import Options
from iape.parts.source import blamed, describe


class Visits(NamedTuple):
    """A rollout, as arrays of [T, B]."""

    indices: Array  # Of each step's level, within the training levels.
    first: Array
    done: Array
    advantages: Array  # By GAE, before any normalising.


class Sampler(Protocol):
    def init(self, levels: int, games: int) -> Any:
        """The first state. None means that levels are always drawn uniformly."""

    def update(self, state: Any, played: Visits) -> Any:
        """Runs after each rollout."""

    def probs(self, state: Any, heads: Array, num_heads: int) -> Array | None:
        """Each level's chance during the next rollout, given the head that owns each."""


@dataclass(frozen=True)
class Uniform:
    def init(self, levels: int, games: int) -> None:
        return None

    def update(self, state: None, played: Visits) -> None:
        return None

    def probs(self, state: None, heads: Array, num_heads: int) -> None:
        return None


class Priorities(NamedTuple):
    scores: Array  # [levels]: the mean absolute advantage of the latest episode, so far.
    scored: Array
    idle: Array  # [levels]: episodes begun since the level was last drawn.
    sums: Array  # [B]: of the episodes that are under way.
    lengths: Array


@dataclass(frozen=True)
class LevelReplay:
    """Prioritized Level Replay (Jiang et al. 2021), within each head's levels."""

    beta: float = 0.3
    rho: float = 0.3

    def __post_init__(self) -> None:
        if self.beta <= 0:
            raise InputError(f"--sampler.beta {self.beta} must be positive")
        if not 0 <= self.rho <= 1:
            raise InputError(f"--sampler.rho {self.rho} must be from 0 to 1")

    def init(self, levels: int, games: int) -> Priorities:
        zeros, running = jnp.zeros(levels), jnp.zeros(games)
        return Priorities(zeros, jnp.zeros(levels, bool), zeros, running, running)

    def update(self, state: Priorities, played: Visits) -> Priorities:
        def add(running: tuple[Array, Array], step: Visits) -> tuple[Any, Array]:
            sums, lengths = (jnp.where(step.first, 0.0, part) for part in running)
            sums, lengths = sums + jnp.abs(step.advantages), lengths + 1
            return (sums, lengths), sums / lengths

        (sums, lengths), means = jax.lax.scan(add, (state.sums, state.lengths), played)

        def latest(happened: Array) -> Array:
            """For each level, the last step of the rollout at which it happened there, or -1."""
            order = jnp.where(happened.ravel(), jnp.arange(happened.size), -1)
            return jnp.full(len(state.scores), -1).at[played.indices.ravel()].max(order)

        # Also after the rollout's last step, or a long episode's level would count as unseen.
        ended = latest(jnp.asarray(played.done).at[-1].set(True))
        drawn, begun = latest(played.first), jnp.cumsum(played.first)
        return Priorities(
            jnp.where(ended >= 0, means.ravel()[ended], state.scores),
            state.scored | (ended >= 0),
            begun[-1] + jnp.where(drawn >= 0, -begun[drawn], state.idle),
            sums,
            lengths,
        )

    def probs(self, state: Priorities, heads: Array, num_heads: int) -> Array:
        def total(values: Array) -> Array:
            return jax.ops.segment_sum(values.astype(float), heads, num_heads)[heads]

        def shares(weights: Array, otherwise: Array | float) -> Array:
            return jnp.where(total(weights) > 0, weights / total(weights), otherwise)

        places = jnp.argsort(jnp.lexsort((-state.scores, heads)))
        ranks = 1.0 + places - jax.ops.segment_min(places, heads, num_heads)[heads]
        owned = total(jnp.ones_like(heads))
        by_rank, by_wait = shares(ranks ** (-1 / self.beta), 0), shares(state.idle, 1 / owned)
        replayed = (1 - self.rho) * by_rank + self.rho * by_wait
        # Each head keeps the share of the draws that it has with uniform sampling.
        return shares(~state.scored, replayed) * owned / len(heads)


def probe_sampler(label: str, sampler: Any, options: Options) -> Probe:
    """It also checks the sampler."""
    levels = 6
    steps: Any = np.arange(12, dtype=np.int32).reshape(6, 2)
    visits = Visits(steps // 2, steps % 3 == 0, steps % 3 == 1, np.sin(steps, dtype=np.float32))

    def use(visits: Visits) -> Any:
        first = sampler.init(levels, 2)
        after = sampler.update(first, visits)
        return first, after, sampler.probs(after, jnp.arange(levels) % 2, 2)

    with blamed(f"{label} fails on a rollout"):
        first, after, probs = jax.eval_shape(use, visits)
    if jax.tree.map(describe, first) != jax.tree.map(describe, after):
        raise InputError(f"{label}: `update` must keep the shapes and types that `init` gives")
    if first is None or getattr(probs, "shape", None) != (levels,):
        raise InputError(f"{label} must have a state, and `probs` must give one for each level")
    return Probe(use, (visits,), options)


SAMPLER = Kind("sampler", {"uniform": Uniform, "plr": LevelReplay})
