"""The epochs over a rollout: for each minibatch, the objective, its gradient and an update."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from iape import ensemble, scaling, streams
from iape.bonuses.interface import BONUS_NAME
from iape.loops import Bundle
from iape.losses import Metrics, Trajectory
from iape.networks import Inputs, Outputs
from iape.networks.modules import apply_part
from iape.networks.network import CRITIC, encode, exact_products, for_loss
from iape.training import by_rows, minibatches
from iape.training.collect import Rollout, Step
from iape.training.minibatches import Minibatch
from iape.training.optimizers import decays, make_optimizer
from iape.training.plan import Plan, Rates, loss_at
from iape.training.reach import gradients_and_reach
from iape.training.rewards import REWARD_SCALING

MOST_SKIPPED = 4  # With many heads, the approximate KL is taken on one step in this many.
# From the variables to a scalar, the variables with new running statistics, and metrics.
Objective = Callable[[Any], tuple[Array, tuple[Any, Metrics]]]
Gradients = tuple[Any, Any, tuple[Any, Metrics]]  # With their reach, and the objective's rest.


class LearnerState(NamedTuple):
    variables: Any  # Flax's "params", and any running statistics.
    optimizer: Any
    apart: Any = None  # By name, the optimiser's state for each part that is trained apart.


def first_state(plan: Plan, rates: Rates, key: Array) -> LearnerState:
    variables = plan.network.initial_variables(key)
    variables = plan.loss.with_first_variables(variables, streams.of(key, streams.LOSS))
    if plan.bonus is not None:
        variables = plan.bonus.with_first_variables(variables, streams.of(key, streams.BONUS))
    if plan.settings.scale_rewards:
        variables[REWARD_SCALING] = scaling.first_moments()
    params, apart = variables["params"], plan.trained_apart
    own = {name: weights for name, weights in params.items() if name not in apart}
    others = {
        k: make_optimizer(plan, rates, count).init({k: params[k]}) for k, count in apart.items()
    }
    return LearnerState(
        variables, make_optimizer(plan, rates, plan.passes).init(own), others or None
    )


def run_epochs(
    plan: Plan, rates: Rates, state: LearnerState, rollout: Rollout, final_values: Array, key: Array
) -> tuple[LearnerState, Metrics]:
    settings, steps = plan.settings, rollout.steps
    sizes = settings.num_envs, settings.minibatch, plan.passes
    order, take = minibatches.minibatch_order(key, *sizes), minibatches.take_minibatch
    if settings.shuffle_steps:
        order, take = minibatches.step_order(key, settings.rollout, *sizes), minibatches.take_steps
    keys = jax.random.split(streams.of(key, streams.LOSS), len(order))
    optimizer = make_optimizer(plan, rates, plan.passes)

    def one_minibatch(state: LearnerState, turn: tuple[Array, Array]) -> Any:
        own = partial(gradients_on, plan, rates, take(rollout, turn[0]), turn[1])
        names = [name for name in state.variables["params"] if name not in plan.trained_apart]
        variables, opt_state, metrics = update(plan, rates, own, optimizer, names, *state[:2])
        return LearnerState(variables, opt_state, state.apart), Bundle.of(metrics, rank=0)

    with exact_products():
        seen = steps.inputs.observations, rollout.final.inputs.observations
        variables, prepared = loss_at(plan.loss, rates).prepare(
            state.variables, steps.trajectory, final_values, *seen, streams.of(key, streams.PREPARE)
        )
        trajectory = steps.trajectory._replace(prepared=prepared)
        rollout = rollout._replace(steps=steps._replace(trajectory=trajectory))
        state = state._replace(variables=variables)
        state, bundle = jax.lax.scan(one_minibatch, state, (order, keys))
    metrics = bundle.opened()
    # Only the first minibatch meets the weights that acted.
    first = {name: metrics.pop(name)[0] for name in ("first_ratio", "first_ratio_error")}
    params = state.variables["params"]
    measured = {"weight_norm": params, "encoder_norm": params.get("encoder", 0.0)}
    norms = {name: optax.tree.norm(weights) for name, weights in measured.items()}
    return state, {**norms, **jax.tree.map(jnp.mean, metrics), **first}


def run_epochs_apart(
    plan: Plan, rates: Rates, state: LearnerState, steps: Step, targets: Array, key: Array
) -> tuple[LearnerState, Metrics]:
    """A critic and a bonus each learn with an optimiser of their own, from shuffled steps."""
    seen, metrics = steps.inputs.observations, {}

    def fit(state: LearnerState, name: str, stream: int, error: Any, *rows: Any) -> LearnerState:
        count = plan.trained_apart[name]
        for_order, for_errors = jax.random.split(streams.of(key, stream))
        order = minibatches.step_order(
            for_order, len(targets), plan.settings.num_envs, plan.settings.minibatch, count
        )
        optimizer = make_optimizer(plan, rates, count)

        def one_minibatch(carry: Any, turn: tuple[Array, Array]) -> Any:
            taken = minibatches.take_rows(rows, turn[0].ravel())
            own = partial(differentiate, partial(error, taken, turn[1]))
            variables, opt_state, found = update(plan, rates, own, optimizer, [name], *carry)
            return (variables, opt_state), found["loss"]

        with exact_products():
            turns = order, jax.random.split(for_errors, len(order))
            start = state.variables, state.apart[name]
            (variables, opt_state), losses = jax.lax.scan(one_minibatch, start, turns)
        metrics[f"{name}_loss"] = losses.mean()
        return state._replace(variables=variables, apart=state.apart | {name: opt_state})

    if plan.network.critic:
        state = fit(state, CRITIC, streams.CRITIC, partial(critic_error, plan), seen, targets)
    if plan.bonus and plan.bonus.trains:
        rows = seen, steps.trajectory.actions, steps.next_obs
        state = fit(state, BONUS_NAME, streams.BONUS_LOSS, plan.bonus.error, *rows)
    return state, metrics


def critic_error(plan: Plan, rows: tuple[Array, Array], key: Array, variables: Any) -> Any:
    assert plan.network.critic is not None
    frames, targets = plan.network.as_floats(variables, rows[0]), rows[1]
    use = partial(encode, observations=frames, learning=True)
    variables, values = apply_part(plan.network.critic, CRITIC, variables, use, key)
    error = 0.5 * jnp.mean((values.ravel() - targets) ** 2)
    return error, (variables, {"loss": error})


def update(
    plan: Plan,
    rates: Rates,
    gradients_of: Callable[[Any, Any], Gradients],
    optimizer: optax.GradientTransformation,
    names: list[str],
    variables: Any,
    opt_state: Any,
) -> tuple[Any, Any, Metrics]:
    """One step of the weights under these names: new variables and opt_state, and the metrics."""
    everything = variables["params"]
    params = {name: everything[name] for name in names}
    gradients, reach, (variables, metrics) = gradients_of(variables, params)
    # l2 alone would erase a frozen layer.
    trained = jax.tree.map(jnp.multiply, params, reach)
    if rates.l2 is not None and not decays(plan):  # The optimiser adds this penalty's gradient.
        metrics["loss"] += rates.l2 * optax.tree.norm(trained, squared=True)
    steps, opt_state = optimizer.update(gradients, opt_state, trained)
    variables = {**variables, "params": everything | optax.apply_updates(params, steps)}
    return variables, opt_state, {**metrics, "gradient_norm": optax.tree.norm(gradients)}


def differentiate(objective: Objective, variables: Any, params: Any) -> Gradients:
    return gradients_and_reach(lambda params: objective(_with(variables, params)), params)


def gradients_on(
    plan: Plan, rates: Rates, batch: Minibatch, key: Array, variables: Any, params: Any
) -> Gradients:
    at_once = partial(differentiate, partial(objective, plan, rates, batch, key), variables)

    def network(params: Any, inputs: Inputs) -> Any:
        return plan.network.apply(_with(variables, params), None, inputs)[1]

    def score(outputs: Outputs) -> Any:
        return _score(plan, rates, batch, jax.random.split(key)[1], variables, for_loss(outputs))

    def row_by_row(params: Any) -> Gradients:
        found = by_rows.gradients_by_rows(network, lambda o: score(o)[0], batch.inputs, params)
        return *found[:2], score(found[2])[1]

    if not by_rows.suits(plan):
        return at_once(params)
    return jax.lax.platform_dependent(params, cpu=row_by_row, default=at_once)


def _with(variables: Any, params: Any) -> Any:
    return {**variables, "params": variables["params"] | params}


def objective(
    plan: Plan, rates: Rates, batch: Minibatch, key: Array, variables: Any
) -> tuple[Array, tuple[Any, Metrics]]:
    """The loss, without Eq. 33's penalty."""
    network_key, loss_key = jax.random.split(key)
    replay = partial(plan.network.replay, variables, batch.memory, key=network_key)
    return _score(plan, rates, batch, loss_key, *replay(batch.inputs), replay)


def _score(
    plan: Plan,
    rates: Rates,
    batch: Minibatch,
    key: Array,
    variables: Any,
    outputs: Outputs,
    replay: Any = None,
) -> tuple[Array, tuple[Any, Metrics]]:
    variables, (total, own) = loss_at(plan.loss, rates)(
        variables,
        outputs,
        batch.trajectory,
        batch.inputs.observations,
        lambda observations: replay(batch.inputs._replace(observations=observations))[1],
        key,
    )
    own = {name: jnp.asarray(value, jnp.float32) for name, value in own.items()}
    metrics = {**_diagnose(plan, outputs.logits, batch.trajectory), **own, "loss": total}
    return total, (variables, metrics)


def _diagnose(plan: Plan, logits: Array, trajectory: Trajectory) -> Metrics:
    def log_ratios(policy: Array, steps: slice) -> Array:
        taken = ensemble.log_prob_of(policy, trajectory.actions[steps])
        return taken - trajectory.behaviour_log_probs[steps]

    owners = log_ratios(ensemble.owner(logits, trajectory.heads), slice(None))
    some = slice(None, None, min(plan.network.heads, MOST_SKIPPED))
    moved = log_ratios(jax.vmap(plan.policy)(logits[some], trajectory.heads[some]), some)
    return {
        "approx_kl": (jnp.expm1(moved) - moved).mean(),
        # One step of each sequence is sample enough, and all of them would cost 4%.
        "head_disagreement": ensemble.disagreement(logits[0]).mean(),
        "first_ratio": jnp.exp(owners).mean(),
        "first_ratio_error": jnp.abs(owners).mean(),
    }
