"""The memory as a part."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_trees_close, build, tiny
from probes import Countdown

import iape
from iape.storage import checkpoints

KEY = jax.random.PRNGKey(0)


class Counting(nn.Module):
    """Its belief is `start` plus the episode's steps. It also counts its calls in learning."""

    start: float = 5.0

    def initialize_carry(self, key, shape):
        return {"time": jnp.full((shape[0], 1), self.start)}

    @nn.compact
    def __call__(self, carry, inputs):
        calls = self.variable("tally", "calls", jnp.zeros, ())
        if self.is_mutable_collection("tally") and not self.is_initializing():
            calls.value += 1
        return {"time": carry["time"] + 1}, carry["time"] + 1


def test_a_cell_is_cleared_at_each_episodes_start_and_its_statistics_are_saved(tmp_path):
    def loss(outputs, trajectory, settings):
        error = outputs.beliefs[:-1, :, 0] - (7 + 1 + trajectory.observations[..., 1])
        return outputs.values.mean(), {"error": jnp.abs(error).max()}

    rows, parts = [], {"env": Countdown(), "memory": Counting(start=7.0)}
    summary = iape.train(tiny(steps=128), tmp_path, loss=loss, callback=rows.append, **parts)
    assert rows[0]["error"] == 0
    # Two iterations of two minibatches of nine steps.
    assert checkpoints.newest(tmp_path).variables()["tally"]["cell"]["calls"] == 2 * 2 * 9
    assert iape.evaluate(tmp_path, **parts) == summary
    with pytest.raises(iape.InputError, match="name it with --memory"):
        iape.load_agent(tmp_path)
    with pytest.raises(iape.InputError, match=r"--memory\.start was 7\.0 and is now 5\.0"):
        iape.train(tiny(steps=128), tmp_path, loss=loss, env=Countdown(), memory=Counting())


@pytest.mark.parametrize(
    ("memory", "width"), [("gru", 8), (nn.GRUCell(16), 16), (nn.OptimizedLSTMCell, 8)]
)
def test_a_flax_cell_gives_the_same_step_by_step_as_in_one_pass(memory, width):
    network = build(tiny(), memory=memory).plan.network
    inputs = network.blank_inputs(3, 2)._replace(
        observations=np.random.default_rng(0).normal(size=(3, 2, 2)).astype("f"),
        first=np.array([[1, 1], [0, 1], [0, 0]], bool),
    )

    @jax.jit
    def both():
        variables, start = network.initial_variables(KEY), network.blank_memory(2)
        stepped = jax.lax.scan(lambda *now: network.step(variables, *now), start, inputs)
        return stepped, network.apply(variables, start, inputs)

    stepped, whole = both()
    assert whole[1].beliefs.shape == (3, 2, width)
    assert_trees_close(stepped, whole, 1e-5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"__call__": lambda _, carry, inputs: inputs}, r"must return \(carry, outputs"),
        ({"__call__": lambda _, carry, inputs: (inputs, inputs)}, "changes its carry"),
        ({"__call__": lambda _, carry, inputs: (carry, inputs[:, 0])}, r"shape \[B, H\]"),
        ({"initialize_carry": lambda *_: {"time": jnp.zeros(())}}, "one row a game"),
        ({"initialize_carry": lambda _: None}, "fails on inputs"),
    ],
)
def test_a_cell_of_the_wrong_shape_gets_one_sentence(changes, message, tmp_path):
    with pytest.raises(iape.InputError, match=message):
        iape.train(tiny(), tmp_path, memory=type("Wrong", (Counting,), changes)())
    assert not any(tmp_path.iterdir())


def test_a_carry_of_integers_that_is_given_real_numbers_is_refused():
    class Leaky(nn.Module):
        def initialize_carry(self, key, shape):
            return jnp.full((shape[0], 4), 0)

        def __call__(self, carry, inputs):
            return (0.5 * carry + inputs[:, :4],) * 2

    with pytest.raises(iape.InputError, match="writes float32 to a carry that starts as int32"):
        build(tiny(), memory=Leaky())
