"""`--preset procgen` against Stable-Baselines3's PPO."""

from functools import partial

import gymnasium
import jax
import numpy as np
import pytest
from helpers import assert_trees_close, build, next_rollout, what_the_loss_is_paid
from probes import Recall

import iape
from iape.training.minibatches import step_order
from iape.training.step import learn_from

torch = pytest.importorskip("torch", reason="needs the extra `peers`")
sb3 = pytest.importorskip("stable_baselines3", reason="needs the extra `peers`")
STEPS, GAMES, MINIBATCH, UNITS = 16, 8, 2, 12


def their_ppo():
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
    from stable_baselines3.common.vec_env import DummyVecEnv

    class Dense(BaseFeaturesExtractor):
        def __init__(self, space):
            super().__init__(space, UNITS)
            self.layer = torch.nn.Linear(4, UNITS)

        def forward(self, observations):
            return self.layer(observations).relu()

    model = sb3.PPO(
        "MlpPolicy",
        DummyVecEnv([lambda: gymnasium.make("CartPole-v1")] * GAMES),  # It has Recall's spaces.
        **{"learning_rate": 5e-4, "n_steps": STEPS, "batch_size": STEPS * MINIBATCH, "n_epochs": 3},
        **{"gamma": 0.999, "gae_lambda": 0.95, "clip_range": 0.2, "ent_coef": 0.01},
        **{"vf_coef": 0.25, "max_grad_norm": 0.5, "device": "cpu"},
        policy_kwargs={"features_extractor_class": Dense, "net_arch": []},
    )
    model.set_logger(Logger(None, []))
    return model


def layers(params):
    found = params["encoder"]["output"], params["policy"]["own"], params["value"]["own"]
    return [(np.reshape(p["kernel"], p["kernel"].shape[-2:]).T, np.ravel(p["bias"])) for p in found]


@pytest.mark.full
def test_the_same_weights_and_batch_give_the_same_twelve_updates(monkeypatch):
    sizes = {"rollout": STEPS, "num_envs": GAMES, "minibatch": MINIBATCH, "encoder_units": UNITS}
    loop = build(iape.make_settings(preset="procgen", value_clip=0, **sizes), env=Recall()).loop()
    state = jax.jit(loop.init)(jax.random.PRNGKey(0))
    progress, variables = state.progress, state.progress.learner.variables
    rollout = jax.jit(partial(next_rollout, loop))(state)
    # Off the policy, so that some ratios are clipped.
    old = rollout.steps.trajectory
    noise = np.random.default_rng(0).normal(0, 0.3, (STEPS, GAMES)).astype("f")
    old = old._replace(behaviour_log_probs=old.behaviour_log_probs + noise)
    rollout = rollout._replace(steps=rollout.steps._replace(trajectory=old))
    after, _, metrics = jax.jit(partial(learn_from, loop.plan, loop.rates))(progress, rollout)
    assert 0.1 < metrics["clipped_share"] < 0.9

    model, steps = their_ppo(), jax.device_get(rollout.steps)
    theirs = model.policy.features_extractor.layer, model.policy.action_net, model.policy.value_net
    for layer, (kernel, bias) in zip(
        theirs, layers(jax.device_get(variables["params"])), strict=True
    ):
        layer.weight.data[:], layer.bias.data[:] = torch.tensor(kernel), torch.tensor(bias)
    buffer, trajectory = model.rollout_buffer, steps.trajectory
    trajectory = trajectory._replace(
        rewards=np.array(what_the_loss_is_paid(loop, progress, rollout))
    )
    for time in range(STEPS):
        acted = (
            torch.tensor(x[time])
            for x in (trajectory.behaviour_values, trajectory.behaviour_log_probs)
        )
        seen, first = steps.inputs.observations[time], steps.inputs.first[time]
        buffer.add(seen, trajectory.actions[time], trajectory.rewards[time], first, *acted)
    with torch.no_grad():
        last = model.policy.predict_values(
            torch.tensor(np.array(rollout.final.inputs.observations))
        )
    buffer.compute_returns_and_advantage(last, trajectory.done[-1])
    time, game = np.divmod(
        np.array(step_order(progress.keys()[1], STEPS, GAMES, MINIBATCH, 3)), GAMES
    )
    orders = iter((game * STEPS + time).reshape(3, -1))
    monkeypatch.setattr(np.random, "permutation", lambda _: next(orders))
    model.train()

    found = [(layer.weight.detach().numpy(), layer.bias.detach().numpy()) for layer in theirs]
    ours = layers(jax.device_get(after.learner.variables["params"]))
    assert np.abs(ours[0][0] - layers(jax.device_get(variables["params"]))[0][0]).max() > 2e-3
    assert_trees_close(ours, found, 1e-6)
    logged = model.logger.name_to_value
    assert metrics["explained_variance"] == pytest.approx(
        logged["train/explained_variance"], abs=1e-4
    )
    assert metrics["approx_kl"] == pytest.approx(logged["train/approx_kl"], rel=0.05)
