"""sb3-contrib's RecurrentPPO, with the same encoder, LSTM and batch, and one epoch.

It has one head, no norm on the belief and no previous action, so it does slightly less work.
"""

from typing import Any

import gymnasium
import numpy as np
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor

from iape.config.settings import Settings
from iape.environment import HostBatch
from iape.experiments.peers.network import Encoder
from iape.observations import ObservationSpec


class Features(BaseFeaturesExtractor):
    def __init__(self, space: gymnasium.Space, settings: Settings, spec: ObservationSpec) -> None:
        super().__init__(space, settings.encoder_units)
        self.encoder = Encoder(settings, spec)

    def forward(self, observations: Tensor) -> Tensor:
        return self.encoder(observations / 255)


class Games(VecEnv):
    """All games in one call, which is far quicker than SB3's own loop over single ones."""

    def __init__(
        self, games: HostBatch, size: int, spec: ObservationSpec, num_actions: int
    ) -> None:
        self._games = games
        frames = gymnasium.spaces.Box(0, 255, spec.shape, np.uint8)
        super().__init__(size, frames, gymnasium.spaces.Discrete(num_actions))

    def reset(self) -> np.ndarray:
        return self._games.reset()[0]

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions.astype(np.int32)

    def step_wait(self) -> Any:
        outcome = self._games.step(self._actions)
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        return outcome.observations, outcome.rewards, outcome.done, infos

    def get_attr(self, *_: Any, **__: Any) -> list[Any]:
        return [None] * self.num_envs

    def env_is_wrapped(self, *_: Any, **__: Any) -> list[bool]:
        return [False] * self.num_envs

    def env_method(self, *_: Any, **__: Any) -> Any:
        raise NotImplementedError("a batch has no single environments")

    set_attr = env_method

    def close(self) -> None:
        self._games.close()


class Trainer:
    def __init__(
        self,
        settings: Settings,
        spec: ObservationSpec,
        num_actions: int,
        games: HostBatch,
        device: str,
    ) -> None:
        self._steps = settings.rollout_steps
        self._model = RecurrentPPO(
            "MlpLstmPolicy",
            Games(games, settings.num_envs, spec, num_actions),
            learning_rate=settings.learning_rate,
            n_steps=settings.rollout,
            batch_size=settings.rollout * settings.minibatch,
            n_epochs=1,
            gamma=settings.gamma,
            ent_coef=settings.entropy_weight,
            max_grad_norm=settings.max_grad_norm,
            seed=settings.seed,
            device=device,
            policy_kwargs={
                "features_extractor_class": Features,
                "features_extractor_kwargs": {"settings": settings, "spec": spec},
                "normalize_images": False,
                "net_arch": [],
                "ortho_init": False,  # It cannot write to channels-last weights.
                "lstm_hidden_size": settings.memory_units,
                "shared_lstm": True,
                "enable_critic_lstm": False,
            },
        )

    def iterate(self) -> None:
        self._model.learn(self._steps, reset_num_timesteps=False)
