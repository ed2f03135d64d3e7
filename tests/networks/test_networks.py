import functools
import zlib
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_trees_close, build, tiny

import iape
from iape import ensemble
from iape.networks import Inputs, Memory, Network, belief, convolution
from iape.networks.encoders import ENCODERS
from iape.networks.pooled_patches import pool_patches, pool_patches_plainly
from iape.observations import ObservationSpec, cutout

SPEC = ObservationSpec((8, 8, 3), "uint8", (8, 8, 3))
KEY = jax.random.PRNGKey(0)


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def value_and_gradients(function, *arguments):
    def total(*arguments):
        return sum(
            jnp.sum(leaf * normal(*leaf.shape)) for leaf in jax.tree.leaves(function(*arguments))
        )

    return jax.jit(jax.value_and_grad(total, range(len(arguments))))(*arguments)


@pytest.mark.parametrize(
    ("shape", "pool"),
    [
        ((6, 64, 64, 3), True),
        ((3, 13, 8, 5), True),
        ((12, 32, 32, 4), False),
        ((3, 7, 7, 2), False),
        ((2, 6, 10, 16), False),
        ((2, 4, 6, 20), False),
    ],
)
def test_the_quick_convolution_has_the_plain_ones_gradient(shape, pool):
    # Small whole numbers make ties in the pool, as flat colours do, and make the sums exact.
    frames, kernel = normal(*shape).round(), normal(3, 3, shape[-1], 4).round()
    quick, plain = (
        value_and_gradients(partial(function, pool=pool), frames, kernel)
        for function in (convolution.convolve, convolution.convolve_plainly)
    )
    assert_trees_close(quick, plain, 2e-3)


@pytest.mark.parametrize("shape", [(3, 64, 64, 3), (2, 7, 10, 2)])
def test_pooled_patches_are_a_strided_convolution_and_a_max_pool(shape):
    def plainly(frames, kernel):
        frames = jnp.pad(frames, ((0, 0), (0, -shape[1] % 4), (0, -shape[2] % 4), (0, 0)))
        axes = "NHWC", "HWIO", "NHWC"
        kernel = kernel.reshape(2, 2, shape[-1], -1)
        maps = jax.lax.conv_general_dilated(frames, kernel, (2, 2), "VALID", dimension_numbers=axes)
        return nn.max_pool(maps, (2, 2), (2, 2))

    arguments = normal(*shape).round(), normal(4 * shape[-1], 5).round()
    for function in (pool_patches, *[pool_patches_plainly] * (shape[1] == 64)):
        found = value_and_gradients(function, *arguments)
        assert_trees_close(found, value_and_gradients(plainly, *arguments), 2e-3)


def test_the_quick_lstm_has_the_plain_ones_gradient():
    arguments = normal(4, 16), normal(6, 3, 16), Memory(*normal(2, 3, 4))
    quick, plain = (
        value_and_gradients(
            lambda *rest, unroll=unroll: unroll(*rest, normal(6, 3) > 0.7), *arguments
        )
        for unroll in (belief._unroll, belief.unroll_plainly)
    )
    assert_trees_close(quick, plain, 1e-5)


@pytest.fixture(scope="module", params=["impala", "pooled", "small"])
def agent(request):
    network = Network(SPEC, 4, ENCODERS[request.param](SPEC, 8), heads=3, memory_units=8)
    shapes = jax.eval_shape(network.initial_variables, KEY)
    variables = jax.tree.map(lambda leaf: 0.2 * normal(*leaf.shape), shapes)
    variables["batch_stats"] = jax.tree.map(np.exp, variables["batch_stats"])
    return network, partial(jax.jit(network.apply), variables)


def frames(seed, steps, batch):
    random = np.random.default_rng(seed)
    observations = random.integers(256, size=(steps, batch, *SPEC.shape), dtype=np.uint8)
    return Inputs(
        observations, random.integers(4, size=(steps, batch)), np.zeros((steps, batch), bool)
    )


def test_the_policy_is_the_same_at_batch_1_and_256(agent):
    network, apply = agent
    inputs = frames(0, 4, 256)
    whole = apply(network.blank_memory(256), inputs)[1].logits
    alone = apply(network.blank_memory(1), jax.tree.map(lambda x: x[:, :1], inputs))[1].logits
    assert_trees_close(alone, whole[:, :1], 1e-5)
    assert not np.allclose(whole[:, 0], whole[:, 1], atol=1e-4)


def test_an_episode_does_not_depend_on_the_one_before(agent):
    network, apply = agent
    one, other = frames(0, 4, 1), frames(1, 4, 1)
    other.observations[2:], other.previous_actions[3] = (
        one.observations[2:],
        one.previous_actions[3],
    )
    other.previous_actions[2] = (one.previous_actions[2] + 1) % 4

    def last_logits():
        return [apply(network.blank_memory(1), inputs)[1].logits[2:] for inputs in (one, other)]

    assert not np.allclose(*last_logits(), atol=1e-5)
    one.first[2] = other.first[2] = True
    assert_trees_close(*last_logits(), 1e-6)


def test_the_papers_network_has_impalas_shapes():
    spec = ObservationSpec((64, 64, 3), "uint8", (64, 64, 3))
    network = Network(spec, 15, ENCODERS["impala"](spec), heads=10)
    params = jax.eval_shape(network.initial_variables, KEY)["params"]
    assert params["encoder"]["output"]["kernel"].shape == (8 * 8 * 32, 256)
    assert sum(leaf.ndim == 4 for leaf in jax.tree.leaves(params)) == 15
    assert params["belief"]["input"]["kernel"].shape == (256 + 15, 4 * 256)
    assert set(params["policy"]) == {"own"}
    assert params["policy"]["own"]["kernel"].shape == (10, 256, 15)


def test_the_consensus_averages_probabilities_and_the_link_takes_their_largest():
    logits = np.log([[0.9, 0.1], [0.5, 0.5]]) + np.array([[3], [-2]])
    assert_trees_close(np.exp(ensemble.consensus(logits)), np.array([0.7, 0.3]), 1e-6)
    assert_trees_close(np.exp(ensemble.link(logits)), np.array([9, 5]) / 14, 1e-6)
    opposed = np.array([[200.0, 0, 0], [0, 200, 0]])
    assert ensemble.disagreement(opposed) == pytest.approx(np.log(2))


def test_cutout_draws_up_to_six_rectangles_and_spares_the_rest():
    spec = ObservationSpec((40 * 40 * 3 + 2,), "uint8", (40, 40, 3))
    covered = jax.jit(partial(cutout, spec=spec))(KEY, np.zeros((300, *spec.shape), np.uint8))
    pictures, rest = map(np.asarray, spec.split(covered))
    assert not rest.any()
    counts = np.array([len(np.unique(p.reshape(-1, 3), axis=0)) - 1 for p in pictures])
    assert set(counts) == set(range(7))
    masks = pictures[counts == 1].any(axis=-1)
    sides = np.concatenate([masks.any(axis=1).sum(axis=1), masks.any(axis=2).sum(axis=1)])
    assert (sides.min(), sides.max()) == (4, 14)


def test_cutout_paints_the_bytes_that_the_release_did():
    spec = ObservationSpec((12 * 10 * 5 + 3,), "uint8", (12, 10, 5))
    covered = cutout(KEY, np.zeros((64, *spec.shape), np.uint8), spec)
    assert zlib.crc32(np.asarray(covered)) == 3047305199  # From commit e726caf.


def test_without_memory_nothing_of_the_past_reaches_the_policy():
    network = Network(SPEC, 4, ENCODERS["dense"](SPEC, 8), memory_units=None)
    one, other = frames(0, 4, 1), frames(1, 4, 1)
    other.observations[3], other.previous_actions[3] = (
        one.observations[3],
        one.previous_actions[3] ^ 1,
    )
    variables = jax.jit(network.initial_variables)(KEY)
    first, second = (
        jax.jit(network.apply)(variables, None, given)[1].logits for given in (one, other)
    )
    assert (first[3] == second[3]).all()
    assert (first[2] != second[2]).any()


def test_the_depth_and_the_path_past_the_memory_are_in_the_weights():
    network = Network(SPEC, 4, ENCODERS["dense"](SPEC, 8, layers=3), memory_units=5, skip=True)
    params = jax.eval_shape(network.initial_variables, KEY)["params"]
    assert set(params["encoder"]) == {"output", "residual1", "residual2"}
    assert params["policy"]["own"]["kernel"].shape == (1, 5 + 8, 4)


@pytest.mark.parametrize("steps", [1, 7])
def test_the_lstms_own_gradient_is_that_of_its_plain_form(steps):
    draw = functools.partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    given = draw((4, 16)), draw((steps, 3, 16)), belief.Memory(draw((3, 4)), draw((3, 4)))
    first, weights = draw((steps, 3)) > 0.8, draw((steps, 3, 4))

    def gradient(unroll):
        def total(given):
            last, beliefs = unroll(*given, first)
            return (beliefs * weights).sum() + (last.cell * last.hidden).sum()

        return jax.jit(jax.grad(total))(given)

    assert_trees_close(gradient(belief._unroll), gradient(belief.unroll_plainly), 1e-5)


@pytest.mark.parametrize(
    ("name", "width", "inputs"), [("impala", 2, 8 * 8 * 64), ("impoola", 1, 32), ("impoola", 3, 96)]
)
def test_impoola_takes_the_mean_over_positions_and_the_width_multiplies_channels(
    name, width, inputs
):
    settings = iape.make_settings(preset="paper", encoder=name, encoder_width=width)
    encoder = build(settings).variable_shapes()["params"]["encoder"]
    assert encoder["stage0"]["kernel"].shape == (3, 3, 3, 16 * width)
    assert encoder["output"]["kernel"].shape == (inputs, 256)


def test_a_width_that_would_do_nothing_is_refused():
    with pytest.raises(iape.InputError, match=r"--encoder-width .* not for --encoder dense"):
        build(tiny(encoder_width=2))
