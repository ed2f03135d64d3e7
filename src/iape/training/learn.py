"""The learner: a scan over the minibatches of a rollout."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from iape import ensemble
from iape.losses import Metrics, Outputs, Trajectory
from iape.losses.calling import WEIGHTS, BoundLoss
from iape.networks import Inputs, Memory, Network
from iape.networks.network import exact_products
from iape.traced import is_on
from iape.training import streams
from iape.training.collect import Rollout
from iape.training.optimizers import Optimizer
from iape.training.reach import gradients_and_reach

MOST_SKIPPED = 4  # With many heads, the approximate KL is taken on one step in this many.


class LearnerState(NamedTuple):
    variables: Any  # Flax's "params", and any running statistics.
    optimizer: Any


class Minibatch(NamedTuple):
    memory: Memory | None
    inputs: Inputs  # [T+1, B]: the last is only there for its value.
    trajectory: Trajectory


@dataclass(frozen=True)
class Learner:
    network: Network
    loss: BoundLoss
    policy: ensemble.Policy  # The one that acts.
    optimizer: Optimizer
    rollout: int
    minibatch: int
    passes: int = 1
    l2: float = 0.0
    shuffle_steps: bool = False
    spares_frozen: bool = True

    def init(self, key: Array) -> LearnerState:
        variables = self.network.initial_variables(key)
        if self.loss.hooks.module is not None:
            outputs, trajectory = jax.tree.map(jnp.zeros_like, self.loss_arguments())
            trajectory = self.loss.prepared(trajectory, trajectory.rewards[0])
            own = self.loss.initial_variables(outputs, trajectory, streams.of(key, streams.LOSS))
            variables["params"][WEIGHTS] = own["params"]
        return LearnerState(variables, self.optimizer.init(variables["params"]))

    def loss_arguments(self) -> tuple[Outputs, Trajectory]:
        """The shapes of what the loss is given, before `prepare`."""

        def blank(key: Array) -> tuple[Outputs, Trajectory]:
            network, shape = self.network, (self.rollout, self.minibatch)
            real, whole, flags = (jnp.zeros(shape, kind) for kind in (float, int, bool))
            batch = Minibatch(
                network.blank_memory(self.minibatch),
                network.blank_inputs(self.rollout + 1, self.minibatch),
                Trajectory(whole, real, flags, flags, whole, whole, real, real),
            )
            return self._forward(network.initial_variables(key), batch, key)[:2]

        return jax.eval_shape(blank, jax.ShapeDtypeStruct((2,), jnp.uint32))

    def learn(
        self, state: LearnerState, rollout: Rollout, final_values: Array, key: Array
    ) -> tuple[LearnerState, Metrics]:
        games = len(final_values)
        order, take = minibatch_order(key, games, self.minibatch, self.passes), take_minibatch
        if self.shuffle_steps:
            order, take = (
                step_order(key, self.rollout, games, self.minibatch, self.passes),
                take_steps,
            )
        keys = jax.random.split(streams.of(key, streams.LOSS), len(order))
        with exact_products():
            trajectory = self.loss.prepared(rollout.steps.trajectory, final_values)
            rollout = rollout._replace(steps=rollout.steps._replace(trajectory=trajectory))
            state, metrics = jax.lax.scan(
                lambda state, turn: self.update(state, take(rollout, turn[0]), turn[1]),
                state,
                (order, keys),
            )
        # Only the first minibatch meets the weights that acted.
        first = {name: metrics.pop(name)[0] for name in ("first_ratio", "first_ratio_error")}
        params = state.variables["params"]
        sizes = {
            "weight_norm": optax.tree.norm(params),
            "encoder_norm": optax.tree.norm(params.get("encoder", 0.0)),
        }
        return state, {**sizes, **jax.tree.map(jnp.mean, metrics), **first}

    def update(
        self, state: LearnerState, batch: Minibatch, key: Array
    ) -> tuple[LearnerState, Metrics]:
        params = state.variables["params"]
        gradients, reach, (statistics, metrics) = gradients_and_reach(
            lambda params: self.objective(params, state.variables, batch, key), params
        )
        # l2 alone would erase a frozen layer.
        trained = jax.tree.map(jnp.multiply, params, reach) if self.spares_frozen else params
        if is_on(self.l2) and not self.optimizer.decays:  # Eq. 33's penalty
            metrics["loss"] += self.l2 * optax.tree.norm(trained, squared=True)
            gradients = optax.tree.add_scale(gradients, 2 * self.l2, trained)
        updates, optimizer = self.optimizer.update(gradients, state.optimizer, trained)
        variables = {
            **state.variables,
            **statistics,
            "params": optax.apply_updates(params, updates),
        }
        metrics["gradient_norm"] = optax.tree.norm(gradients)
        return LearnerState(variables, optimizer), metrics

    def objective(
        self, params: Any, variables: Any, batch: Minibatch, key: Array
    ) -> tuple[Array, tuple[Any, Metrics]]:
        """The loss without Eq. 33's penalty, with the new running statistics and the metrics."""
        for_network, for_loss = jax.random.split(key)
        outputs, trajectory, statistics = self._forward(
            {**variables, "params": params}, batch, for_network
        )
        total, own = self.loss(params.get(WEIGHTS), outputs, trajectory, for_loss)
        metrics = {
            **self._diagnose(outputs.logits, trajectory),
            **{name: jnp.asarray(value, jnp.float32) for name, value in own.items()},
            "loss": total,
        }
        return total, (statistics, metrics)

    def _forward(
        self, variables: Any, batch: Minibatch, key: Array
    ) -> tuple[Outputs, Trajectory, Any]:
        (_, outputs), statistics = self.network.apply(
            variables, batch.memory, batch.inputs, learning=True, mutable=["batch_stats"], rngs=key
        )
        trajectory = batch.trajectory._replace(observations=batch.inputs.observations[:-1])
        return outputs._replace(logits=outputs.logits[:-1]), trajectory, statistics

    def _diagnose(self, logits: Array, trajectory: Trajectory) -> Metrics:
        def log_ratios(policy: Array, steps: slice) -> Array:
            taken = ensemble.log_prob_of(policy, trajectory.actions[steps])
            return taken - trajectory.behaviour_log_probs[steps]

        owners = log_ratios(ensemble.owner(logits, trajectory.heads), slice(None))
        some = slice(None, None, min(self.network.heads, MOST_SKIPPED))
        moved = log_ratios(jax.vmap(self.policy)(logits[some], trajectory.heads[some]), some)
        return {
            "approx_kl": (jnp.expm1(moved) - moved).mean(),
            # One step of each sequence is sample enough, and all of them would cost 4%.
            "head_disagreement": ensemble.disagreement(logits[0]).mean(),
            "first_ratio": jnp.exp(owners).mean(),
            "first_ratio_error": jnp.abs(owners).mean(),
        }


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


def step_order(key: Array, steps: int, games: int, minibatch: int, passes: int) -> Array:
    """For each update, [steps, minibatch] of the rollout's steps, each as time * games + game."""
    picks = jnp.tile(jnp.arange(steps * games), (passes, 1))
    return jax.random.permutation(key, picks, axis=1, independent=True).reshape(
        -1, steps, minibatch
    )


def take_steps(rollout: Rollout, picks: Array) -> Minibatch:
    """Unrelated steps in the shape of sequences. The last row only fills the shape."""

    def take(tree: Any, picks: Array) -> Any:
        return jax.tree.map(lambda array: array[jnp.divmod(picks, array.shape[1])], tree)

    inputs = take(rollout.steps.inputs, jnp.concatenate([picks, picks[:1]]))
    return Minibatch(None, inputs, take(rollout.steps.trajectory, picks))
