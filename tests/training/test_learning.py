"""The whole learner on environments whose answers are known."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_trees_close, build, tiny
from probes import Recall

from iape import ensemble
from iape.networks import Inputs


@pytest.mark.parametrize(
    "changes",
    [
        {"method": "iape", "heads": 3, "shared_layer": False, "norm": "batch"},
        {"method": "iape", "heads": 3, "precision": "bf16"},
        {"method": "ensemble", "heads": 3, "loss": "vtrace"},
        {"method": "ppo", "heads": 1, "memory": "gru"},
        {"method": "iape", "heads": 3, "loss": "leep"},
        {"heads": 3, "optimizer": "muon", "skip": True, "sampler": "plr", "muon_rate": 0.01},
    ],
    ids=lambda changes: "-".join(map(str, changes.values())),
)
def test_a_task_that_needs_memory_is_solved_with_the_right_values(changes):
    sizes = {
        "steps": 100_000,
        "num_envs": 32,
        "minibatch": 16,
        "encoder_units": 16,
        "memory_units": 16,
    }
    # At 1e-2 some seeds settle on one action before they find the cue, and rounding decides which.
    rates = {"gamma": 0.8, "learning_rate": 3e-3, "anneal": True, "entropy_weight": 0.01}
    unscaled = {
        "scale_observations": False,
        "scale_rewards": False,
        "advantages": "auto",
        "reward_scale": 1,
    }
    experiment = build(
        tiny(**{**sizes, **rates, **unscaled, "norm": "layer", **changes}), env=Recall()
    )
    loop, network = experiment.loop(), experiment.plan.network
    cues = np.array([0, 1])

    @jax.jit
    def train_and_probe(key):
        state, _ = loop.chunk(loop.init(key), experiment.settings.iterations)
        seen = jax.vmap(lambda t: jax.vmap(lambda c: Recall().observe((c, t)))(cues))(jnp.arange(3))
        # The actions before the last are free, so they must be ones that this policy takes.
        memory, previous, steps = network.blank_memory(2), jnp.zeros(2, int), []
        for time in range(3):
            inputs = Inputs(seen[time], previous, jnp.full(2, time == 0))
            memory, outputs = network.step(state.progress.learner.variables, memory, inputs)
            previous = ensemble.consensus(outputs.logits).argmax(-1)
            steps.append(outputs)
        return state.progress.learner, steps

    learner, steps = train_and_probe(jax.random.PRNGKey(0))
    assert (np.exp(ensemble.consensus(steps[-1].logits))[cues, cues] > 0.95).all()
    values = np.array([outputs.values.mean(axis=-1) for outputs in steps])
    assert_trees_close(values, np.array([[0.64] * 2, [0.8] * 2, [1.0] * 2]), 0.06)
    assert {leaf.dtype.name for leaf in jax.tree.leaves((learner, steps))} == {"float32", "int32"}
