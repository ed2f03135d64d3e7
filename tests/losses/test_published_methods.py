"""The examples of DrAC, DAAC and RND, and the hooks that they use."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import ROOT, assert_trees_close, build, tiny
from probes import Countdown, Recall

import iape
from iape.losses import Loss
from iape.losses.registry import LOSS
from iape.storage import checkpoints

EXAMPLES, KEY = ROOT / "examples", jax.random.PRNGKey(0)


class Picture(Recall):
    spec = iape.envs.ObservationSpec((8, 8, 1), "uint8")

    def observe(self, state):
        return (jnp.arange(64).reshape(8, 8, 1) * (1 + state[0] + state[1])).astype(jnp.uint8)


def trained(settings, iterations=1, **parts):
    """The first and last variables, and the metrics of each iteration."""
    loop = build(settings, **parts).loop()

    @jax.jit
    def run():
        first = loop.init(KEY)
        last, metrics = jax.lax.scan(lambda state, _: loop.iterate(state), first, length=iterations)
        return first.progress.learner, last.progress.learner, metrics

    return jax.device_get(run())


def test_forward_starts_from_the_same_memory_and_has_gradients():
    def loss(outputs, trajectory, settings, *, forward):
        # Floats in place of bytes must be scaled as the bytes are.
        again, other = forward(lambda seen: seen.astype(float)), forward(jnp.flip)
        apart = [optax.tree.norm(optax.tree.sub(own, outputs)) for own in (again, other)]
        return other.values.mean(), {"same": apart[0], "other": apart[1]}

    settings = tiny(scale_observations=False, encoder="dense", method="base", norm="layer")
    first, last, metrics = trained(settings, 2, env=Picture(), loss=loss)
    assert metrics["same"].max() < 1e-4 < 1 < metrics["other"].min()
    kernels = (own.variables["params"]["encoder"]["output"]["kernel"] for own in (first, last))
    assert not np.array_equal(*kernels)
    with pytest.raises(iape.InputError, match="must keep the observations' shape"):
        build(tiny(), loss=lambda o, t, s, forward: forward(lambda seen: seen[1:]).values.sum())


class Tally(nn.Module):
    @nn.compact
    def __call__(self, rows):
        count = self.variable("tally", "rows", jnp.zeros, ())
        if self.is_mutable_collection("tally") and not self.is_initializing():
            count.value += len(rows)
        return nn.Dense(3)(rows) * self.variable("frozen", "scale", jnp.ones, ()).value


def test_prepare_gets_the_module_and_every_part_keeps_its_statistics():
    def prepare(trajectory, final_values, settings, *, module, final_observations):
        seen = jnp.concatenate([trajectory.observations, final_observations[None]])
        return module(seen)[1:]

    def function(outputs, trajectory, settings, *, module):
        return jnp.mean((module(trajectory.observations) - trajectory.prepared) ** 2)

    loss = Loss(function, prepare=prepare, module=Tally())
    _, last, _ = trained(tiny(), 3, env=Countdown(), loss=loss, encoder=Tally())
    # An iteration is 8 steps of 8 games, in two minibatches. One more step gives the last value.
    assert last.variables["tally"] == {
        "loss": {"rows": 3 * (9 + 2 * 8)},
        "encoder": {"rows": 3 * 2 * 9 * 4},
    }
    assert last.variables["frozen"] == {"loss": {"scale": 1}, "encoder": {"scale": 1}}


@pytest.mark.full
def test_drac_adds_nothing_to_ppos_gradient_without_a_crop_and_something_with_one():
    def after(**given):
        sizes = {
            "encoder": "dense",
            "memory": "none",
            "norm": "layer",
            "heads": 1,
            "adam_epsilon": 1e-3,
        }
        _, last, metrics = trained(tiny(**sizes, **given), env=Picture())
        return last.variables["params"], metrics

    drac = f"{EXAMPLES}/drac.py:loss"
    (plain, _), (uncropped, zero), (cropped, metrics) = (
        after(loss="ppo"),
        after(loss=drac, loss_options={"pad": 0}),
        after(loss=drac, loss_options={"pad": 2, "weight": 10}),
    )
    assert_trees_close(uncropped, plain, 1e-5)
    assert zero["drac_value"] == pytest.approx(0, abs=1e-10)
    assert zero["drac_policy"] == pytest.approx(zero["head_entropy"])
    assert metrics["drac_value"] > 1e-5
    assert optax.tree.norm(optax.tree.sub(cropped, plain)) > 1e-2


@pytest.mark.full
def test_daacs_critic_has_nine_passes_and_gives_the_values_that_are_acted_on(tmp_path):
    daac, rows = f"{EXAMPLES}/daac.py:loss", []
    unscaled = {"scale_rewards": False, "reward_scale": 1, "scale_observations": False}
    settings = tiny(
        loss=daac,
        heads=1,
        gamma=0.5,
        norm="layer",
        steps=1280,
        learning_rate=0.01,
        l2=0,
        **unscaled,
    )
    iape.train(settings, tmp_path, env=Countdown(), callback=rows.append)
    assert rows[-1]["explained_variance"] > 0.8
    arrays = checkpoints.newest(tmp_path).arrays
    counts = {
        "apart" in k: int(v) for k, v in arrays.items() if k.endswith(".count") and "scal" not in k
    }
    assert counts == {False: 20 * 2, True: 20 * 2 * 9}
    assert not any(".value." in name for name in arrays)
    for loss, value in ((daac, 3), (None, np.nan)):  # Level 3 pays 3 for its only step.
        agent = iape.load_agent(tmp_path, loss=loss)
        found = agent.step(agent.start(), [3, 0])[1].values
        assert found[0] == pytest.approx(value, abs=1, nan_ok=True)
    with pytest.raises(iape.InputError, match=r"critic must .* values of shape \[N\]"):
        build(tiny(), loss=Loss(LOSS.load("iape").found.function, critic=nn.Dense(2)))


def test_rnds_target_stays_frozen_under_l2_while_its_error_falls():
    settings = tiny(bonus=f"{EXAMPLES}/rnd.py:Distillation", bonus_options={"width": 16}, l2=1e-3)
    first, last, metrics = trained(settings, 60, env=Countdown())
    assert_trees_close(*(own.variables["params"]["bonus"]["target"] for own in (first, last)))
    assert metrics["bonus_loss"][-1] < metrics["bonus_loss"][0] / 5
    assert metrics["bonus"][-1] < metrics["bonus"][0] / 2
    seen = last.variables["statistics"]["bonus"]["of_observations"]
    assert (seen["count"], 2 < seen["mean"][0] < 4) == (60 * 64, True)
