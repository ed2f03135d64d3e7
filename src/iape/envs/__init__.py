"""Making, checking and batching environments, and the adapters to other libraries."""

import gymnasium

from iape.environment import Environment
from iape.envs import gym_env  # noqa: F401  It watches for forks.
from iape.envs.batching import batch
from iape.envs.check import check_env
from iape.envs.registry import make
from iape.envs.tabular import POMDP, Instances, bandit
from iape.games import GAMES
from iape.observations import ObservationSpec

__all__ = [
    "POMDP",
    "Environment",
    "Instances",
    "ObservationSpec",
    "bandit",
    "batch",
    "check_env",
    "make",
]

for _name, _game in GAMES.items():
    gymnasium.register(
        f"iape/{_game.__name__}-v0",
        entry_point="iape.envs.gym_env:GameGymEnv",
        vector_entry_point="iape.envs.gym_vector:GameVectorEnv",
        kwargs={"game": _name},
    )
