"""Environments: CoinRun and tabular POMDPs on the device, Procgen and Gymnasium on the host."""

from typing import Any

import gymnasium

from iape.envs.coinrun import CoinRun
from iape.envs.gym import Gym
from iape.envs.interface import Environment, HostEnvironment
from iape.envs.procgen import GAMES, Procgen
from iape.envs.tabular import POMDP, Instances, bandit
from iape.errors import InputError, choose

__all__ = ["POMDP", "Environment", "Instances", "bandit", "make"]

gymnasium.register("iape/CoinRun-v0", entry_point="iape.envs.coinrun.gym_env:CoinRunGymEnv")


def make(name: str, **options: Any) -> Any:
    """`coinrun` or `bandit` on the device; `procgen:GAME` or `gym:ID` on the host.

    coinrun takes mode, observation, look, paint_vel_info and images. bandit takes num_actions,
    horizon, p_best and p_other. procgen takes mode and paint_vel_info.
    """
    family, _, member = canonical_name(name).partition(":")
    env: Environment | HostEnvironment
    if family == "coinrun":
        env = CoinRun(**options)
    elif family == "bandit":
        env = Instances(bandit(**options))
    elif family == "procgen":
        env = Procgen(member, **options)
    else:
        env = Gym(member, **options)
    return env


def canonical_name(name: str) -> str:
    family, _, member = (part.strip() for part in name.partition(":"))
    if family.lower() in ("gym", "gymnasium") and member:
        return f"gym:{member}"
    if family.lower() == "procgen" and member:
        return f"procgen:{choose('--env: the Procgen game', member, GAMES)}"
    if family.lower() in set(GAMES) - {"coinrun"}:
        raise InputError(f"--env {name!r} is unknown: did you mean procgen:{family.lower()}?")
    return choose("--env", name, ("coinrun", "bandit", "procgen:GAME", "gym:ID"))
