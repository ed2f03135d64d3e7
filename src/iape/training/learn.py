"""The learner: a scan over the minibatches of a rollout."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from iape import ensemble
from iape.losses import Loss, LossSettings, Metrics, Trajectory
from iape.networks import Inputs, Memory, Network
from iape.training.collect import Rollout


class LearnerState(NamedTuple):
    variables: Any  # Flax's "params" and, with BatchNorm, "batch_stats".
    optimizer: Any


class Minibatch(NamedTuple):
    memory: Memory
    inputs: Inputs  # [T+1, B]: the last is only there for its value.
    trajectory: Trajectory


@dataclass(frozen=True)
class Learner:
    network: Network
    loss: Loss
    loss_settings: LossSettings
    optimizer: optax.GradientTransformation
    minibatch: int
    passes: int = 1
    l2: float = 0.0

    def init(self, key: Array) -> LearnerState:
        variables = self.network.initial_variables(key)
        return LearnerState(variables, self.optimizer.init(variables["params"]))

    def learn(
        self, state: LearnerState, rollout: Rollout, key: Array
    ) -> tuple[LearnerState, Metrics]:
        rollout = self._prepare(state.variables, rollout)
        order = minibatch_order(key, len(rollout.final.levels), self.minibatch, self.passes)
        state, metrics = jax.lax.scan(
            lambda state, picks: self.update(state, take_minibatch(rollout, picks)), state, order
        )
        # Only the first minibatch meets the weights that acted.
        first = {name: metrics.pop(name)[0] for name in ("first_ratio", "first_ratio_error")}
        return state, {**jax.tree.map(jnp.mean, metrics), **first}

    def update(self, state: LearnerState, batch: Minibatch) -> tuple[LearnerState, Metrics]:
        params = state.variables["params"]
        gradients, (statistics, metrics) = jax.grad(self.objective, has_aux=True)(
            params, state.variables, batch
        )
        updates, optimizer = self.optimizer.update(gradients, state.optimizer, params)
        variables = {**statistics, "params": optax.apply_updates(params, updates)}
        metrics["gradient_norm"] = optax.tree.norm(gradients)
        return LearnerState(variables, optimizer), metrics

    def objective(
        self, params: Any, variables: Any, batch: Minibatch
    ) -> tuple[Array, tuple[Any, Metrics]]:
        """The loss plus Eq. 33's penalty, with the new running statistics and the metrics."""
        (_, outputs), statistics = self.network.apply(
            {**variables, "params": params},
            batch.memory,
            batch.inputs,
            learning=True,
            mutable=["batch_stats"],
        )
        outputs, trajectory = outputs._replace(logits=outputs.logits[:-1]), batch.trajectory
        total, metrics = self.loss.function(outputs, trajectory, self.loss_settings)
        if self.l2:
            total += self.l2 * optax.tree.norm(params, squared=True)
        policy = ensemble.owner(outputs.logits, trajectory.heads)
        log_ratios = (
            ensemble.log_prob_of(policy, trajectory.actions) - trajectory.behaviour_log_probs
        )
        metrics = {
            **{name: jnp.asarray(value, jnp.float32) for name, value in metrics.items()},
            "loss": total,
            # One step of each sequence is sample enough, and all of them would cost 4%.
            "head_disagreement": ensemble.disagreement(outputs.logits[0]).mean(),
            "first_ratio": jnp.exp(log_ratios).mean(),
            "first_ratio_error": jnp.abs(log_ratios).mean(),
        }
        return total, (statistics, metrics)

    def _prepare(self, variables: Any, rollout: Rollout) -> Rollout:
        if self.loss.prepare is None:
            return rollout
        trajectory, final = rollout.steps.trajectory, rollout.final
        _, outputs = self.network.step(variables, final.memory, final.inputs)
        values = jnp.take_along_axis(outputs.values, trajectory.heads[-1, :, None], axis=1)
        prepared = self.loss.prepare(trajectory, values.squeeze(1), self.loss_settings)
        trajectory = trajectory._replace(prepared=prepared)
        return rollout._replace(steps=rollout.steps._replace(trajectory=trajectory))


def minibatch_order(key: Array, games: int, minibatch: int, passes: int) -> Array:
    """For each update, which game to take from each of `minibatch` equal runs of games.

    A run lies on one device, so no frames cross devices, and the order is the same on any number.
    """
    picks = jnp.tile(jnp.arange(games // minibatch)[:, None], (passes, 1, minibatch))
    return jax.random.permutation(key, picks, axis=1, independent=True).reshape(-1, minibatch)


def take_minibatch(rollout: Rollout, picks: Array) -> Minibatch:
    def take(tree: Any, axis: int) -> Any:
        def from_runs(array: Array) -> Array:
            runs = array.reshape(*array.shape[:axis], len(picks), -1, *array.shape[axis + 1 :])
            return jax.vmap(
                lambda run, pick: jax.lax.dynamic_index_in_dim(run, pick, axis, keepdims=False),
                in_axes=(axis, 0),
                out_axes=axis,
            )(runs, picks)

        return jax.tree.map(from_runs, tree)

    inputs = jax.tree.map(
        lambda steps, final: jnp.concatenate([steps, final[None]]),
        take(rollout.steps.inputs, 1),
        take(rollout.final.inputs, 0),
    )
    return Minibatch(take(rollout.memory, 0), inputs, take(rollout.steps.trajectory, 1))
