"""Stable-Baselines3's PPO on 200 mazes, through Gymnasium. It needs the extra `peers`.

python examples/sb3_ppo.py
"""

import gymnasium
from gymnasium.spaces import Box
from gymnasium.wrappers import TransformObservation
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

import iape  # noqa: F401  It registers the games' ids.


def scaled(env: gymnasium.Env) -> gymnasium.Env:
    space = Box(0, 1, env.observation_space.shape)
    return TransformObservation(env, lambda observation: observation / 255, space)


def train(steps: int = 1_000_000) -> PPO:
    options = {"num_levels": 200, "actions": "distinct"}
    games = make_vec_env("iape/Maze-v0", 32, seed=0, env_kwargs=options, wrapper_class=scaled)
    model = PPO(
        "MlpPolicy",
        games,
        learning_rate=3e-3,
        n_steps=32,
        batch_size=512,
        n_epochs=2,
        gamma=0.97,
        gae_lambda=0.9,
        ent_coef=0.01,
        normalize_advantage=False,  # Rewards are rare. With it, the agent stays below blind play.
        seed=0,
        verbose=1,
    )
    return model.learn(steps)


if __name__ == "__main__":
    train()
