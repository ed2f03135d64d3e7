"""Environments: four Procgen games and tabular POMDPs on the device, and others on the host."""

import gymnasium

from iape.envs.batching import batch
from iape.envs.check import check_env
from iape.envs.games import GAMES, gym_env  # noqa: F401  It watches for forks.
from iape.envs.interface import Environment
from iape.envs.registry import make
from iape.envs.tabular import POMDP, Instances, bandit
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
        entry_point="iape.envs.games.gym_env:GameGymEnv",
        vector_entry_point="iape.envs.games.gym_vector:GameVectorEnv",
        kwargs={"game": _name},
    )
